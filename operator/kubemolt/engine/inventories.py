"""Reads a namespace's inventory. Those who ask at once share one read, which starts after all of them asked."""

import asyncio

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.cluster.client import Cluster
from kubemolt.detect.inventory import Inventory
from kubemolt.engine.subsets import destination_rules

_LISTED = {
    "replica_sets": resources.REPLICA_SETS,
    "pods": resources.PODS,
    "services": resources.SERVICES,
    "autoscalers": resources.AUTOSCALERS,
    "budgets": resources.BUDGETS,
    "plans": resources.PLANS,
}


class Inventories:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._next: dict[str, asyncio.Task[Inventory]] = {}
        self._running: dict[str, asyncio.Task[Inventory]] = {}

    async def read(self, namespace: str) -> Inventory:
        if namespace not in self._next:
            self._next[namespace] = asyncio.create_task(self._read_in_turn(namespace))
        return await asyncio.shield(self._next[namespace])

    async def _read_in_turn(self, namespace: str) -> Inventory:
        if earlier := self._running.get(namespace):
            await asyncio.wait([earlier])
        self._running[namespace] = self._next.pop(namespace)
        try:
            listed = (*_LISTED.values(), *(kind.resource for kind in kinds.REPLICATED))
            reads = (self._cluster.find(each, namespace) for each in listed)
            rules, *lists = await asyncio.gather(destination_rules(self._cluster, namespace), *reads)
        finally:
            del self._running[namespace]
        workloads = [each for items in lists[len(_LISTED) :] for each in items]
        return Inventory(
            obj.now(), workloads=workloads, destination_rules=rules, **dict(zip(_LISTED, lists, strict=False))
        )
