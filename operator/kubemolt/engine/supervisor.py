"""Keeps one task on each unfinished plan, and one running plan on each workload."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import structlog

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, StepName
from kubemolt.api.resources import PLANS
from kubemolt.api.snapshot import Snapshot
from kubemolt.cluster import lease
from kubemolt.cluster.client import Cluster, missing_is_fine
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, until
from kubemolt.engine.context import Settings, is_going
from kubemolt.engine.record import Record
from kubemolt.engine.reversal import begin_reversal
from kubemolt.engine.review import review
from kubemolt.engine.run import Run
from kubemolt.engine.runner import Runner, leave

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
    successor: asyncio.Future[str] = field(default_factory=asyncio.Future)
    undo_asked: asyncio.Future[None] = field(default_factory=asyncio.Future)
    news: asyncio.Event = field(default_factory=asyncio.Event)
    seen: tuple[object, ...] = ()
    task: asyncio.Task[None] | None = None


def _age(moment: datetime) -> float:
    return (obj.now() - moment).total_seconds()


def _lease_name(stored: Json) -> str:
    return f"{names.NAME}-{obj.digest(obj.title(plan.target_of(stored)))}"


def _wants_undoing(stored: Json) -> bool:
    """Whether a plan that has succeeded has a request to undo it that has not been answered."""
    conditions = obj.dig(stored, "status", "conditions", default=[])
    is_new = obj.dig(stored, "status", "observedGeneration") != stored["metadata"]["generation"]
    is_open = is_new or not any(each["reason"] == "UndoRefused" for each in conditions)
    has_succeeded = obj.dig(stored, "status", "phase") == Phase.SUCCEEDED and not obj.is_deleting(stored)
    return has_succeeded and bool(stored["spec"].get("undo")) and is_open


class Supervisor:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster = cluster
        self.settings = settings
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
            if phase in plan.FINISHED and names.FINALIZER not in obj.finalizers(stored) and not _wants_undoing(stored):
                return
            job = self._start(stored)
        if (successor := obj.annotations(stored).get(names.SUPERSEDED_BY)) and not job.successor.done():
            job.successor.set_result(successor)
        if stored["spec"].get("undo") and phase == Phase.RUNNING and not job.undo_asked.done():
            job.undo_asked.set_result(None)
        # A job's own status writes are no news to it.
        seen = (stored["metadata"]["generation"], phase in plan.WAITING or phase, obj.is_deleting(stored))
        if seen != job.seen:
            job.seen = seen
            job.news.set()

    def claim(self, stored: Json) -> asyncio.Future[bool]:
        """Run this plan here as soon as it is running. The caller says in the future whether it admitted the update."""
        job = self._jobs.get(obj.uid(stored)) or self._start(stored)
        job.answered = asyncio.Future()
        return job.answered

    def wake(self, stored: Json) -> None:
        if job := self._jobs.get(obj.uid(stored)):
            job.news.set()

    async def stop(self) -> None:
        tasks = [job.task for job in self._jobs.values() if job.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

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
                live = await self.cluster.reread(stored)
                if live is None or obj.uid(live) != obj.uid(stored):
                    return
                record = Record(self.cluster, live)
                if record.status.phase in plan.FINISHED and not _wants_undoing(live):
                    await lease.discard(self.cluster, live, _lease_name(live))
                    await record.unprotect()
                    # Nothing is awaited between this check and the job's end, so no news is missed.
                    if not job.news.is_set():
                        del self._jobs[obj.uid(stored)]
                        return
                    continue
                pause = await self._advance(record, job)
            except Exception as error:
                expected = isinstance(error, ApiError | lease.LeaseLost)
                if not (isinstance(error, ApiError) and error.is_conflict):
                    log.warning("the plan was interrupted, and goes on", cause=repr(error), exc_info=not expected)
                pause = RETRY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(job.news.wait(), pause)

    async def _advance(self, record: Record, job: _Job) -> float | None:
        """Do what the plan needs now. Returns how long to leave it alone unless it changes."""
        status = record.status
        is_ours = obj.labels(record.plan).get(names.ORIGIN) == names.ADMISSION
        if status.phase == Phase.RUNNING:
            age = _age(status.started_at or obj.now())
            if job.answered is None and status.has_yet_to(StepName.AWAIT_UPDATE) and 0 <= age < HEAD_START_SECONDS:
                return HEAD_START_SECONDS - age
            await self._run(record, job)
            return 0
        if status.phase == Phase.SUCCEEDED:
            await begin_reversal(self.cluster, record)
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
            await review(self.cluster, record)
        if status.phase == Phase.BLOCKED and (approved or not is_ours):
            created = datetime.fromisoformat(record.plan["metadata"]["creationTimestamp"])
            return min(max(RETRY_SECONDS, _age(created) / 4), RECHECK_BLOCKED_SECONDS)
        return None if status.phase in plan.WAITING else 0

    async def _run(self, record: Record, job: _Job) -> None:
        namespace, target = obj.namespace(record.plan), plan.target_of(record.plan)
        if not await self._take_turn(record):
            message = f"Another plan replaced {obj.title(target)} first"
            await record.report(Phase.SUPERSEDED, "TargetChanged", message, unchanged=True)
            return
        holder = f"{self.settings.identity}/{obj.uid(record.plan)}"
        try:
            async with lease.holding(self.cluster, record.plan, _lease_name(record.plan), holder):
                live = await self.cluster.reread(record.plan)
                if live and obj.uid(live) == obj.uid(record.plan) and plan.status_of(live).phase == Phase.RUNNING:
                    run = Run(self.cluster, self.settings, Record(self.cluster, live), job.answered)
                    await Runner(run, job.successor, job.undo_asked).finish()
        except ApiError:
            # A namespace that is being deleted takes no new Lease.
            if not await is_going(self.cluster, namespace):
                raise
            await leave(Run(self.cluster, self.settings, record, None))
            await record.unprotect()

    async def _take_turn(self, record: Record) -> bool:
        """Ask older plans for the same workload to stop once that is safe, and wait until they have.

        False if one of them replaced the workload that this plan was made for. That plan is left to finish.
        """
        target = plan.target_of(record.plan)

        def turn(stored: Json) -> tuple[datetime, str]:
            return plan.status_of(stored).started_at or obj.now(), obj.name(stored)

        def ahead(plans: list[Json]) -> list[Json]:
            running = (each for each in plans if obj.dig(each, "status", "phase") == Phase.RUNNING)
            return [each for each in running if plan.is_for(each, target) and turn(each) < turn(record.plan)]

        if not ahead(await self.cluster.find(PLANS, obj.namespace(record.plan))):
            return True
        view = View(self.cluster, PLANS, obj.namespace(record.plan))
        await until(
            lambda: not any(plan.status_of(each).has_yet_to(*plan.SWAPPING) for each in ahead(view.items)), view
        )
        live, snapshot = await self.cluster.reread(target), Snapshot.decode(record.status.snapshot or "")
        if not record.status.steps[0].finished_at and (live is None or obj.uid(live) != obj.uid(snapshot.target)):
            return False
        for each in ahead(view.items):
            async with missing_is_fine():
                await self.cluster.patch(each, {"metadata": {"annotations": {names.SUPERSEDED_BY: record.name}}})
        await until(lambda: not ahead(view.items), view)
        return True
