"""All that `kubemolt check` says of a deploy."""

from collections import defaultdict
from dataclasses import replace

from kubemolt import kinds
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CLAIMS, CRDS, DESTINATION_RULES, PODS
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.reading import Reading
from kubemolt.detect import cautions
from kubemolt.detect.endpoints import mark_emptied_services
from kubemolt.detect.outlook import Manifest, Outlook, key_of, remedy_by_hand
from kubemolt.engine.attendance import Attended
from kubemolt.engine.context import mode_of, together
from kubemolt.engine.proposal import Wanted, propose
from kubemolt.engine.rehearsal import Rehearsal, shaped
from kubemolt.planning import comparison, messages
from kubemolt.planning.plans import fields_of

# A preview reads these, and is only less complete without them.
_EXPENDABLE = (
    *(*resources.OWNABLE, *resources.TARGETS, CRDS, PODS, resources.REPLICATION_CONTROLLERS),
    *(resources.CONTROLLER_REVISIONS, DESTINATION_RULES, *kinds.ROLLOUT.dependents),
)


async def from_cluster(cluster: Reading, manifests: list[Manifest], namespace: str, command: str) -> list[Outlook]:
    """`command` migrates these manifests."""
    cluster.expendable = _EXPENDABLE
    rehearsal = Rehearsal(Attended(cluster), namespace)
    outlooks = await rehearsal.of(manifests)
    await together(_advise(cluster, rehearsal, each, command) for each in outlooks if each.is_immutable)
    for name, group in _by_namespace(outlooks).items():
        lists = await together(cluster.find(kind.resource, name) for kind in kinds.ALL)
        _caution(group, [each for items in lists for each in items])
    return outlooks + _pruning(await _precious(cluster, outlooks), outlooks)


def from_manifests(old: list[Manifest], new: list[Manifest], namespace: str, command: str) -> list[Outlook]:
    def placed(manifests: list[Manifest]) -> dict[tuple[str, ...], Manifest]:
        """Without a cluster, nothing says which kinds have a namespace."""
        found = (replace(each, content=_outside(namespace, each.content)) for each in manifests)
        return {key_of(each.content): each for each in found}

    before, after, outlooks = placed(old), placed(new), []
    fixed: comparison.Paths = {}
    for each in (*before.values(), *after.values()):
        with shaped(each):
            fixed |= comparison.fixed_by(each.content) if CRDS.describes(each.content) else {}
            _require_labels(each.content)
    for key, each in after.items():
        with shaped(each):
            outlooks.append(comparison.compare(before[key].content if key in before else None, each, fixed, command))
    for name, group in _by_namespace(outlooks).items():
        _caution(
            group,
            [
                each.content
                for each in before.values()
                if obj.namespace(each.content) == name and kinds.find(each.content)
            ],
        )
    templated = (
        each for each in before.values() if not (cautions.is_outside_templates(each) or cautions.is_hook(each.content))
    )
    precious = [
        (each.content, "") for each in templated if any(kind.describes(each.content) for kind in cautions.PRECIOUS)
    ]
    return outlooks + _pruning(precious, outlooks)


def _require_labels(manifest: Json) -> None:
    """With a cluster, the API server sees to this."""
    if kind := kinds.find(manifest):
        selector = obj.selector(manifest) if kind is kinds.SERVICE else obj.selector(manifest).get("matchLabels") or {}
        if any(
            isinstance(value, dict | list)
            for labels in (selector, obj.pod_labels(manifest))
            for value in labels.values()
        ):
            raise ValueError


def _outside(namespace: str, manifest: Json) -> Json:
    """One set may name the default namespace where the other leaves it out."""
    return obj.with_metadata(manifest, namespace=None) if obj.namespace(manifest) == namespace else manifest


def _by_namespace(outlooks: list[Outlook]) -> dict[str, list[Outlook]]:
    found = defaultdict(list)
    for each in outlooks:
        if kinds.find(each.wanted) and (each.is_immutable or not each.refusal):
            found[obj.namespace(each.wanted)].append(each)
    return found


def _caution(outlooks: list[Outlook], around: list[Json]) -> None:
    for each in outlooks:
        with shaped(each.manifest):
            each.warnings += cautions.version_labels(each.wanted) + cautions.unannounced_changes(each)
            each.warnings += cautions.staying_fields(each)
    mark_emptied_services(outlooks, around)


async def _precious(cluster: Reading, outlooks: list[Outlook]) -> list[tuple[Json, str]]:
    """The CRDs and claims of whatever deploys these objects."""
    lives = [each.live for each in outlooks if each.live]
    pruners = set(filter(None, map(cautions.pruner_of, lives)))
    places = [(CRDS, ""), *((CLAIMS, name) for name in set(filter(None, map(obj.namespace, lives))))] if pruners else []
    lists = await together(cluster.find(*place, metadata_only=True) for place in places)
    return [
        (each, pruner) for items in lists for each in items if (pruner := cautions.pruner_of(each) or "") in pruners
    ]


def _pruning(precious: list[tuple[Json, str]], outlooks: list[Outlook]) -> list[Outlook]:
    found = cautions.pruned(precious, [each.manifest for each in outlooks])
    return [Outlook(Manifest(live, ""), live, warnings=[warning]) for live, warning in found]


async def _advise(cluster: Reading, rehearsal: Rehearsal, outlook: Outlook, command: str) -> None:
    live, wanted, kind = outlook.live or {}, outlook.wanted, kinds.find(outlook.wanted)
    if kind is None or not kind.changes(live, wanted):
        outlook.remedy = remedy_by_hand(wanted, command)
        return
    if obj.is_ignored(live) or obj.is_ignored(wanted):
        outlook.remedy = messages.would_refuse(f"it is annotated {names.IGNORE}")
        return
    change = Wanted(kind.selector(wanted), fields_of(live, wanted))
    try:
        proposal = await propose(cluster, live, change, None, awaits_request=False, tries=False)
        mode = await mode_of(cluster, obj.namespace(live))
    except ApiError as error:
        if not error.is_forbidden:
            raise
        outlook.remedy = f"What kubemolt would do is unknown, because {error}"
        return
    concerns = proposal.assessment.concerns + kind.needs_consent(live, wanted)
    result = messages.outcome(change.selector, proposal.restarts)
    result += f"; it keeps Service {', '.join(proposal.services)} on the pods" * bool(proposal.services)
    outlook.notes = concerns + proposal.assessment.notes
    refusal = await rehearsal.operator_refusal(live, wanted) if mode else None
    if refusal or proposal.obstacles:
        outlook.remedy = messages.would_refuse(refusal or proposal.obstacles)
    elif refusal is None:
        outlook.remedy = messages.would_migrate(result, command)
    else:
        outlook.is_healed = mode == names.AUTO and not concerns
        when = "while the update waits" if outlook.is_healed else "once its MigrationPlan is approved"
        outlook.remedy = f"The operator would migrate it {when}, and {result}"
