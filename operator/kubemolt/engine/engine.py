"""The engine's long-lived parts, started and stopped together."""

import asyncio

from kubemolt.cluster.client import Cluster
from kubemolt.engine.context import Context, Settings
from kubemolt.engine.hold_keeper import HoldKeeper
from kubemolt.engine.orphan_finder import OrphanFinder
from kubemolt.engine.pruner import Pruner
from kubemolt.engine.supervisor import Supervisor


class Engine:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        context = Context(cluster, settings)
        self.supervisor = Supervisor(context)
        self.keeper = HoldKeeper(context)
        self.pruner = Pruner(context)
        self.finder = OrphanFinder(context, self.supervisor)
        self._pruning = asyncio.create_task(self.pruner.run())

    async def stop(self) -> None:
        self._pruning.cancel()
        await asyncio.gather(self.supervisor.stop(), self.keeper.stop(), self.finder.stop())
