"""`kubemolt status`."""

from datetime import datetime

from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PLANS
from kubemolt.cli import timeline
from kubemolt.cli.connection import connected
from kubemolt.cli.failure import Failure
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View, following


async def find_plan(cluster: Cluster, namespace: str, name: str) -> Json:
    """It may be named as kubectl prints it."""
    bare = name.rpartition("/")[2]
    stored = await cluster.get(PLANS, namespace, bare) if bare.strip(".") else None
    if stored is None:
        raise Failure(f"namespace {namespace} has no MigrationPlan {bare!r}. See: kubemolt status -A")
    return stored


async def of_one(flags: Flags, name: str, *, watch: bool) -> int:
    screen = Screen(flags)
    async with connected(Cluster, flags) as (cluster, namespace):
        stored = await find_plan(cluster, namespace, name)
        if not screen.wants_data:
            timeline.show(screen, stored)
        if watch and not plan.is_over(stored):
            [stored] = await timeline.follow(screen, cluster, [stored], plan.is_over)
            timeline.show_outcome(screen, stored)
    screen.emit(timeline.as_data(stored))
    return int(watch and not plan.has_done_as_asked(stored))


def _age(stored: Json) -> str:
    seconds = (obj.now() - datetime.fromisoformat(stored["metadata"]["creationTimestamp"])).total_seconds()
    unit, size = next((each for each in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * each[1]), ("s", 1))
    return f"{max(0, int(seconds // size))}{unit}"


def _row(stored: Json) -> list[str]:
    status, target = plan.status_of(stored), stored["spec"]["target"]
    done = sum(bool(step.finished_at) for step in status.current_steps)
    is_stalled = status.phase == Phase.RUNNING and obj.has_condition(stored, "Stalled")
    phase = f"{status.phase or 'Pending'}{',Stalled' * is_stalled}"
    steps = f"{done}/{len(status.current_steps)}"
    return [
        obj.namespace(stored),
        obj.name(stored),
        f"{target['kind']}/{target['name']}",
        phase,
        steps,
        _age(stored),
        status.change or stored["spec"]["strategy"],
    ]


async def of_all(flags: Flags, *, everywhere: bool, watch: bool) -> int:
    screen, header = Screen(flags), ["NAMESPACE", "NAME", "TARGET", "PHASE", "STEPS", "AGE", "CHANGE"]
    first = 0 if everywhere else 1
    async with connected(Cluster, flags) as (cluster, namespace):
        if not await cluster.serves(PLANS):
            raise Failure(
                "the cluster has no MigrationPlans: neither the operator nor `kubemolt migrate` has installed them"
            )
        view = View(cluster, PLANS, "" if everywhere else namespace)
        seen: dict[str, list[str]] = {}
        async with following(view) as changed:
            while True:
                changed.clear()
                if view.denial:
                    raise view.denial
                news = [each for each in view.items if seen.get(obj.uid(each)) != _row(each)[:5]]
                news.sort(key=lambda each: (obj.namespace(each), each["metadata"]["creationTimestamp"]))
                if screen.wants_data:
                    items = list(map(timeline.as_data, news))
                    for data in items if watch else [{"apiVersion": "v1", "kind": "List", "items": items}]:
                        screen.emit(data, is_one_of_many=watch)
                elif news:
                    screen.table(None if seen else header[first:], [_row(each)[first:] for each in news])
                elif not watch:
                    screen.say(
                        f"There is no MigrationPlan in {'any namespace' if everywhere else f'namespace {namespace}'}."
                    )
                if not watch:
                    return 0
                seen |= {obj.uid(each): _row(each)[:5] for each in news}
                await changed.wait()
