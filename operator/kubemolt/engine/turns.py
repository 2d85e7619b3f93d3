"""Keeps to one running migration for each workload."""

from datetime import datetime

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Snapshot
from kubemolt.cluster.client import Cluster, missing_is_fine
from kubemolt.cluster.view import until
from kubemolt.engine import unfinished
from kubemolt.engine.record import Record


async def take_turn(cluster: Cluster, record: Record) -> bool:
    """Ask older plans for the same workload to stop once that is safe, and wait until they have.

    False if one of them replaced the workload that this plan was made for. That plan is left to finish.
    """
    target = plan.target_of(record.plan)

    def turn(stored: Json) -> tuple[datetime, str]:
        return plan.status_of(stored).started_at or obj.now(), obj.name(stored)

    def ahead(plans: list[Json]) -> list[Json]:
        running = (each for each in plans if obj.dig(each, "status", "phase") == Phase.RUNNING)
        return [each for each in running if plan.is_for(each, target) and turn(each) < turn(record.plan)]

    view = unfinished.plans(cluster, obj.namespace(record.plan))
    if not ahead(await view.read()):
        return True
    await until(lambda: not any(plan.status_of(each).has_yet_to(*plan.SWAPPING) for each in ahead(view.items)), view)
    live, snapshot = await cluster.reread(target), Snapshot.decode(record.status.snapshot or "")
    if not record.status.steps[0].finished_at and (live is None or obj.uid(live) != obj.uid(snapshot.target)):
        return False
    for each in ahead(view.items):
        async with missing_is_fine():
            await cluster.patch(each, {"metadata": {"annotations": {names.SUPERSEDED_BY: record.name}}})
    await until(lambda: not ahead(view.items), view)
    return True
