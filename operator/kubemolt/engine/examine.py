"""Compares a workload with its deployer's record."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CSVS
from kubemolt.cluster.errors import ApiError
from kubemolt.deployers import helm, olm
from kubemolt.detect import drift, leftovers
from kubemolt.detect.drift import Drift
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.leftovers import Leftover
from kubemolt.engine.approval import Blocked
from kubemolt.engine.context import Context, together
from kubemolt.engine.defaults import defaulted
from kubemolt.planning import removal


async def history_of(context: Context, live: Json) -> list[Json]:
    return await context.releases.history(obj.namespace(live), helm.local_release_of(live))


async def drift_of(context: Context, live: Json, history: list[Json]) -> Drift | None:
    if olm.owner_of(live):
        return drift.of_operator(live, await context.cluster.find(CSVS, obj.namespace(live), olm.ORIGINALS))
    revision = await context.releases.read(history[0]) if history and helm.is_over(history[0]) else None
    if revision is None:
        return None
    if drift.wanted(live, revision.manifest_of(live)):
        return drift.of_release(
            live, revision, *await _last_match(context, live, history), await _inventory(context, obj.namespace(live))
        )
    if given := drift.other_fields(live, revision):
        with suppress(Blocked):  # The API server finds them invalid, and no plan helps with that.
            fields = await defaulted(context.cluster, live, kinds.of(live).selector(live), given)
            return drift.of_other_fields(live, revision, {field: fields[field] for field in given})
    return None


async def _last_match(context: Context, live: Json, history: list[Json]) -> tuple[helm.Revision | None, str]:
    """Whatever its status: a revision that timed out runs too."""
    for later, earlier in pairwise(history):
        revision = await context.releases.read(earlier)
        if revision and (manifest := revision.manifest_of(live)) and not drift.wanted(live, manifest):
            return revision, max(each["metadata"]["creationTimestamp"] for each in (later, earlier))
    return None, ""


async def _inventory(context: Context, namespace: str) -> Inventory:
    inventory = await context.inventories.read(namespace)
    others = (kind.resource for kind in kinds.WORKLOADS if kind not in kinds.REPLICATED)
    lists = await together(context.cluster.find(each, namespace) for each in others)
    return replace(inventory, workloads=[each for items in (inventory.workloads, *lists) for each in items])


async def leftovers_of(context: Context, live: Json, history: list[Json]) -> list[Leftover]:
    if (
        obj.is_ignored(live)
        or obj.is_deleting(live)
        or kinds.of(live) not in kinds.WORKLOADS
        or not leftovers.scheduling(live)
    ):
        return []
    found = await _in_release(context, live, history) if helm.release_of(live) else leftovers.of_apply(live)
    if not found:
        return []
    wanted = leftovers.without(leftovers.scheduling(live), (each.path for each in found))
    try:
        admitted = leftovers.scheduling(await context.cluster.try_update(removal.scheduled(live, wanted)))
    except ApiError as error:
        if error.is_transient or error.is_conflict:
            raise
        # Admission control requires them, unless it was not asked because the caller may only read.
        return found if error.lacks_right else []
    # What a mutating webhook puts back is no leftover.
    return [each for each in found if not leftovers.has(admitted, each)]


async def _in_release(context: Context, live: Json, history: list[Json]) -> list[Leftover]:
    deployed = await context.releases.read(history[0]) if history and helm.status(history[0]) == helm.DEPLOYED else None
    if deployed is None or not leftovers.of_release(live, deployed, []):
        return []
    failed = await together(context.releases.read(each) for each in history if helm.status(each) == helm.FAILED)
    return leftovers.of_release(live, deployed, list(filter(None, failed)))
