"""The state that a running plan's steps share, and the ways in which a step can end it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Snapshot
from kubemolt.cluster.view import View, until
from kubemolt.engine.context import Context
from kubemolt.engine.record import Record
from kubemolt.planning.families import migration_of

RESUME_GRACE = timedelta(seconds=30)


class Changed(Exception):
    """Something that the step relied on changed, so it starts again from live state."""


class Recreated(Exception):
    """Somebody created the workload again while its name was free, so the plan starts again."""


class Overtaken(Exception):
    """The plan has nothing left to act on."""


class Undo(Exception):
    pass


class Execution:
    """One process's go at a running plan, of any strategy."""

    def __init__(self, context: Context, record: Record, answered: asyncio.Future[bool] | None) -> None:
        self.context = context
        self.cluster = context.cluster
        self.record = record
        self.answered = answered
        """Whether this process admitted the update that the plan was made for."""
        # A plan that is resumed late first gets to see whether its work is done.
        started = record.status.started_at or obj.now()
        self._deadline = max(started + self.timeout, obj.now() + min(self.timeout, RESUME_GRACE))

    @property
    def namespace(self) -> str:
        return obj.namespace(self.record.plan)

    @property
    def timeout(self) -> timedelta:
        return timedelta(seconds=plan.spec_of(self.record.plan).timeout_seconds)

    @property
    def seconds_left(self) -> float:
        return (self._deadline - obj.now()).total_seconds()

    async def wait_on(self, watched: Json, condition: Callable[[Json], object]) -> Json:
        """Wait until this very object meets the condition, and return it as it is then."""
        view = View.of(self.cluster, watched)

        def same() -> list[Json]:
            return [item for item in view.items if obj.uid(item) == obj.uid(watched)]

        await until(lambda: not same() or condition(same()[0]), view)
        if not same():
            raise Changed(f"{obj.title(watched)} was deleted")
        return same()[0]

    async def wait_until_gone(self, watched: Json) -> None:
        view = View.of(self.cluster, watched)
        await until(lambda: obj.uid(watched) not in map(obj.uid, view.items), view)

    async def patiently[T](self, work: Callable[[], Awaitable[T]], seconds: float, reason: str, message: str) -> T:
        """The plan is stalled once the wait has taken this long."""
        with suppress(TimeoutError):
            return await asyncio.wait_for(work(), seconds)
        await self.stall(reason, message)
        return await work()

    async def stall(self, reason: str, message: str) -> None:
        await self.record.report(Phase.RUNNING, reason, message, stalled=True)


class Run(Execution):
    def __init__(self, context: Context, record: Record, answered: asyncio.Future[bool] | None) -> None:
        super().__init__(context, record, answered)
        self.migration = migration_of(
            Snapshot.decode(record.status.snapshot or ""), undoing=bool(record.status.undo_steps)
        )

    @property
    def snapshot(self) -> Snapshot:
        return self.migration.snapshot

    def note(self, **changes: Any) -> None:
        """Change the snapshot, as of the next write of the status."""
        snapshot = self.snapshot.model_copy(update=changes)
        if snapshot != self.snapshot:
            self.record.status.snapshot = snapshot.encode()
            self.migration = migration_of(snapshot, undoing=self.migration.undoing)

    async def remember(self, **changes: Any) -> None:
        """Store what the next write would make unrecoverable."""
        self.note(**changes)
        await self.record.save()

    async def target(self) -> Json:
        live = await self.cluster.reread(self.migration.destination)
        if live is None or obj.is_deleting(live):
            raise self.target_gone()
        return live

    def is_own(self, workload: Json) -> bool:
        """Whether this is the workload that a rename began with, or one that it created."""
        is_known = obj.uid(workload) in (obj.uid(self.snapshot.original), *self.snapshot.created)
        is_labelled = obj.labels(workload).get(names.CREATED_BY) == obj.uid(self.record.plan)
        return (is_known or is_labelled) and not obj.is_deleting(workload)

    async def own(self, named: Json) -> Json | None:
        live = await self.cluster.reread(named)
        return live if live and self.is_own(live) else None

    def target_gone(self) -> Overtaken:
        return Overtaken(f"{obj.title(self.snapshot.target)} was deleted or replaced by somebody else")
