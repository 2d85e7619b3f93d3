"""The engine's long-lived parts, started and stopped together."""

import asyncio

from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.engine.context import Context, Settings
from kubemolt.engine.crd_guard import CrdGuard
from kubemolt.engine.drift_finder import DriftSearch
from kubemolt.engine.hold_keeper import HoldKeeper
from kubemolt.engine.orphan_finder import OrphanSearch
from kubemolt.engine.patrol import Patrol
from kubemolt.engine.pruner import Pruner
from kubemolt.engine.supervisor import Supervisor


class Engine:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        context = Context(cluster, settings)
        self.supervisor = Supervisor(context)
        self.keeper = HoldKeeper(context)
        self.pruner = Pruner(context)
        self.orphans = Patrol(self.supervisor, OrphanSearch)
        self.drifts = Patrol(self.supervisor, DriftSearch)
        self._guard = CrdGuard(cluster, self.drifts.covers)
        self._tasks = [asyncio.create_task(each.run()) for each in (self.pruner, self._guard)]

    def notice_namespace(self, namespace: Json, *, deleted: bool) -> None:
        for patrol in (self.orphans, self.drifts):
            patrol.notice_namespace(namespace, deleted=deleted)
        self._guard.news.set()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(each.stop() for each in (self.supervisor, self.keeper, self.orphans, self.drifts)))
