"""Watches the ReplicaSets of each namespace that has opted in, and keeps a Retire plan for every orphan.

A namespace with no suspect costs one watch of metadata, and one list of pods' metadata when a ReplicaSet goes.
"""

import asyncio
import math
import time
from contextlib import suppress

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PODS, REPLICA_SETS
from kubemolt.cluster import events
from kubemolt.cluster.view import View, following
from kubemolt.detect import lineage, orphans
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.orphans import Orphan
from kubemolt.engine.context import mode_of
from kubemolt.engine.patrol import Search
from kubemolt.engine.supervisor import Supervisor
from kubemolt.planning import retirement
from kubemolt.planning.plans import plan_for, plan_name

# An orphan delete is usually followed by a create that adopts everything again.
SETTLE_SECONDS = 5
REST_SECONDS = 0.5
# Services, budgets and autoscalers are not watched.
RECHECK_SECONDS = 60


def _outline(replica_set: Json) -> Json:
    return {"suspect": lineage.is_suspect(replica_set)}


class OrphanSearch(Search):
    sought = "orphans"

    def __init__(self, supervisor: Supervisor, namespace: str) -> None:
        super().__init__(supervisor, namespace)
        self._found_since: dict[str, float] = {}
        self._certain_since: dict[str, float] = {}
        self._waits: list[float] = []
        self._mode = ""

    async def _until_opted_out(self) -> None:
        view = View(self._cluster, REPLICA_SETS, self._namespace, outline=_outline)
        removals, may_have_loose_pods, pause = 0, False, REST_SECONDS
        async with following(view, changed=self._news, turn=self._context.background.turn):
            while True:
                self._news.clear()
                started, self._waits = time.monotonic(), []
                if may_have_loose_pods or removals != view.removals:
                    removals = view.removals
                    may_have_loose_pods = await self._has_loose_pods()
                if may_have_loose_pods or self._found_since or any(each["suspect"] for each in view.items):
                    if (mode := await mode_of(self._cluster, self._namespace)) is None:
                        return
                    await self._look(mode)
                    self._waits.append(pause := min(pause * 2, RECHECK_SECONDS))
                # A busy namespace gets a bounded share of the operator's time.
                rest = (5 if self._waits else 30) * (time.monotonic() - started)
                await asyncio.sleep(max(REST_SECONDS, min(rest, SETTLE_SECONDS)))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), min(self._waits, default=None))
                    pause = REST_SECONDS

    async def _has_loose_pods(self) -> bool:
        async with self._context.background.turn():
            return any(map(lineage.of_loose_pod, await self._cluster.find(PODS, self._namespace, metadata_only=True)))

    async def _look(self, mode: str) -> None:
        inventory, now = await self._context.inventories.read(self._namespace), time.monotonic()
        found = {orphan.name: (orphan, retirement.finding(orphan, inventory)) for orphan in orphans.find(inventory)}
        certain = [orphan for orphan, finding in found.values() if not finding.doubts and mode == names.AUTO]
        self._found_since = {
            each.identity: min(self._found_since.get(each.identity, now), now) for each, _ in found.values()
        }
        self._certain_since = {each.identity: self._certain_since.get(each.identity, now) for each in certain}
        unfinished = [each for each in inventory.plans if plan.phase_of(each) not in plan.FINISHED]
        planned = {obj.name(plan.target_of(each)): each for each in filter(plan.retires, unfinished)}
        for name, stored in planned.items():
            orphan, finding = found.get(name, (None, None))
            if orphan:
                # The lists are not of one moment: a plan can show as finished beside the orphan that it retired.
                self._found_since[orphan.identity] = math.inf
            status = plan.status_of(stored)
            if status.phase in plan.WAITING and (status.orphan != finding or mode != self._mode):
                self._supervisor.wake(stored)
            elif orphan and status.phase == Phase.AWAITING_APPROVAL and not status.notes:
                await self._approve_when_due(orphan, stored)
        self._mode = mode
        settle = min(SETTLE_SECONDS, self._context.settings.orphan_grace.total_seconds() / 2)
        for name, (orphan, finding) in found.items():
            if name not in planned and self._has_stood(self._found_since[orphan.identity], settle):
                await self._propose(orphan, inventory, retirement.description(orphan, finding))

    def _has_stood(self, since: float, seconds: float) -> bool:
        """If not, the next look is timed for when it has."""
        left = since + seconds - time.monotonic()
        self._waits.append(max(left, 0))
        return left <= 0

    async def _approve_when_due(self, orphan: Orphan, stored: Json) -> None:
        since, grace = self._certain_since.get(orphan.identity), self._context.settings.orphan_grace.total_seconds()
        is_ours = plan.origin_of(stored) == names.ORPHANS and not plan.spec_of(stored).approved
        if is_ours and since is not None and self._has_stood(since, grace):
            await self._write(self._cluster.patch(stored, {"spec": {"approved": True}}, unchanged=True))

    async def _propose(self, orphan: Orphan, inventory: Inventory, description: str) -> None:
        target = REPLICA_SETS.type_meta | {"metadata": {"namespace": self._namespace, "name": orphan.name}}
        earlier = sorted(obj.uid(each) for each in inventory.plans if plan.is_for(each, target))
        name = f"retire-{plan_name(target, orphan.identity, earlier)}"
        manifest = plan_for(target, name, names.ORPHANS, {"strategy": "Retire"})
        if await self._write(self._cluster.create(manifest)) and orphan.successor:
            message = f"{description}. See MigrationPlan {name}"
            await events.post(self._cluster, orphan.successor, "OrphanFound", message, warning=True)
