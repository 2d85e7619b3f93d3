"""Leaves a namespace that has opted out: its plans finish and its holds end, and then the operator's rights go."""

import asyncio
from contextlib import suppress

import structlog

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, StepName
from kubemolt.api.resources import NAMESPACES, PLANS, SERVICES
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following, until
from kubemolt.engine import holding
from kubemolt.engine.context import Context, cancel, together
from kubemolt.engine.record import Record
from kubemolt.engine.supervisor import Supervisor

RETRY_SECONDS = 1

log = structlog.get_logger()


def is_busy(stored: Json) -> bool:
    return plan.phase_of(stored) == Phase.RUNNING or names.FINALIZER in obj.finalizers(stored)


async def drain(context: Context, namespace: str) -> None:
    """Returns once no plan runs and no Service is held."""
    cluster = context.cluster
    plans, services = View(cluster, PLANS, namespace), View(cluster, SERVICES, namespace, labels=names.HELD)
    async with following(plans, services) as changed:
        while True:
            changed.clear()
            held = [(each, hold) for each in services.items if (hold := holding.current_hold(each))]
            if not held and not any(map(is_busy, plans.items)):
                return
            is_moving = any(plan.status_of(each).has_yet_to(StepName.TIDY) for each in plans.items)
            # Other holds have a timer. These wait for an update, which kubemolt would no longer see.
            endless = [(each, hold) for each, hold in held if (hold.pinned or hold.expects) and not is_moving]
            unstarted = [each for each in plans.items if plan.phase_of(each) in (None, *plan.WAITING)]
            try:
                await together(holding.let_go(cluster, *each) for each in endless)
                await together(Record(cluster, each).unprotect() for each in unstarted)
            except ApiError as error:
                if not (error.is_conflict or error.is_missing):
                    raise
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), RETRY_SECONDS if endless else None)


class Departures:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._context = supervisor.context
        self._cluster = supervisor.cluster
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def consider(self, namespace: str) -> None:
        """Something about the namespace or its binding has changed, so start over."""
        if earlier := self._tasks.get(namespace):
            earlier.cancel()
        task = self._tasks[namespace] = asyncio.create_task(
            self._context.leadership.whenever(lambda: self._attend(namespace))
        )
        task.add_done_callback(lambda _: self._tasks.get(namespace) is task and self._tasks.pop(namespace))

    async def stop(self) -> None:
        await cancel(self._tasks.values())

    async def _attend(self, namespace: str) -> None:
        structlog.contextvars.bind_contextvars(namespace=namespace)
        while True:
            try:
                return await self._depart(namespace)
            except ApiError as error:
                if not (error.is_conflict or error.is_missing):
                    log.warning("could not settle kubemolt's rights in the namespace", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def _depart(self, namespace: str) -> None:
        grants = self._context.grants
        async with self._context.background.turn():
            binding, live = await together([grants.read(namespace), self._cluster.get(NAMESPACES, "", namespace)])
        if binding and obj.is_deleting(binding):
            plans = View(self._cluster, PLANS, namespace)
            await until(lambda: Phase.RUNNING not in map(plan.phase_of, plans.items), plans)
            await grants.revoke(binding)
        elif binding and live and not (obj.mode(live) or obj.is_deleting(live)):
            await drain(self._context, namespace)
            await grants.revoke(binding)
        await self._context.await_rights(namespace)
        if obj.mode(live) and not obj.is_deleting(live or {}):
            async with self._context.background.turn():
                await self._supervisor.take_up(namespace)
