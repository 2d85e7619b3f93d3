"""Lets the frozen workload go and creates its successor, with everything that belonged to it."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.client import missing_is_fine
from kubemolt.cluster.errors import ApiError
from kubemolt.engine import custody, holding, pausing, steering
from kubemolt.engine.admission import INVALID
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Recreated, Run
from kubemolt.engine.steps.freeze import checkpoint
from kubemolt.planning import pauses
from kubemolt.planning.migration import as_declared


async def replace(run: Run) -> None:
    cluster = run.cluster
    live = await (run.target() if run.migration.is_in_place else _swap(run))
    await custody.of(run.migration.kind).attach(run, live)
    await pausing.write(cluster, live, obj.merged(pauses.resumption(live), pauses.label(names.SWAPPING, None)))


async def _swap(run: Run) -> Json:
    cluster = run.cluster
    await run.context.visits.until_none_is_due(run.snapshot.target)
    holds = await holding.holds_in(cluster, run.namespace) if run.migration.revisions.lingering else []
    live = await cluster.reread(run.snapshot.target)
    if live and obj.uid(live) == obj.uid(run.snapshot.target):
        # An autoscaler can still change a terminating workload.
        await checkpoint(run, live)
        await cluster.patch(live, {"metadata": {"finalizers": None}}, unchanged=True)
        live = None
    if live is None:
        if run.snapshot.created[-1:] not in ([], [obj.uid(run.snapshot.target)]):
            raise run.target_gone()  # It may have run and been cleared away.
        live = await _create(run, run.migration.replacement(holds))
    elif obj.generation(live) <= 1 and (changes := run.migration.restoring(live, holds)):
        live = await cluster.patch(live, changes, unchanged=True)
    if names.SWAPPING not in obj.labels(live) and not run.migration.fits(live):
        await run.remember(target=as_declared(live), intruder=obj.uid(live))
        raise Recreated
    if run.migration.kind.runs_once:
        await run.remember(created=[obj.uid(live)])
    if run.migration.memory and not run.migration.kind.memory(live):
        status = run.migration.kind.remembering(run.migration.memory, live)
        live = await cluster.patch(live, {"status": status}, subresource="status", unchanged=True)
    live = await disclaim(cluster, live, run.migration.field_owners)
    await together([steering.unprotect(run), *(give_back(run, dependent, live) for dependent in run.snapshot.owned)])
    return live


async def _create(run: Run, manifest: Json) -> Json:
    try:
        return await run.cluster.create(manifest)
    except ApiError as error:
        allocated = run.migration.kind.allocated_fields
        if not (run.migration.undoing and allocated and error.code == INVALID):
            raise
    # Something else has its old address by now, and another is better than none.
    return await run.cluster.create(obj.with_spec(manifest, **dict.fromkeys(allocated)))


async def give_back(run: Run, dependent: Json, workload: Json) -> None:
    live = await run.cluster.refresh(dependent)
    if live is None:
        return
    reference = obj.owners(dependent)[0] | {"uid": obj.uid(workload), "name": obj.name(workload)}
    owners = [*(each for each in obj.owners(live) if each["uid"] != obj.uid(workload)), reference]
    async with missing_is_fine():
        written = await run.cluster.patch(live, {"metadata": {"ownerReferences": owners}}, unchanged=True)
        await disclaim(run.cluster, written, [])
