"""`kubemolt approve` and `kubemolt undo`."""

from typing import Literal

from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.cli import timeline
from kubemolt.cli.connection import connected
from kubemolt.cli.driver import Driver
from kubemolt.cli.failure import Failure
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen, placed
from kubemolt.cli.status import find_plan
from kubemolt.cluster.client import Cluster
from kubemolt.engine.attendance import Attended


def _objection(stored: Json, field: str) -> str | None:
    phase = plan.phase_of(stored)
    if field == "undo":
        return (
            None
            if phase in (Phase.RUNNING, Phase.SUCCEEDED, Phase.ROLLED_BACK)
            else "only one that is running or has succeeded can be undone"
        )
    return "it has ended" if phase in plan.FINISHED and phase != Phase.SUCCEEDED else None


async def decide(flags: Flags, name: str, field: Literal["approved", "undo"], *, watch: bool, yes: bool) -> int:
    screen = Screen(flags, yes=yes)
    async with connected(Cluster, flags) as (cluster, namespace):
        stored = await find_plan(cluster, namespace, name)
        timeline.show(screen, stored)
        if objection := _objection(stored, field):
            raise Failure(f"{placed(stored)} is {plan.phase_of(stored) or 'Pending'}, and {objection}")
        is_due = plan.phase_of(stored) == Phase.SUCCEEDED if field == "undo" else False
        if is_due or not plan.is_over(stored):
            driver = await Driver.of(screen, Attended(cluster), namespace)
            if not await driver.install():
                return 1
            await driver.require_rights([stored])
            if is_due and stored["spec"]["undo"] and not plan.wants_undoing(stored):
                stored = await driver.ask(stored, undo=False)  # It was refused, and only a change asks again.
            has_started = field == "approved" and obj.dig(stored, "status", "startedAt")
            stored = await driver.ask(stored, **({} if has_started else {field: True}))
            if watch or not driver.is_served:
                [stored] = await driver.see_through([stored])
                screen.emit(timeline.as_data(stored))
                return int(not plan.has_done_as_asked(stored))
            screen.say(f"The operator has been asked. Follow it with: {timeline.command('status --watch', stored)}")
    screen.emit(timeline.as_data(stored))
    return 0
