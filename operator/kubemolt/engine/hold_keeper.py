"""Looks after the held Services of each namespace that has any."""

import asyncio
from contextlib import suppress

import structlog

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import PLANS, PODS, SERVICES
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following
from kubemolt.detect import holds
from kubemolt.engine import holding
from kubemolt.engine.context import Context, cancel, together

BATCH_SECONDS = 0.05
RETRY_SECONDS = 1

log = structlog.get_logger()


class HoldKeeper:
    def __init__(self, context: Context) -> None:
        self._cluster = context.cluster
        self._context = context
        self._timers = context.hold_timers
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._noticed: set[str] = set()

    async def notice(self, service: Json, *, deleted: bool) -> None:
        namespace = obj.namespace(service)
        if deleted:
            # A released Service leaves the watch too, and may be held again by now.
            if await self._cluster.reread(service) is None:
                with suppress(ApiError):  # Its namespace may be going too, and the rights with it.
                    await holding.clear_bridge(self._cluster, namespace, obj.name(service))
            return
        self._noticed.add(namespace)
        if namespace not in self._tasks:
            self._tasks[namespace] = asyncio.create_task(self._keep(namespace))

    async def stop(self) -> None:
        await cancel(self._tasks.values())

    async def _keep(self, namespace: str) -> None:
        structlog.contextvars.bind_contextvars(namespace=namespace)
        while namespace in self._noticed:
            self._noticed.discard(namespace)
            try:
                await self._context.grants.ensure(namespace)
                await self._context.leadership.whenever(lambda: self._until_none_is_held(namespace))
            except Exception as error:
                log.warning(
                    "could not look after the held Services", cause=str(error), exc_info=not isinstance(error, ApiError)
                )
                # Without rights there, the next event is soon enough.
                if await self._may_act(namespace):
                    self._noticed.add(namespace)
                    await asyncio.sleep(RETRY_SECONDS)
        del self._tasks[namespace]

    async def _may_act(self, namespace: str) -> bool:
        with suppress(ApiError):
            return await self._context.acts_in(namespace)
        return True

    async def _until_none_is_held(self, namespace: str) -> None:
        services = View(self._cluster, SERVICES, namespace, labels=names.HELD)
        pods, plans = View(self._cluster, PODS, namespace), View(self._cluster, PLANS, namespace)
        async with following(services, pods, plans) as changed:
            while held := [(each, hold) for each in services.items if (hold := holding.current_hold(each))]:
                changed.clear()
                timer = self._timers.of(namespace)
                # The views only say where to look. Settling reads afresh before it writes.
                due = [
                    service
                    for service, hold in held
                    if holds.misplaced(hold, pods.items)
                    or not holding.is_settled(service, holding.decide(service, hold, pods.items, plans.items, timer))
                ]
                await together(map(self._settle, due))
                ends = filter(None, (holds.expiry(hold, plans.items, timer) for _, hold in held))
                waits = [seconds for end in ends if (seconds := (end - obj.now()).total_seconds()) > -RETRY_SECONDS]
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), RETRY_SECONDS if due else min(waits, default=None))
                await asyncio.sleep(BATCH_SECONDS)

    async def _settle(self, service: Json) -> None:
        try:
            await holding.settle(self._context, obj.namespace(service), obj.name(service))
        except ApiError as error:
            if not (error.is_conflict or error.is_missing):
                raise
