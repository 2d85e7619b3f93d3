"""The mutating pass over an update to a workload. It changes nothing but the update."""

from functools import partial

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json
from kubemolt.api.values import are_same
from kubemolt.cluster.client import Cluster
from kubemolt.detect import borrowing
from kubemolt.detect.change import Change
from kubemolt.detect.revisions import Revisions, declared_template
from kubemolt.detect.templates import unbridged_template
from kubemolt.engine import replica_sets, signature, survey
from kubemolt.engine.admission import TRY_AGAIN, Refused, Update
from kubemolt.engine.context import together
from kubemolt.engine.preflight import refusal
from kubemolt.planning import masking


async def admit_workload(cluster: Cluster, update: Update) -> Json:
    wanted, live, kind = masking.without_marker(update.wanted), update.live, kinds.of(update.live)
    if obj.is_ignored(wanted) or obj.is_ignored(live) or (obj.is_deleting(live) and not obj.is_frozen(live)):
        return wanted
    wanted = kind.completed(wanted, live)
    if _source_of_selector(wanted) != _source_of_selector(live):
        await _require_same_selector(cluster, wanted, live)
    elif (changes := kind.changes(live, wanted)) and not await _is_mutable(cluster, wanted, live):
        masked = masking.mask(wanted, live, changes, partial(signature.of, update))
        return masking.as_preview(masked, update.manager) if update.dry_run else masked
    if (awaiting := Awaiting.of(live)) and masking.is_awaited(wanted, live, awaiting, update.username):
        if awaiting.expired or obj.labels(live).keys() & {names.PAUSED, names.SWAPPING}:
            raise Refused(f"kubemolt is replacing {obj.title(live)}. Try again in a moment", TRY_AGAIN)
        return masking.land(wanted, live, awaiting)
    if (
        kind in kinds.REPLICATED
        and obj.pod_labels(wanted)
        and not selectors.matches(obj.selector(live), obj.pod_labels(wanted))
    ):
        wanted = await _going_back(cluster, wanted, live)
    # A PUT drops the bridges, which would start another rollout of pods that no Service selects.
    return masking.with_pause_of(live, masking.with_bridges_of(live, wanted))


async def _is_mutable(cluster: Cluster, wanted: Json, live: Json) -> bool:
    return kinds.of(live).may_be_mutable(live) and await refusal(cluster.try_update(wanted)) is None


def _source_of_selector(workload: Json) -> tuple[bool, str | None]:
    return bool(kinds.of(workload).selector(workload)), kinds.of(workload).lender(workload)


async def _require_same_selector(cluster: Cluster, wanted: Json, live: Json) -> None:
    """A Rollout may begin or cease to borrow from a Deployment, so long as that releases no ReplicaSet."""
    lenders = await together(survey.lender(cluster, each) for each in (live, wanted))
    old, new = map(borrowing.selector_of, (live, wanted), lenders, strict=True)
    # A Deployment without a selector is invalid, but a Rollout without one releases everything.
    if old and old != new and (new or kinds.of(live) is kinds.ROLLOUT) and await replica_sets.of(cluster, live):
        raise Refused(
            f"This update changes where {obj.title(live)} takes its selector or template from, and the selector too "
            f"({selectors.describe(old)} -> {selectors.describe(new) or 'none yet'}), "
            "which would strand its ReplicaSets. Create any new Deployment first. "
            "Change the selector in one release, and spec.workloadRef in another"
        )


async def _going_back(cluster: Cluster, wanted: Json, live: Json) -> Json:
    """`kubectl rollout undo` to a revision that is still draining brings its old labels, which need translating."""
    kind, change = kinds.of(live), Change.of(live, obj.selector(live), obj.template(live))
    revisions = Revisions(kind, change, await replica_sets.of(cluster, live))
    for child in revisions.children:
        if are_same(declared_template(kind, child), unbridged_template(wanted)):
            return obj.with_pod_labels(wanted, obj.without(revisions.relabelled(child), *kind.controller_labels(child)))
    return wanted
