"""What is wrong with a Helm release, where no plan can mend it."""

import shlex
from dataclasses import dataclass
from typing import Any

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS, SERVICES
from kubemolt.api.values import contains
from kubemolt.deployers import helm
from kubemolt.kinds import untouched


@dataclass(frozen=True)
class Report:
    about: Json
    reason: str
    message: str
    is_warning: bool = True


def false_failure(revision: helm.Revision, workloads: list[Json]) -> Report | None:
    """Helm gave up waiting, and everything that it waited for has come up since."""
    awaited = [each for each in revision.objects if each["kind"] not in (SERVICES.kind, CRDS.kind)]
    live = [
        (each, manifest)
        for each in workloads
        if each["kind"] != SERVICES.kind and (manifest := revision.manifest_of(each))
    ]
    if not (revision.status == helm.FAILED and revision.timed_out and 0 < len(live) == len(awaited)):
        return None
    for workload, manifest in live:
        is_applied = contains(obj.template(workload), obj.dig(manifest, "spec", "template"))
        if not (is_applied and kinds.of(workload).is_healthy(workload)):
            return None
    settle = f"helm -n {obj.namespace(revision.secret)} rollback {revision.release} {helm.number(revision.secret)}"
    remedy = (
        f"Its post-upgrade hooks have not run, so repeat the upgrade. To settle it without them, run: {settle}"
        if revision.has_later_hooks
        else f"To record it as deployed, with no restart, run: {settle}"
    )
    message = f"Helm timed out on {revision} and calls it failed, but its workloads are up to date and healthy now"
    return Report(live[0][0], "HelmFailureOutdated", f"{message}. {remedy}")


def migrate_command(secret: Json) -> str:
    """The command that makes the changes which Kubernetes refused to this revision."""
    namespace, release = obj.namespace(secret), obj.labels(secret)["name"]
    printing = f"helm -n {namespace} get manifest {release} --revision {helm.number(secret)}"
    return f"{printing} | kubemolt migrate -n {namespace} -f -"


def untouched_changes(revision: helm.Revision, before: list[Json], after: list[Json]) -> list[Report]:
    """Only the names of the fields are reported, since some of these objects are Secrets."""
    earlier, found = {(obj.title(each), obj.namespace(each)): each for each in before}, []
    for manifest in after:
        old, kind = earlier.get((obj.title(manifest), obj.namespace(manifest))), untouched.BY_KIND[manifest["kind"]]
        if old and (fields := kind.changes(old, manifest)):
            name = shlex.quote(obj.name(manifest)[:253])
            message = (
                f"The upgrade to {revision} failed: it changes {' and '.join(fields)} of {manifest['kind']} {name}, "
                f"which Kubernetes refuses and kubemolt leaves to you. "
                f"{kind.way_out.format(migrate=migrate_command(revision.secret))}"
            )
            found.append(Report(revision.secret, "UpgradeStuck", message))
    return found


def is_guarded(crd: Json) -> bool:
    return obj.annotations(crd).get(helm.RESOURCE_POLICY) == helm.KEEP


def kept_crds(revision: helm.Revision, before: helm.Revision, crds: list[Json]) -> list[Report]:
    return [
        Report(
            revision.secret,
            "CRDKept",
            f"{obj.title(crd)} is not among the templates of {revision}. It was kept, with all of its resources, and "
            f"Helm no longer upgrades it. To delete them, run: kubectl delete crd {obj.name(crd)}",
            is_warning=False,
        )
        for crd in crds
        if is_guarded(crd) and before.manifest_of(crd) and not revision.manifest_of(crd)
    ]


def _essence(value: Any) -> Any:
    """A CRD's spec without its prose, or its conversion webhook, whose CA the cluster fills in."""
    if isinstance(value, list):
        return list(map(_essence, value))
    if not isinstance(value, dict):
        return value
    is_noise = {"description": isinstance(value.get("description"), str), "conversion": "versions" in value}
    return {key: _essence(each) for key, each in value.items() if not is_noise.get(key)}


def outdated_crd(revision: helm.Revision, shipped: Json, live: Json | None) -> Report | None:
    wanted, present = _essence(shipped.get("spec")), _essence(live["spec"]) if live else {}
    if live and (obj.is_ignored(live) or contains(present, wanted)):
        return None
    printing = f"kubemolt crds -n {obj.namespace(revision.secret)} {revision.release} {obj.name(shipped)}"
    state = "the cluster's lacks some of it" if live else "the cluster does not have it"
    has_more = not contains(obj.dig(wanted, "versions"), present.get("versions"))
    caution = "The cluster's also has things that the chart's lacks, and may be newer: compare them first. " * has_more
    message = (
        f"The chart of {revision} ships {obj.title(shipped)}, and {state}: Helm does not upgrade CRDs in crds/ or in "
        f"hooks. {caution}To apply it, run: {printing} | kubectl apply --server-side --force-conflicts -f -"
    )
    return Report(revision.secret, "CRDOutdated" if live else "CRDMissing", message)
