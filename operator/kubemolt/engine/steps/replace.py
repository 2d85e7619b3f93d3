"""Lets the frozen workload go and creates its successor, with everything that belonged to it."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import StepName
from kubemolt.cluster.client import missing_is_fine
from kubemolt.detect.revisions import is_closed
from kubemolt.engine import holding, replica_sets, survey
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Recreated, Run
from kubemolt.engine.steps.freeze import checkpoint
from kubemolt.planning.migration import as_declared


async def replace(run: Run) -> None:
    cluster = run.cluster
    holds = await holding.holds_in(cluster, run.namespace) if run.migration.revisions.lingering else []
    live = await cluster.reread(run.snapshot.target)
    if live and obj.uid(live) == obj.uid(run.snapshot.target):
        # An autoscaler can still change a terminating workload.
        await run.remember(target=checkpoint(run, live))
        await cluster.patch(live, {"metadata": {"finalizers": None}}, unchanged=True)
        live = None
    if live is None:
        live = await cluster.create(run.migration.replacement(holds))
    elif live["metadata"]["generation"] == 1 and (changes := run.migration.restoring(live, holds)):
        live = await cluster.patch(live, changes, unchanged=True)
    if obj.selector(live) != run.migration.change.selector:
        await run.remember(target=as_declared(live))
        raise Recreated
    live = await disclaim(cluster, live, run.migration.field_owners)
    stops_later = run.record.status.has_yet_to(StepName.STOP_OLD_PODS)
    children = [child for child in await survey.children(cluster, live) if not (stops_later and is_closed(child))]
    await together(
        [
            *(replica_sets.attach(run, child, live) for child in children),
            *(give_back(run, dependent, live) for dependent in run.snapshot.owned),
        ]
    )


async def give_back(run: Run, dependent: Json, workload: Json) -> None:
    live = await run.cluster.reread(dependent)
    if live is None or obj.uid(live) != obj.uid(dependent):
        return
    reference = obj.owners(dependent)[0] | {"uid": obj.uid(workload), "name": obj.name(workload)}
    async with missing_is_fine():
        written = await run.cluster.patch(dependent, {"metadata": {"ownerReferences": [reference]}}, strategic=True)
        await disclaim(run.cluster, written, [])
