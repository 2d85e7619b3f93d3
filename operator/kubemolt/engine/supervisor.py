"""Keeps one task on each unfinished plan."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import structlog

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, Status, StepName
from kubemolt.api.resources import PLANS
from kubemolt.cluster import lease
from kubemolt.cluster.errors import ApiError
from kubemolt.engine import strategies
from kubemolt.engine.approval import blocking
from kubemolt.engine.context import Context, cancel, is_going
from kubemolt.engine.record import Record
from kubemolt.engine.run import Execution
from kubemolt.engine.runner import Interruptions, Runner
from kubemolt.engine.turns import take_turn

RETRY_SECONDS = 1
RECHECK_BLOCKED_SECONDS = 60
# The replica that has the client on the line gets a head start.
HEAD_START_SECONDS = 1
# By now the request that a plan was created for is over.
ABANDONED_SECONDS = 35

log = structlog.get_logger()


@dataclass
class _Job:
    answered: asyncio.Future[bool] | None = None
    interruptions: Interruptions = field(default_factory=Interruptions)
    news: asyncio.Event = field(default_factory=asyncio.Event)
    running: Record | None = None
    seen: tuple[object, ...] = ()
    task: asyncio.Task[None] | None = None


def _age(moment: datetime) -> float:
    return (obj.now() - moment).total_seconds()


def _lease_name(stored: Json) -> str:
    return f"{names.NAME}-{obj.digest(obj.title(plan.target_of(stored)))}"


def _is_set_to_retire(record: Record) -> bool:
    """Restoring never waits for a place."""
    spec = record.plan["spec"]
    return plan.retires(record.plan) and spec["approved"] and not (spec["undo"] or record.status.undo_steps)


def _is_anybodys(record: Record) -> bool:
    """The leader previews plans and retires orphans. Any replica runs a migration, under that workload's lease."""
    return record.status.phase == Phase.RUNNING and not plan.retires(record.plan)


class Supervisor:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.cluster = context.cluster
        self._retiring = asyncio.Semaphore(context.settings.max_retiring)
        self._jobs: dict[str, _Job] = {}

    def notice(self, stored: Json, *, deleted: bool = False) -> None:
        """Take in a change to a plan."""
        job = self._jobs.get(obj.uid(stored))
        if deleted:
            if job and job.task:
                job.task.cancel()
            return
        phase = obj.dig(stored, "status", "phase")
        if job is None:
            if plan.is_over(stored):
                return
            job = self._start(stored)
        if (successor := obj.annotations(stored).get(names.SUPERSEDED_BY)) and not job.interruptions.successor.done():
            job.interruptions.successor.set_result(successor)
        if stored["spec"].get("undo") and phase == Phase.RUNNING and not job.interruptions.undo_asked.done():
            job.interruptions.undo_asked.set_result(None)
        # A job's own status writes are no news to it.
        seen = (stored["metadata"]["generation"], phase in plan.WAITING or phase, obj.is_deleting(stored))
        if seen != job.seen:
            job.seen = seen
            job.news.set()

    async def take_up(self, namespace: str) -> None:
        """Resume what the command line left in a namespace that has opted in."""
        for stored in await self.cluster.find(PLANS, namespace, names.ATTENDED):
            self.notice(stored)
            self.wake(stored)

    def claim(self, stored: Json) -> asyncio.Future[bool]:
        """Run this plan here as soon as it is running. The caller says in the future whether it admitted the update."""
        job = self._jobs.get(obj.uid(stored)) or self._start(stored)
        job.answered = asyncio.Future()
        return job.answered

    def wake(self, stored: Json) -> None:
        if job := self._jobs.get(obj.uid(stored)):
            job.news.set()

    @property
    def running(self) -> list[Status]:
        """Of the plans that this process runs."""
        return [job.running.status for job in self._jobs.values() if job.running]

    @property
    def is_swapping(self) -> bool:
        """Whether this process is at a point where a handover would keep a workload frozen or a client waiting."""
        return any(status.has_yet_to(StepName.REPLACE, StepName.AWAIT_UPDATE) for status in self.running)

    async def stop(self) -> None:
        await cancel(job.task for job in self._jobs.values() if job.task)

    def _start(self, stored: Json) -> _Job:
        job = self._jobs[obj.uid(stored)] = _Job()
        job.task = asyncio.create_task(self._attend(stored, job))
        job.task.add_done_callback(lambda _: self._jobs.get(obj.uid(stored)) is job and self._jobs.pop(obj.uid(stored)))
        return job

    async def _attend(self, stored: Json, job: _Job) -> None:
        target = obj.title(plan.target_of(stored))
        structlog.contextvars.bind_contextvars(namespace=obj.namespace(stored), plan=obj.name(stored), target=target)
        while True:
            job.news.clear()
            try:
                live = await self.cluster.refresh(stored)
                if live is None:
                    return
                record = Record(self.cluster, live)
                # A plan of the command line's is left to it, until its namespace opts in.
                is_left = names.ATTENDED in obj.labels(live) and not await self.context.acts_in(obj.namespace(live))
                if is_left or (record.status.phase in plan.FINISHED and not plan.wants_undoing(live)):
                    if not is_left:
                        await self._clear_up(record)
                    # Nothing is awaited between this check and the job's end, so no news is missed.
                    if not job.news.is_set():
                        del self._jobs[obj.uid(stored)]
                        return
                    continue
                await self.context.grants.ensure(obj.namespace(live))
                if not (self.context.leadership.is_held or _is_anybodys(record)):
                    await self.context.leadership.wait_or(job.news)
                    continue
                pause = await (self._retire if _is_set_to_retire(record) else self._advance)(record, job)
            except Exception as error:
                expected = isinstance(error, ApiError | lease.LeaseLost)
                if not (isinstance(error, ApiError) and error.is_conflict):
                    log.warning("the plan was interrupted, and goes on", cause=repr(error), exc_info=not expected)
                pause = RETRY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(job.news.wait(), pause)

    async def _clear_up(self, record: Record) -> None:
        stored, grants = record.plan, self.context.grants
        if record.status.started_at and await grants.exist(obj.namespace(stored)):
            for name in (_lease_name(stored), *strategies.of(stored).leases):
                await lease.discard(self.cluster, stored, name)
            await grants.unpin(stored)
        await record.unprotect()

    async def _retire(self, record: Record, job: _Job) -> float | None:
        """One of the few places is held from the last check until the plan has ended or turned back."""
        async with self._retiring:
            if (live := await self.cluster.refresh(record.plan)) is None or live != record.plan:
                return 0
            was_running = record.status.phase == Phase.RUNNING
            pause = await self._advance(record, job)
            has_started = record.status.phase == Phase.RUNNING and not was_running
            return await self._advance(record, job) if has_started else pause

    async def _advance(self, record: Record, job: _Job) -> float | None:
        """Do what the plan needs now. Returns how long to leave it alone unless it changes."""
        status, strategy = record.status, strategies.of(record.plan)
        is_ours = plan.origin_of(record.plan) == names.ADMISSION
        if status.phase == Phase.RUNNING:
            age = _age(status.started_at or obj.now())
            if job.answered is None and status.has_yet_to(StepName.AWAIT_UPDATE) and 0 <= age < HEAD_START_SECONDS:
                return HEAD_START_SECONDS - age
            await self._run(record, job)
            return 0
        if status.phase == Phase.SUCCEEDED:
            await strategy.begin_undoing(self.context, record)
            return 0
        if is_ours and status.phase is None:
            if _age(datetime.fromisoformat(record.plan["metadata"]["creationTimestamp"])) < ABANDONED_SECONDS:
                return ABANDONED_SECONDS
            await record.report(
                Phase.FAILED, "Interrupted", "kubemolt stopped before it changed anything", unchanged=True
            )
            return 0
        if obj.is_deleting(record.plan):
            await record.unprotect()
            return None
        if job.answered is not None and not job.answered.done():
            return RETRY_SECONDS
        approved = plan.spec_of(record.plan).approved
        if approved or not is_ours or status.observed_generation != record.plan["metadata"]["generation"]:
            async with blocking(record):
                await strategy.review(self.context, record)
        if status.phase == Phase.BLOCKED and (approved or not is_ours):
            created = datetime.fromisoformat(record.plan["metadata"]["creationTimestamp"])
            return min(max(RETRY_SECONDS, _age(created) / 4), RECHECK_BLOCKED_SECONDS)
        return None if status.phase in plan.WAITING else 0

    async def _run(self, record: Record, job: _Job) -> None:
        if strategies.of(record.plan).takes_over and not await take_turn(self.cluster, record):
            await record.supersede(f"Another plan replaced {obj.title(plan.target_of(record.plan))} first")
            return
        try:
            await self.context.grants.pin(record.plan)
            async with lease.holding(
                self.cluster, record.plan, _lease_name(record.plan), self.context.holder(record.plan)
            ):
                live = await self.cluster.refresh(record.plan)
                if live and plan.status_of(live).phase == Phase.RUNNING:
                    job.running = Record(self.cluster, live)
                    await self._runner(job.running, job).finish()
        except ApiError:
            if not await self._gives_up(record, job):
                raise
        finally:
            job.running = None

    async def _gives_up(self, record: Record, job: _Job) -> bool:
        """End a plan that its namespace has shut out."""
        namespace = obj.namespace(record.plan)
        has_rights = await self.context.grants.exist(namespace)
        # A namespace that is being deleted takes no new Lease.
        if await is_going(self.cluster, namespace):
            if has_rights:
                await self._runner(record, job).leave()
                await self.context.grants.unpin(record.plan)
            await record.unprotect()
        elif has_rights or await self.context.mode_of(namespace) or record.status.steps[0].finished_at:
            return False
        else:
            await record.supersede(f"Namespace {namespace} opted out before the plan began", "NotOptedIn")
        return True

    def _runner(self, record: Record, job: _Job) -> Runner:
        return strategies.of(record.plan).runner(Execution(self.context, record, job.answered), job.interruptions)
