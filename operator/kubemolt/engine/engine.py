"""The engine's long-lived parts, started and stopped together."""

import asyncio

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.engine.context import Context, Settings, cancel
from kubemolt.engine.crd_guard import CrdGuard
from kubemolt.engine.departures import Departures
from kubemolt.engine.drift_finder import DriftSearch
from kubemolt.engine.hold_keeper import HoldKeeper
from kubemolt.engine.orphan_finder import OrphanSearch
from kubemolt.engine.patrol import Patrol
from kubemolt.engine.pruner import Pruner
from kubemolt.engine.supervisor import Supervisor


class Engine:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.context = context = Context(cluster, settings)
        self.supervisor = Supervisor(context)
        self.keeper = HoldKeeper(context)
        self.pruner = Pruner(context)
        self.orphans = Patrol(self.supervisor, OrphanSearch)
        self.drifts = Patrol(self.supervisor, DriftSearch)
        self._departures = Departures(self.supervisor)
        self._guard = CrdGuard(cluster, self.drifts.covers)
        self._updates_seen: dict[str, str | None] = {}
        self._tasks = [
            asyncio.create_task(context.leadership.whenever(each.run)) for each in (self.pruner, self._guard)
        ]
        self._campaign = asyncio.create_task(context.leadership.campaign(context.hold_timers.restart_all))

    def notice_namespace(self, namespace: Json, *, deleted: bool) -> None:
        for patrol in (self.orphans, self.drifts):
            patrol.notice_namespace(namespace, deleted=deleted)
        self._guard.news.set()
        self._departures.consider(obj.name(namespace))

    def notice_binding(self, binding: Json, *, deleted: bool, listed: bool) -> None:
        """A listing follows a gap in the watches, which reports no label that was removed meanwhile."""
        namespace, seen = obj.namespace(binding), obj.annotations(binding).get(names.UPDATE_SEEN)
        if self._updates_seen.pop(namespace, None) != seen:
            self.context.hold_timers.restart(namespace)
        if deleted:
            self.context.grants.forget(namespace)
        else:
            self._updates_seen[namespace] = seen
        if deleted or listed or obj.is_deleting(binding) or not self.drifts.covers(namespace):
            self._departures.consider(namespace)

    async def stop(self) -> None:
        """Every lease is given up, so another replica goes on at once."""
        parts = (self.supervisor, self.keeper, self.orphans, self.drifts, self._departures)
        await asyncio.gather(cancel(self._tasks), *(each.stop() for each in parts))
        await cancel([self._campaign])
