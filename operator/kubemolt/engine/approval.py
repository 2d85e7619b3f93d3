"""What the review of any waiting plan checks, and how it says no."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.engine.context import Context
from kubemolt.engine.record import Record

APPROVE_AGAIN = "Set spec.approved to false for a new preview, then approve that"


class Blocked(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@asynccontextmanager
async def blocking(record: Record) -> AsyncIterator[None]:
    try:
        yield
    except Blocked as cause:
        # Where a namespace has not opted in, nothing is written but the plan's status.
        quiet = cause.reason == "NotOptedIn"
        await record.report(Phase.BLOCKED, cause.reason, str(cause), unchanged=True, quiet=quiet)


async def require_startable(context: Context, record: Record) -> str:
    """Returns the namespace's mode."""
    namespace = obj.namespace(record.plan)
    mode = await context.mode_of(namespace)
    if mode is None:
        command = f"kubectl label namespace {namespace} {names.MODE}={names.PLAN}"
        raise Blocked("NotOptedIn", f"Namespace {namespace} has not opted in. Run: {command}")
    if plan.spec_of(record.plan).undo:
        raise Blocked("NothingToUndo", "spec.undo is set, and the plan has not run")
    return mode


def require_target(target: Json, live: Json | None) -> Json:
    if live is None or obj.is_deleting(live):
        raise Blocked("TargetMissing", f"{obj.title(target)} does not exist, or is being deleted")
    if obj.is_ignored(live):
        raise Blocked("Ignored", f"{obj.title(live)} is annotated {names.IGNORE}")
    return live


def is_own(record: Record) -> bool:
    """Whether kubemolt, and no person, set spec.approved."""
    return obj.managers(record.plan, "f:spec", "f:approved") == {names.FIELD_MANAGER}


def require_covered(record: Record, touches: Iterable[str], own: str) -> None:
    """The API server checked the approver's rights over what the plan was then known to touch."""
    spec = plan.spec_of(record.plan)
    checked = record.status.touches or [*plan.presumed_touches(spec), own]
    if spec.approved and (unchecked := sorted(set(touches) - set(checked))):
        raise Blocked("ApprovalOutdated", f"The plan would change {', '.join(unchecked)} too. {APPROVE_AGAIN}")
