"""Takes a running plan through its steps, and back through the undo steps when it fails."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

import structlog
import tenacity

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.plan import MOVING, Phase, Step, StepName
from kubemolt.cluster.client import missing_is_fine
from kubemolt.cluster.errors import ApiError
from kubemolt.engine import repoint, steps, survey
from kubemolt.engine.context import is_going
from kubemolt.engine.reversal import ASKED
from kubemolt.engine.run import Changed, Overtaken, Recreated, Run, Undo
from kubemolt.engine.steps import bridge, freeze
from kubemolt.planning import messages
from kubemolt.planning.migration import Migration
from kubemolt.planning.steps import steps_of

ATTEMPTS_BEFORE_STALLING = 10
# An API server that has just started refuses everything until it has loaded its RBAC rules.
REFUSAL_SECONDS = 3
# These only wait, and the next plan does whatever they leave.
YIELDING = (StepName.AWAIT_UPDATE, StepName.DRAIN, StepName.AWAIT_SERVICES)

REVERSIBLE = (*MOVING, StepName.AWAIT_SERVICES)

log = structlog.get_logger()


class Superseded(Exception):
    pass


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        # A quota's count lags behind a deletion.
        return error.is_conflict or error.is_missing or error.is_transient or error.exceeds_quota
    return isinstance(error, Changed)


class Runner:
    def __init__(self, run: Run, successor: asyncio.Future[str], undo_asked: asyncio.Future[None]) -> None:
        self._run = run
        self._successor = successor
        self._undo_asked = undo_asked

    async def finish(self) -> None:
        run = self._run
        try:
            while step := next((each for each in run.record.status.current_steps if not each.finished_at), None):
                await self._take(step)
        except Superseded as successor:
            await self._persist(repoint.repoint)
            await run.record.report(Phase.SUPERSEDED, "Superseded", f"MigrationPlan {successor} took over")
        except Overtaken as cause:
            await self._persist(leave)
            await run.record.report(Phase.SUPERSEDED, "TargetChanged", str(cause))
        else:
            await self._report_progress()

    @property
    def _may_undo(self) -> bool:
        """Once a client has been told that its update succeeded, only that client may take it back."""
        status = self._run.record.status
        snapshot = self._run.snapshot
        # After Replace, the retry of a deployer whose update needed approval passes without a trace.
        last = (
            [StepName.AWAIT_UPDATE] if snapshot.awaits_request else [StepName.REPLACE] if snapshot.request else MOVING
        )
        return not status.undo_steps and status.has_yet_to(*last)

    async def _take(self, step: Step) -> None:
        run, status = self._run, self._run.record.status
        has_deadline = self._may_undo and step.name != StepName.AWAIT_UPDATE
        try:
            async with asyncio.timeout(run.seconds_left if has_deadline else None):
                await self._unless_interrupted(step.name)
            step.finished_at = obj.now()
            log.debug("step finished", step=step.name)
        except Recreated:
            for each in status.current_steps:
                each.finished_at = None
        except TimeoutError:
            await self._begin_undo(f"step {step.name} did not finish within {run.timeout.total_seconds():g} s")
        except Undo as cause:
            await self._begin_undo(str(cause))
        await self._persist(lambda _: self._report_progress())

    async def _report_progress(self) -> None:
        run, status = self._run, self._run.record.status
        title = obj.title(run.snapshot.original)
        if step := next((each for each in status.current_steps if not each.finished_at), None):
            await run.record.report(Phase.RUNNING, "Undoing" if status.undo_steps else step.name, step.description)
        elif status.undo_steps:
            await run.record.report(
                Phase.ROLLED_BACK, "RolledBack", f"{title} is restored, because {status.undo_cause}"
            )
        else:
            done = (
                f"is now {obj.title(run.migration.destination)}" if run.migration.is_rename else "has its new selector"
            )
            await run.record.report(Phase.SUCCEEDED, "Migrated", f"{title} {done}")

    async def _begin_undo(self, cause: str) -> None:
        run, status = self._run, self._run.record.status
        run.migration = Migration(run.snapshot, undoing=True)
        status.undo_cause, status.pod_labels = cause, run.migration.change.labels
        status.undo_steps = steps_of(run.migration, status.services)
        await run.record.announce("Undoing", f"Undoing the plan, because {cause}", warning=True)

    async def _persist(self, work: Callable[[Run], Awaitable[None]]) -> None:
        """Run until it works. A refusal undoes the plan where that is possible, and stalls it where it is not."""
        run = self._run
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type((ApiError, Changed)),
            wait=tenacity.wait_random_exponential(multiplier=0.01, max=3),
        )
        refused_since: float | None = None
        async for attempt in retrying:
            with attempt:
                try:
                    await work(run)
                except (ApiError, Changed) as error:
                    log.debug("step failed", cause=str(error))
                    if work is not leave and await is_going(run.cluster, run.namespace):
                        raise Overtaken(f"namespace {run.namespace} is being deleted") from error
                    if _may_pass(error):
                        refused_since = None
                    elif refused_since is None:
                        refused_since = time.monotonic()
                    is_final = refused_since is not None and time.monotonic() - refused_since >= REFUSAL_SECONDS
                    if is_final and self._may_undo and work in steps.BY_NAME.values():
                        raise Undo(f"a write was refused: {error}") from error
                    if attempt.retry_state.attempt_number >= ATTEMPTS_BEFORE_STALLING:
                        await run.stall("Retrying", f"{error}. See: {messages.describe_command(run.record.plan)}")
                    raise

    async def _unless_interrupted(self, name: StepName) -> None:
        run = self._run
        task = asyncio.create_task(self._persist(steps.BY_NAME[name]))
        awaited: list[asyncio.Future[Any]] = [task]
        if name in YIELDING:
            awaited.append(self._successor)
        if name in REVERSIBLE and not run.migration.undoing:
            awaited.append(self._undo_asked)
        try:
            done, _ = await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            await asyncio.wait([task])
        if task in done:
            return task.result()
        if self._successor in done:
            raise Superseded(self._successor.result())
        await run.remember(awaits_request=False)
        raise Undo(ASKED)


async def leave(run: Run) -> None:
    """Let go of a workload that somebody else has deleted or changed."""
    cluster, target = run.cluster, run.snapshot.target
    live = await cluster.reread(target)
    if await is_going(cluster, run.namespace):
        for held in (*filter(None, [live]), *await survey.children(cluster, target)):
            if names.FINALIZER in obj.finalizers(held):
                async with missing_is_fine():
                    others = [each for each in obj.finalizers(held) if each != names.FINALIZER]
                    await cluster.patch(held, {"metadata": {"finalizers": others}})
        return
    await freeze.thaw(run, live)
    if run.migration.is_rename:
        await repoint.repoint(run)
    if live is None or obj.is_deleting(live):
        await bridge.forget_services(run)
