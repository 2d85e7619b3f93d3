"""Lets the frozen workload go and creates its successor, with everything that belonged to it."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import StepName
from kubemolt.cluster.client import missing_is_fine
from kubemolt.detect.revisions import is_closed
from kubemolt.engine import holding, pausing, replica_sets, steering, survey
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Recreated, Run
from kubemolt.engine.steps.freeze import checkpoint
from kubemolt.planning import pauses
from kubemolt.planning.migration import as_declared


async def replace(run: Run) -> None:
    cluster = run.cluster
    live = await (run.target() if run.migration.is_in_place else _swap(run))
    # The children come last, since its controller does nothing until it has them.
    stops_later = run.record.status.has_yet_to(StepName.STOP_OLD_PODS)
    children = [child for child in await survey.children(cluster, live) if not (stops_later and is_closed(child))]
    await together(replica_sets.attach(run, child, live) for child in children)
    await pausing.write(cluster, live, obj.merged(pauses.resumption(live), pauses.label(names.SWAPPING, None)))


async def _swap(run: Run) -> Json:
    cluster = run.cluster
    holds = await holding.holds_in(cluster, run.namespace) if run.migration.revisions.lingering else []
    live = await cluster.reread(run.snapshot.target)
    if live and obj.uid(live) == obj.uid(run.snapshot.target):
        # An autoscaler can still change a terminating workload.
        await checkpoint(run, live)
        await cluster.patch(live, {"metadata": {"finalizers": None}}, unchanged=True)
        live = None
    if live is None:
        live = await cluster.create(run.migration.replacement(holds))
    elif live["metadata"]["generation"] == 1 and (changes := run.migration.restoring(live, holds)):
        live = await cluster.patch(live, changes, unchanged=True)
    if obj.selector(live) != run.migration.change.selector:
        await run.remember(target=as_declared(live), intruder=obj.uid(live))
        raise Recreated
    if run.snapshot.state and not run.migration.kind.has_state(live):
        live = await cluster.patch(
            live, {"status": run.snapshot.state | live.get("status", {})}, subresource="status", unchanged=True
        )
    live = await disclaim(cluster, live, run.migration.field_owners)
    await together([steering.unprotect(run), *(give_back(run, dependent, live) for dependent in run.snapshot.owned)])
    return live


async def give_back(run: Run, dependent: Json, workload: Json) -> None:
    live = await run.cluster.refresh(dependent)
    if live is None:
        return
    reference = obj.owners(dependent)[0] | {"uid": obj.uid(workload), "name": obj.name(workload)}
    owners = [*(each for each in obj.owners(live) if each["uid"] != obj.uid(workload)), reference]
    async with missing_is_fine():
        written = await run.cluster.patch(live, {"metadata": {"ownerReferences": owners}}, unchanged=True)
        await disclaim(run.cluster, written, [])
