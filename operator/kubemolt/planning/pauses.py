"""The patches that pause a workload's controller on kubemolt's account, and resume it."""

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json

# The values of the label: whose plan has paused it, and so resumes it.
OWN_PLAN = "true"
LENDERS_PLAN = "deployment"


def label(key: str, value: str | None) -> Json:
    return {"metadata": {"labels": {key: value}}}


def pause(workload: Json, cause: str = OWN_PLAN) -> Json:
    return obj.merged(kinds.of(workload).pausing(workload), label(names.PAUSED, cause))


def cause_of(workload: Json) -> str | None:
    return obj.labels(workload).get(names.PAUSED)


def resumption(workload: Json, cause: str | None = OWN_PLAN) -> Json:
    """Where an awaited update is to resume the workload, only the label goes."""
    if cause is None or cause_of(workload) != cause:
        return {}
    is_awaited = (awaiting := Awaiting.of(workload)) and awaiting.resume
    return obj.merged({} if is_awaited else kinds.of(workload).resuming(workload), label(names.PAUSED, None))


def end_of_wait(workload: Json, awaiting: Awaiting) -> Json:
    return obj.merged(kinds.of(workload).resuming(workload) if awaiting.resume else {}, label(names.AWAITING, None))
