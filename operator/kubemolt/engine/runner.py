"""Takes a running plan through its steps, and back through the undo steps when it fails."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import structlog
import tenacity

from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.plan import Phase, Step, StepName
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import is_going
from kubemolt.engine.run import Changed, Execution, Overtaken, Recreated, Undo
from kubemolt.planning import messages

ATTEMPTS_BEFORE_STALLING = 10
# An API server that has just started refuses everything until it has loaded its RBAC rules.
REFUSAL_SECONDS = 3
# These can wait for long, and `make_way` or the next plan does whatever they leave.
YIELDING = (
    *(StepName.AWAIT_UPDATE, StepName.OUTDATE_PODS, StepName.EXPAND_CLAIMS),
    *(StepName.DRAIN, StepName.AWAIT_CLAIMS, StepName.AWAIT_SERVICES),
)

log = structlog.get_logger()


@dataclass
class Interruptions:
    successor: asyncio.Future[str] = field(default_factory=asyncio.Future)
    undo_asked: asyncio.Future[None] = field(default_factory=asyncio.Future)


class Superseded(Exception):
    pass


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        # A quota's count lags behind a deletion.
        return error.is_conflict or error.is_missing or error.is_transient or error.exceeds_quota
    return isinstance(error, Changed)


class Runner(ABC):
    def __init__(self, execution: Execution, interruptions: Interruptions) -> None:
        self._execution = execution
        self._record = execution.record
        self._interruptions = interruptions

    @abstractmethod
    async def _perform(self, name: StepName) -> None: ...

    @abstractmethod
    def _may_undo(self) -> bool:
        """Whether a refusal or the deadline undoes the plan now. Otherwise it stalls."""

    @abstractmethod
    def _is_reversible(self, name: StepName) -> bool:
        """Whether a request to undo the plan cuts this step short."""

    @abstractmethod
    def _turn_back(self, cause: str) -> list[Step]:
        """The steps that undo the plan from here."""

    @abstractmethod
    def _outcome(self) -> tuple[str, str]:
        """The reason and the message of success."""

    async def make_way(self) -> None:  # noqa: B027
        """Do what the plan that takes over would not."""

    async def leave(self) -> None:  # noqa: B027
        """Let go of a target that somebody else has deleted or changed."""

    async def finish(self) -> None:
        """Take the steps, or the undo steps. A plan that turns back is still running afterwards."""
        record, was_undoing = self._record, bool(self._record.status.undo_steps)
        try:
            while (step := record.status.next_step) and (was_undoing or not record.status.undo_steps):
                await self._take(step)
        except Superseded as successor:
            await self._persist(self.make_way)
            await record.report(Phase.SUPERSEDED, "Superseded", f"MigrationPlan {successor} took over")
        except Overtaken as cause:
            await self._persist(self.leave)
            await record.report(Phase.SUPERSEDED, "TargetChanged", str(cause))

    async def _take(self, step: Step) -> None:
        execution = self._execution
        has_deadline = self._may_undo() and step.name != StepName.AWAIT_UPDATE
        try:
            async with asyncio.timeout(execution.seconds_left if has_deadline else None):
                await self._unless_interrupted(step.name)
            step.finished_at = obj.now()
            log.debug("step finished", step=step.name)
        except Recreated:
            for each in self._record.status.current_steps:
                each.finished_at = None
        except TimeoutError:
            await self._begin_undo(f"step {step.name} did not finish within {execution.timeout.total_seconds():g} s")
        except Undo as cause:
            await self._begin_undo(str(cause))
        await self._persist(self._report_progress)

    async def _report_progress(self) -> None:
        record, status = self._record, self._record.status
        if step := status.next_step:
            await record.report(Phase.RUNNING, "Undoing" if status.undo_steps else step.name, step.description)
        elif status.undo_steps:
            message = f"{obj.title(plan.target_of(record.plan))} is restored, because {status.undo_cause}"
            await record.report(Phase.ROLLED_BACK, "RolledBack", message)
        else:
            await record.report(Phase.SUCCEEDED, *self._outcome())

    async def _begin_undo(self, cause: str) -> None:
        status = self._record.status
        status.undo_cause, status.undo_steps = cause, self._turn_back(cause)
        await self._record.announce("Undoing", f"Undoing the plan, because {cause}", warning=True)

    async def _persist(self, work: Callable[[], Awaitable[None]], *, is_step: bool = False) -> None:
        """Run until it works. A refusal undoes the plan where that is possible, and stalls it where it is not."""
        execution = self._execution
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type((ApiError, Changed)),
            wait=tenacity.wait_random_exponential(multiplier=0.01, max=3),
        )
        refused_since: float | None = None
        async for attempt in retrying:
            with attempt:
                try:
                    await work()
                except (ApiError, Changed) as error:
                    log.debug("step failed", cause=str(error))
                    if work != self.leave and await is_going(execution.cluster, execution.namespace):
                        raise Overtaken(f"namespace {execution.namespace} is being deleted") from error
                    if _may_pass(error):
                        refused_since = None
                    elif refused_since is None:
                        refused_since = time.monotonic()
                    is_final = refused_since is not None and time.monotonic() - refused_since >= REFUSAL_SECONDS
                    if is_final and is_step and self._may_undo():
                        raise Undo(f"a write was refused: {error}") from error
                    if attempt.retry_state.attempt_number >= ATTEMPTS_BEFORE_STALLING:
                        message = f"{error}. See: {messages.describe_command(self._record.plan)}"
                        await execution.stall("Retrying", message)
                    raise

    async def _unless_interrupted(self, name: StepName) -> None:
        successor, undo_asked = self._interruptions.successor, self._interruptions.undo_asked
        task = asyncio.create_task(self._persist(lambda: self._perform(name), is_step=True))
        awaited: list[asyncio.Future[Any]] = [task]
        if name in YIELDING:
            awaited.append(successor)
        if self._is_reversible(name) and not self._record.status.undo_steps:
            awaited.append(undo_asked)
        try:
            done, _ = await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.wait([task])
        if task in done:
            return task.result()
        if successor in done:
            raise Superseded(successor.result())
        raise Undo(messages.UNDO_ASKED)
