"""Chooses the replica that does the background work. Every replica serves admission and runs plans."""

import asyncio
from collections.abc import Callable, Coroutine

import structlog

from kubemolt.api import names
from kubemolt.cluster import lease
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError

RETRY_SECONDS = 1

log = structlog.get_logger()


class Leadership:
    def __init__(self, cluster: Cluster, home: str, identity: str) -> None:
        self._cluster = cluster
        self._place = {"metadata": {"namespace": home}}
        self._identity = identity
        self._won = asyncio.Event()
        self._term: asyncio.Future[None] = asyncio.Future()

    @property
    def is_held(self) -> bool:
        return self._won.is_set()

    def assume(self) -> None:
        """For a process that competes with no replica."""
        self._won.set()

    async def campaign(self, on_winning: Callable[[], None]) -> None:
        while True:
            try:
                async with lease.holding(self._cluster, self._place, names.NAME, self._identity):
                    log.info("leading")
                    on_winning()
                    self._won.set()
                    try:
                        await asyncio.Future()
                    finally:
                        self._won.clear()
                        self._term.set_result(None)
                        self._term = asyncio.Future()
            except (ApiError, lease.LeaseLost) as error:
                log.warning("not leading", cause=repr(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def wait_or(self, news: asyncio.Event) -> None:
        waits = [asyncio.create_task(each.wait()) for each in (self._won, news)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()

    async def whenever(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Run the work while this replica leads, from its start each time, until it returns."""
        while True:
            await self._won.wait()
            task = asyncio.create_task(work())
            try:
                await asyncio.wait([task, self._term], return_when=asyncio.FIRST_COMPLETED)
            finally:
                task.cancel()
                await asyncio.wait([task])
            if not task.cancelled():
                return task.result()
