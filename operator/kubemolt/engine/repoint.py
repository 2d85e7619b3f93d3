"""Points budgets and autoscalers at the migrated workload."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import AUTOSCALERS, SERVICES
from kubemolt.api.snapshot import Follower
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Run


def _parked(follower: Follower) -> Json:
    return follower.before | {"name": f"{follower.before['name']}.being-renamed"}


async def _point(run: Run, follower: Follower, value: Json) -> None:
    live = await run.cluster.refresh(follower.subject)
    if live is None:
        return
    current = live["spec"].get(follower.field)
    ours = [follower.before, follower.after, *([_parked(follower)] if "name" in follower.before else [])]
    # Any other value is one that its owner chose meanwhile.
    if current != value and current in ours:
        live = await run.cluster.update(obj.with_spec(live, **{follower.field: value}))
    await disclaim(run.cluster, live, follower.owners)


async def park_autoscalers(run: Run) -> None:
    """An autoscaler whose target does not exist does nothing, so it cannot fight the moving of replicas."""
    scalers = [each for each in run.snapshot.followers if each.subject["kind"] == AUTOSCALERS.kind]
    await together(_point(run, each, _parked(each)) for each in scalers)


async def repoint(run: Run) -> None:
    others = [each for each in run.snapshot.followers if each.subject["kind"] != SERVICES.kind]
    await together(_point(run, each, each.before if run.migration.undoing else each.after) for each in others)
