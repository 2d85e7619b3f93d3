"""The engine's long-lived parts, started and stopped together."""

import asyncio

from kubemolt.cluster.client import Cluster
from kubemolt.engine.context import Settings
from kubemolt.engine.hold_keeper import HoldKeeper
from kubemolt.engine.pruner import Pruner
from kubemolt.engine.supervisor import Supervisor


class Engine:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.supervisor = Supervisor(cluster, settings)
        self.keeper = HoldKeeper(cluster, settings)
        self.pruner = Pruner(cluster, settings)
        self._pruning = asyncio.create_task(self.pruner.run())

    async def stop(self) -> None:
        self._pruning.cancel()
        await asyncio.gather(self.supervisor.stop(), self.keeper.stop())
