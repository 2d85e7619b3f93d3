"""A plan's conditions, as kstatus reads them: Reconciling and Stalled appear only while true, and never together."""

from kubemolt.api import objects as obj
from kubemolt.api.plan import Condition, Phase

MAX_MESSAGE_LENGTH = 4000


def conditions(
    previous: list[Condition], phase: Phase, reason: str, message: str, generation: int, *, stalled: bool
) -> list[Condition]:
    states = {"Ready": phase == Phase.SUCCEEDED}
    if phase == Phase.RUNNING and not stalled:
        states["Reconciling"] = True
    elif phase != Phase.SUCCEEDED:
        states["Stalled"] = True
    since = {(each.type, each.status == "True"): each.last_transition_time for each in previous}
    return [
        Condition(
            type=name,
            status="True" if holds else "False",
            reason=reason,
            message=message[:MAX_MESSAGE_LENGTH],
            observed_generation=generation,
            last_transition_time=since.get((name, holds), obj.now().replace(microsecond=0)),
        )
        for name, holds in states.items()
    ]
