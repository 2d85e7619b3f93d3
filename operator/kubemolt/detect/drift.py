"""An object whose immutable fields are not those that its deployer's record asks for.

A Helm release is a Secret, and the right to write Secrets is no right over workloads. So a drift has doubts unless
live objects, which that right does not reach, ask for the same labels on the same pods.
"""

from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.plan import Selector
from kubemolt.api.values import contains
from kubemolt.deployers import helm, olm
from kubemolt.detect.change import Change
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.templates import unbridged_template

_LABELS = TypeAdapter(dict[str, str | None])
_RERUN = "Then run helm upgrade again, or helm rollback"


@dataclass(frozen=True)
class Drift:
    origin: str
    record: Json
    """The Secret or the ClusterServiceVersion."""
    live: Json
    selector: Json
    fields: Json | None
    """What its plan sets. None where that would copy a pod template out of a Secret."""
    description: str
    remedy: str
    doubts: list[str]
    """Why it is not migrated without approval."""
    notes: list[str] = field(default_factory=list)
    is_stuck: bool = True
    """False while its deployer has yet to try."""


def is_exempt(live: Json) -> bool:
    return obj.is_ignored(live) or obj.is_deleting(live) or bool(kinds.of(live).lender(live))


def wanted(live: Json, manifest: Json | None) -> tuple[Json, Labels] | None:
    """The manifest's selector and pod labels, if they are valid and the selector is not the live one."""
    if is_exempt(live) or not kinds.of(live).selector(live):
        return None
    try:
        selector = Selector.model_validate(obj.dig(manifest, "spec", "selector")).to_terms()
        given = _LABELS.validate_python(obj.dig(manifest, "spec", "template", "metadata", "labels"))
    except ValidationError:
        return None
    labels = {key: value or "" for key, value in given.items()}
    is_valid = selector and selectors.is_valid(labels) and selectors.matches(selector, labels)
    is_same = selectors.describe(selector) == selectors.describe(obj.selector(live))
    return (selector, labels) if is_valid and not is_same else None


def relabelling(live: Json, selector: Json, declared: Labels, services: list[Json]) -> Change:
    """Of the record's pod labels, only those that the selector and these Services ask for."""
    template = unbridged_template(live)
    asked = selectors.keys(selector).union(*map(selectors.of_service, services))
    dropped = (selectors.keys(obj.selector(live)) | asked) - declared.keys()
    labels = obj.without(obj.labels(template), *dropped) | {key: declared[key] for key in asked & declared.keys()}
    return Change.of(live, selector, obj.with_metadata(template, labels=labels))


def of_operator(live: Json, versions: list[Json]) -> Drift | None:
    version = olm.successor_of(live, versions)
    if version is None or (asked := wanted(live, olm.manifest_of(live, version))) is None:
        return None
    change = relabelling(live, *asked, [])
    return Drift(
        origin=names.OLM,
        record=obj.identity(version),
        live=live,
        selector=change.selector,
        fields={"template": change.template},
        description=f"{obj.title(version)} cannot replace {olm.owner_of(live)}: it changes the selector of "
        f"{obj.title(live)} ({change}), which Kubernetes refuses",
        remedy="OLM then completes the replacement",
        # OLM retries by itself, and that update is healed with its own rights.
        doubts=["OLM's own update has not come, or something else refuses it"],
        is_stuck=olm.has_failed(version),
    )


def of_release(
    live: Json, revision: helm.Revision, before: helm.Revision | None, since: str, around: Inventory
) -> Drift | None:
    """`before` is the last revision with the live selector, and `since` the time at which the next was recorded."""
    manifest = revision.manifest_of(live)
    if not helm.is_over(revision.secret) or (asked := wanted(live, manifest)) is None:
        return None
    selector, declared = asked
    former = [each for each in around.services if _asks_for(each, declared, revision) and _served(each, live, before)]
    emptied = [each for each in former if _is_empty(each, around) and _was_rewritten(each, since)]
    if revision.status == helm.DEPLOYED and not emptied:
        return None  # Somebody has changed it since, and the next upgrade is healed like any other.
    change = relabelling(live, selector, declared, emptied)
    verb = "failed" if revision.status == helm.FAILED else "is not in effect"
    outage = f", and {' and '.join(map(obj.title, emptied))} has no pods" if emptied else ""
    is_outdated = not contains(obj.pod_spec(live), obj.dig(manifest, "spec", "template", "spec"))
    return Drift(
        origin=names.HELM,
        record=revision.secret,
        live=live,
        selector=change.selector,
        fields={"template": change.template},
        description=f"The upgrade to {revision} {verb}: it changes the selector of {obj.title(live)} ({change}), "
        f"which Kubernetes refuses{outage}",
        remedy=_RERUN,
        doubts=_doubts(live, change, emptied, former, around),
        notes=["the pods run their old spec under the new labels until Helm is run again"] if is_outdated else [],
    )


def other_fields(live: Json, revision: helm.Revision) -> Json:
    """The revision's immutable fields beside the selector, without defaults, if they may differ from the live ones."""
    kind, spec = kinds.of(live), obj.dig(revision.manifest_of(live), "spec")
    # Only a Service takes such a change without an error, and without making it.
    is_suspect = revision.status == helm.FAILED or kind is kinds.SERVICE
    if is_exempt(live) or not is_suspect or not isinstance(spec, dict):
        return {}
    # A Job's defaults depend on one another.
    compared = live["spec"].keys() | spec.keys() if kind.runs_once else kind.immutable_fields
    fields = {field: spec.get(field) for field in compared if field != "selector"}
    try:
        return fields if kind.changes(live, obj.with_spec(live, **fields)) else {}
    except TypeError, ValueError, AttributeError:
        return {}


def of_other_fields(live: Json, revision: helm.Revision, fields: Json) -> Drift | None:
    kind = kinds.of(live)
    changes = kind.changes(live, obj.with_spec(live, **fields))
    if not changes:
        return None
    named = " and ".join(f"spec.{field}" for field in kind.immutable_fields if field in changes)
    outcome = "refuses" if revision.status == helm.FAILED else "ignores"
    annotate = f'annotate it {names.RECREATE}: "true" in the chart, or approve the plan that the upgrade makes'
    return Drift(
        origin=names.HELM,
        record=revision.secret,
        live=live,
        selector=kind.selector(live),
        fields=None if kind.runs_once else changes,
        description=f"The upgrade to {revision} changes {named} of {obj.title(live)}, which Kubernetes {outcome}",
        remedy=f"Run helm upgrade again to have it run again: {annotate}" if kind.runs_once else _RERUN,
        doubts=["only the release's Secret asks for this"],
    )


def _asks_for(service: Json, labels: Labels, revision: helm.Revision) -> bool:
    """Whether Helm got as far as giving this Service the revision's selector."""
    selector = selectors.of_service(service)
    return obj.dig(revision.manifest_of(service), "spec", "selector") == selector and selectors.selects(
        selector, labels
    )


def _is_empty(service: Json, around: Inventory) -> bool:
    labelled = [*map(obj.labels, filter(obj.is_active, around.pods)), *map(obj.pod_labels, around.workloads)]
    return not any(selectors.selects(selectors.of_service(service), labels) for labels in labelled)


def _served(service: Json, live: Json, before: helm.Revision | None) -> bool:
    """A Service that is new, such as a canary's, has lost nothing."""
    selector = obj.dig(before and before.manifest_of(service), "spec", "selector")
    return isinstance(selector, dict) and selectors.selects(selector, obj.pod_labels(live))


def likeness(service: Json, workload: Json) -> tuple[bool, int, int]:
    ports = [port for each in obj.pod_spec(workload).get("containers", []) for port in each.get("ports", [])]
    offered = {port.get(key) for port in ports for key in ("name", "containerPort")}
    targets = {port["targetPort"] for port in service["spec"].get("ports", [])}
    words = {obj.name(workload), *obj.pod_labels(workload).values()}
    shared = words & set(selectors.of_service(service).values())
    return obj.name(service) == obj.name(workload), len(targets & offered), len(shared)


def _was_rewritten(service: Json, since: str) -> bool:
    """Whoever owns its selector has written to it since the upgrade began. An idle Service has not been."""
    return any(entry.get("time", "") >= since for entry in obj.claims(service, "f:spec", "f:selector"))


def _doubts(live: Json, change: Change, emptied: list[Json], former: list[Json], around: Inventory) -> list[str]:
    """`former` are the Services that, by the record, served these pods and are to serve them again."""
    if not emptied:
        return ["only the release's Secret asks for this, and no Service has lost its pods"]
    old_labels, release = obj.labels(change.old_template), helm.release_of(live)
    others = [each for each in around.workloads if obj.uid(each) != obj.uid(live)]
    siblings = [each for each in others if helm.release_of(each) == release]
    rivals = {
        obj.title(service): obj.title(each)
        for service in emptied
        for each in siblings
        if likeness(service, each) >= likeness(service, live)
    }
    its_own = [service for service in emptied if obj.title(service) not in rivals]
    asked = {label for service in its_own for label in selectors.of_service(service).items()}
    found = []
    if (unasked := dict(change.labels.items() - old_labels.items() - asked)) or not its_own:
        found += [f"{service} might as well be meant for {rival}" for service, rival in rivals.items()]
        found += [] if rivals else [f"only the release's Secret asks for {selectors.as_query(unasked)}"]
    if change.selector.get("matchExpressions") not in (None, change.old_selector.get("matchExpressions")):
        found.append("only the release's Secret asks for the selector's expressions")
    for each in others:
        was, will = (selectors.matches(one, obj.pod_labels(each)) for one in (change.old_selector, change.selector))
        if will and not was and not asked <= (change.selector.get("matchLabels") or {}).items():
            found.append(f"the selector would match the pods of {obj.title(each)} too")
    for service in around.services:
        was, will = (selectors.selects(selectors.of_service(service), each) for each in (old_labels, change.labels))
        is_its_release = helm.release_of(service) == release
        if will and not was and service not in former and not (is_its_release and _is_empty(service, around)):
            found.append(f"the pods would join {obj.title(service)}")
        if was and not will and is_its_release:
            found.append(f"{obj.title(service)} of the same release still asks for the old labels")
    return found
