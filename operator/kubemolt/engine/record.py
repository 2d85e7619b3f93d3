"""Writes a plan's status and Events."""

import structlog

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.cluster import events
from kubemolt.cluster.client import Cluster, missing_is_fine
from kubemolt.planning.conditions import conditions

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

    async def announce(self, reason: str, message: str, *, warning: bool) -> None:
        (log.warning if warning else log.info)(message, reason=reason, plan=self.name)
        await events.post(self._cluster, self.plan, reason, message, warning=warning)

    async def protect(self) -> None:
        """The finalizer keeps a deleted plan, and so its snapshot. This fails if the plan changed since it was read."""
        if names.FINALIZER not in (current := obj.finalizers(self.plan)):
            changes = {"metadata": {"finalizers": [*current, names.FINALIZER]}}
            self.plan = await self._cluster.patch(self.plan, changes, unchanged=True)

    async def unprotect(self) -> None:
        if names.FINALIZER in (current := obj.finalizers(self.plan)):
            changes = {"metadata": {"finalizers": [each for each in current if each != names.FINALIZER]}}
            async with missing_is_fine():
                self.plan = await self._cluster.patch(self.plan, changes, unchanged=True)


_WELL = (Phase.RUNNING, Phase.SUCCEEDED, Phase.SUPERSEDED)
