"""`kubemolt approve` and `kubemolt undo`."""

from collections.abc import Awaitable, Callable

import typer

from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.cli import timeline
from kubemolt.cli.connection import connected
from kubemolt.cli.driver import Driver, preview_of
from kubemolt.cli.failure import Failure
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen, placed
from kubemolt.cli.status import find_plan
from kubemolt.cluster.client import Cluster
from kubemolt.engine.attendance import Attended


async def approve(flags: Flags, name: str, *, watch: bool, yes: bool) -> int:
    return await _decide(flags, name, _approve, watch=watch, yes=yes)


async def undo(flags: Flags, name: str, *, watch: bool, yes: bool) -> int:
    return await _decide(flags, name, _undo, watch=watch, yes=yes)


# Returns the plan, and what to ask of it if anything.
type Decision = Callable[[Screen, Driver, Json], Awaitable[tuple[Json, dict[str, bool] | None]]]


async def _approve(screen: Screen, driver: Driver, stored: Json) -> tuple[Json, dict[str, bool] | None]:
    if plan.is_over(stored) or not await driver.prepare([stored]):
        return stored, None
    if obj.dig(stored, "status", "startedAt"):
        return stored, {}
    seen = preview_of(stored) if plan.phase_of(stored) == Phase.AWAITING_APPROVAL else None
    if not (seen and driver.is_served):
        [stored] = await driver.reviewed([await driver.ask(stored, approved=False)])
        is_waiting = plan.phase_of(stored) == Phase.AWAITING_APPROVAL
        if not is_waiting or preview_of(stored) != seen:
            timeline.show(screen, stored)
            if not (is_waiting and screen.confirm("Approve this?")):
                return stored, None
    return stored, {"approved": True}


async def _undo(screen: Screen, driver: Driver, stored: Json) -> tuple[Json, dict[str, bool] | None]:
    if plan.phase_of(stored) not in (Phase.RUNNING, Phase.SUCCEEDED):
        raise Failure(
            f"{placed(stored)} is {plan.phase_of(stored) or 'Pending'}, and only one that is running or has "
            f"succeeded can be undone"
        )
    if not await driver.prepare([stored]):
        raise typer.Exit(1)
    if stored["spec"]["undo"] and plan.is_over(stored):
        stored = await driver.ask(stored, undo=False)  # It was refused, and only a change asks again.
    return stored, {"undo": True}


async def _decide(flags: Flags, name: str, decision: Decision, *, watch: bool, yes: bool) -> int:
    screen, is_left = Screen(flags, yes=yes), False
    async with connected(Cluster, flags) as (cluster, namespace):
        stored, driver = (
            await find_plan(cluster, namespace, name),
            await Driver.of(screen, Attended(cluster), namespace),
        )
        timeline.show(screen, stored)
        stored, spec = await decision(screen, driver, stored)
        if spec is not None and (is_left := driver.is_served and not watch):
            stored = await driver.ask(stored, **spec)
            screen.say(f"The operator has been asked. Follow it with: {timeline.command('status --watch', stored)}")
        elif spec is not None:
            stored = next(iter(await driver.see_through([stored], **spec)), stored)
    screen.emit(timeline.as_data(stored))
    return int(not (is_left or plan.has_done_as_asked(stored)))
