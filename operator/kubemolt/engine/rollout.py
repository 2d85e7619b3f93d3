"""Waits for a workload's controller to roll it out."""

from collections.abc import Callable

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.engine.run import Execution
from kubemolt.planning import messages


async def await_rollout(execution: Execution, live: Json, is_done: Callable[[Json], bool]) -> None:
    """The plan is stalled for as long as the rollout is."""
    kind, reported = kinds.of(live), ""
    while not is_done(live):
        if kind.hindrance(live) != reported:
            if reported := kind.hindrance(live):
                await execution.stall(reported, messages.rollout_waiting(live, paused=reported == "Paused"))
            else:
                await execution.record.report(Phase.RUNNING, "Drain", f"{obj.title(live)} is rolling out")
        live = await execution.wait_on(live, lambda now: is_done(now) or kind.hindrance(now) != reported)
