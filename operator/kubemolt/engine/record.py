"""Writes a plan's status and Events."""

import structlog

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, Step
from kubemolt.cluster import events
from kubemolt.cluster.client import Cluster
from kubemolt.planning.conditions import conditions
from kubemolt.planning.messages import UNDO_ASKED

log = structlog.get_logger()


class Record:
    def __init__(self, cluster: Cluster, stored: Json) -> None:
        self._cluster = cluster
        self.plan = stored
        self.status = plan.status_of(stored)
        self._written = self.status.to_json()

    @property
    def name(self) -> str:
        return obj.name(self.plan)

    @property
    def message(self) -> str:
        return self.status.conditions[0].message if self.status.conditions else ""

    async def save(self, *, unchanged: bool = False) -> None:
        """Send only what changed, so that the snapshot travels once."""
        wanted = self.status.to_json()
        changes = obj.replacing(self._written, wanted)
        if changes.get("podLabels"):
            changes["podLabels"] = obj.replacing(self._written.get("podLabels", {}), wanted["podLabels"])
        if changes:
            self.plan = await self._cluster.patch(
                self.plan, {"status": changes}, subresource="status", unchanged=unchanged
            )
            self._written = wanted

    async def report(
        self,
        phase: Phase,
        reason: str,
        message: str,
        *,
        stalled: bool = False,
        unchanged: bool = False,
        quiet: bool = False,
    ) -> None:
        status, generation = self.status, self.plan["metadata"]["generation"]
        is_news = self._written.get("phase") != phase or (
            (stalled or phase in plan.WAITING) and message != self.message
        )
        status.phase, status.observed_generation = phase, generation
        status.conditions = conditions(status.conditions, phase, reason, message, generation, stalled=stalled)
        status.finished_at = (status.finished_at or obj.now()) if phase in plan.FINISHED else None
        await self.save(unchanged=unchanged)
        if is_news and not quiet:
            await self.announce(phase if not stalled else "Stalled", message, warning=stalled or phase not in _WELL)

    async def start(self, reason: str, message: str) -> None:
        """This fails if the plan changed since it was read."""
        await self.protect()
        self.status.started_at = obj.now()
        await self.report(Phase.RUNNING, reason, message, unchanged=True)

    async def supersede(self, message: str, reason: str = "TargetChanged") -> None:
        """End a plan that has not started. This fails if the plan changed since it was read."""
        await self.report(Phase.SUPERSEDED, reason, message, unchanged=True)

    async def start_undoing(self, steps: list[Step]) -> None:
        self.status.undo_cause, self.status.undo_steps = UNDO_ASKED, steps
        await self.start("Undoing", f"Undoing the plan, because {UNDO_ASKED}")

    async def refuse_undoing(self, cause: str) -> None:
        message = f"The plan is not undone: {cause}"
        await self.report(Phase.SUCCEEDED, "UndoRefused", message, unchanged=True)
        await self.announce("UndoRefused", message, warning=True)

    async def announce(self, reason: str, message: str, *, warning: bool) -> None:
        (log.warning if warning else log.info)(message, reason=reason, plan=self.name)
        await events.post(self._cluster, self.plan, reason, message, warning=warning)

    async def protect(self) -> None:
        """The finalizer keeps a deleted plan, and so its snapshot. This fails if the plan changed since it was read."""
        if names.FINALIZER not in (current := obj.finalizers(self.plan)):
            changes = {"metadata": {"finalizers": [*current, names.FINALIZER]}}
            self.plan = await self._cluster.patch(self.plan, changes, unchanged=True)

    async def unprotect(self) -> None:
        self.plan = await self._cluster.remove_finalizer(self.plan, unchanged=True)


class Draft(Record):
    """The status that a plan would get, kept in memory."""

    async def save(self, *, unchanged: bool = False) -> None:
        self.plan = self.plan | {"status": self.status.to_json()}

    async def announce(self, reason: str, message: str, *, warning: bool) -> None:
        pass


_WELL = (Phase.RUNNING, Phase.SUCCEEDED, Phase.SUPERSEDED)
