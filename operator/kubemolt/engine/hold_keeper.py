"""Looks after the held Services of each namespace that has any."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import structlog

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.api.resources import PLANS, PODS, SERVICES
from kubemolt.api.selectors import LabelIndex
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following
from kubemolt.detect import holds
from kubemolt.detect.holds import Migrations
from kubemolt.engine import holding
from kubemolt.engine.context import Context, cancel, together

BATCH_SECONDS = 0.05
RETRY_SECONDS = 1

log = structlog.get_logger()


def _due(held: list[tuple[Json, Hold]], pods: list[Json], migrations: Migrations, timer: holds.Timer) -> list[Json]:
    """The views only say where to look. Settling reads afresh before it writes."""
    by_name, due = {obj.name(pod): pod for pod in pods}, []
    index = LabelIndex((name, obj.labels(pod)) for name, pod in by_name.items())
    for service, hold in held:
        near = [by_name[name] for name in set().union(*map(index.selected_by, hold.selectors))]
        if holds.misplaced(hold, near) or not holding.is_settled(
            service, holding.decide(service, hold, near, migrations, timer, obj.now())
        ):
            due.append(service)
    return due


class HoldKeeper:
    def __init__(self, context: Context, is_its: Callable[[Json], bool] = bool) -> None:
        """`is_its` says which Services it may touch: all by default."""
        self._is_its = is_its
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
        if not await services.read():  # The event was a release.
            return
        pods, plans = View(self._cluster, PODS, namespace), View(self._cluster, PLANS, namespace)
        async with following(services, pods, plans) as changed:
            while True:
                changed.clear()
                started, timer, migrations = time.monotonic(), self._timers.of(namespace), Migrations(plans.items)
                held = [
                    (each, hold)
                    for each in filter(self._is_its, services.items)
                    if (hold := holding.current_hold(each))
                ]
                if not held:
                    return
                due = _due(held, pods.items, migrations, timer)
                # A namespace with many held Services gets a bounded share of the operator's time.
                rest = max(BATCH_SECONDS, 20 * (time.monotonic() - started))
                await together(self._settle(each) for each in due if not self._is_being_moved(each))
                ends = filter(None, (migrations.expiry(hold, timer) for _, hold in held))
                waits = [seconds for end in ends if (seconds := (end - obj.now()).total_seconds()) > -RETRY_SECONDS]
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), RETRY_SECONDS if due else min(waits, default=None))
                await asyncio.sleep(min(rest, RETRY_SECONDS))

    def _is_being_moved(self, service: Json) -> bool:
        """To write beside a plan's own writes would only make both start again."""
        return (obj.namespace(service), obj.name(service)) in self._context.moving_services

    async def _settle(self, service: Json) -> None:
        try:
            await holding.settle(self._context, obj.namespace(service), obj.name(service))
        except ApiError as error:
            if not (error.is_conflict or error.is_missing):
                raise
