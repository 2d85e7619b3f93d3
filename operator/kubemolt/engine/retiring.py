"""Runs a plan that retires an orphan. Each destructive write follows a fresh look at the namespace."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Step, StepName
from kubemolt.api.resources import ROLLOUTS
from kubemolt.api.snapshot import Remains
from kubemolt.cluster import lease
from kubemolt.detect import doubts, orphans
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.orphans import NotAnOrphan, Orphan
from kubemolt.engine import approval
from kubemolt.engine.context import together
from kubemolt.engine.run import Changed, Execution, Overtaken, Undo
from kubemolt.engine.runner import Interruptions, Runner
from kubemolt.planning import messages, retirement

# Scaling down bypasses the budgets, so two plans must not count on the same spare pods.
BUDGET_LEASE = f"{names.NAME}-budgets"
EVICTED_AT_ONCE = 10


class RetirementRunner(Runner):
    def __init__(self, execution: Execution, interruptions: Interruptions) -> None:
        super().__init__(execution, interruptions)
        self._cluster = execution.cluster
        self._remains = Remains.decode(execution.record.status.snapshot or "")
        self._target = plan.target_of(execution.record.plan)

    async def _perform(self, name: StepName) -> None:
        await {
            StepName.SCALE_DOWN: self._scale_down,
            StepName.DELETE: self._delete,
            StepName.EVICT: self._evict,
            StepName.RESTORE: self._restore,
        }[name]()

    def _may_undo(self) -> bool:
        return not self._record.status.undo_steps

    def _is_reversible(self, name: StepName) -> bool:
        return True

    def _turn_back(self, cause: str) -> list[Step]:
        return retirement.undo_steps()

    def _outcome(self) -> tuple[str, str]:
        title = obj.title(self._target)
        return "Retired", f"{title} is retired" if self._remains.replica_set else f"The pods of {title} are retired"

    async def _inventory(self) -> Inventory:
        return await self._execution.context.inventories.read(self._execution.namespace)

    async def _confirmed(self, inventory: Inventory) -> Orphan:
        mode = await self._execution.context.mode_of(self._execution.namespace)
        if mode is None or (mode != names.AUTO and approval.is_own(self._record)):
            raise Undo(f"the namespace's label {names.MODE} changed")
        try:
            orphan = orphans.examine(inventory, obj.name(self._target), is_retiring=True)
        except NotAnOrphan as excuse:
            raise Undo(str(excuse)) from None
        if unseen := [each for each in doubts.about(orphan, inventory) if each not in self._record.status.notes]:
            raise Undo("; ".join(unseen))
        return orphan

    def _replica_set(self, inventory: Inventory) -> Json | None:
        """It is left to any controller that has adopted it."""
        recorded = self._remains.replica_set or {}
        live = inventory.named(recorded["kind"], obj.name(recorded))
        if live is None or obj.uid(live) != obj.uid(recorded) or obj.is_deleting(live):
            return None
        if obj.controller_uid(live) not in (None, obj.controller_uid(recorded)):
            raise Overtaken(f"{obj.title(live)} was adopted")
        return live

    @asynccontextmanager
    async def _spending_budgets(self) -> AsyncIterator[Callable[[], Awaitable[Inventory]]]:
        """Gives the way to look at the namespace. Once that has a budget, each look is taken under the lease."""
        stored, is_held = self._record.plan, False
        async with AsyncExitStack() as stack:

            async def look() -> Inventory:
                nonlocal is_held
                inventory = await self._inventory()
                if is_held or not inventory.budgets:
                    return inventory
                holder, is_held = self._execution.context.holder(stored), True
                await stack.enter_async_context(lease.holding(self._cluster, stored, BUDGET_LEASE, holder))
                return await self._inventory()

            yield look

    async def _scale_down(self) -> None:
        if not obj.replicas(self._remains.replica_set or {}):
            return
        async with self._spending_budgets() as look:
            while live := self._replica_set(inventory := await look()):
                if not obj.replicas(live):
                    return
                replicas = obj.replicas(live) - _allowance(await self._confirmed(inventory), inventory)
                live = await self._cluster.patch(live, {"spec": {"replicas": replicas}}, unchanged=True)
                await self._execution.wait_on(live, _has_no_surplus)
        raise Overtaken(f"somebody else deleted {obj.title(self._target)}")

    async def _delete(self) -> None:
        inventory = await self._inventory()
        if live := self._replica_set(inventory):
            if obj.replicas(live):
                raise Undo(f"somebody scaled {obj.title(live)} up")
            if (await self._confirmed(inventory)).pods:
                raise Changed(f"{obj.title(live)} still has pods")
            # Whatever else it owns stays, since that may be a claim.
            await self._cluster.delete(live, orphan=True, unchanged=True)
        await self._execution.wait_until_gone(self._remains.replica_set or {})

    async def _evict(self) -> None:
        recorded, name = set(map(obj.uid, self._remains.pods)), obj.name(self._target)
        async with self._spending_budgets() as look:
            while recorded & set(map(obj.uid, (inventory := await look()).loose_pods.get(name, []))):
                orphan = await self._confirmed(inventory)
                pods = sorted((pod for pod in orphan.pods if obj.uid(pod) in recorded), key=obj.is_ready)
                if orphan.replica_set or not pods:
                    raise Overtaken(f"{obj.title(self._target)} exists again, or another one wants its pods")
                count = min(_allowance(replace(orphan, pods=pods), inventory), EVICTED_AT_ONCE)
                await together(map(self._cluster.evict, pods[:count]))

    async def _restore(self) -> None:
        await together(map(self._bring_back, filter(None, [self._remains.replica_set, *self._remains.pods])))

    async def _bring_back(self, recorded: Json) -> None:
        # What somebody asked to have back must not be found again.
        is_asked = self._record.status.undo_cause == messages.UNDO_ASKED
        kept = {"metadata": {"annotations": {names.IGNORE: "true"}}} if is_asked else {}
        live = await self._cluster.reread(recorded)
        if live is None:
            owners = obj.owners(recorded)
            owner = await self._cluster.get(ROLLOUTS, obj.namespace(recorded), owners[0]["name"]) if owners else None
            await self._cluster.create(obj.patched(retirement.restored(recorded, owner), kept))
        elif obj.is_deleting(live):
            raise Changed(f"{obj.title(live)} is still being deleted")
        elif obj.uid(live) == obj.uid(recorded):
            scaling = {"spec": {"replicas": obj.replicas(recorded)}}
            if changes := kept | (scaling if obj.replicas(live) < obj.replicas(recorded) else {}):
                await self._cluster.patch(live, changes, unchanged=True)


def _allowance(orphan: Orphan, inventory: Inventory) -> int:
    if count := retirement.may_stop(orphan, inventory):
        return count
    budgets = ", ".join(map(obj.title, doubts.covering(orphan, inventory)))
    raise Changed(f"{budgets} allows no pod of ReplicaSet {orphan.name} to stop")


def _has_no_surplus(replica_set: Json) -> bool:
    running = obj.dig(replica_set, "status", "replicas", default=0)
    return bool(obj.is_observed(replica_set) and running <= obj.replicas(replica_set))
