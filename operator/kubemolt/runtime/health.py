"""Serves the probes and the metrics, over plain HTTP."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

import prometheus_client
from aiohttp import web

from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.handlers.watches import WATCHED
from kubemolt.runtime.metrics import Metrics

# Less than the probe's own timeout.
ANSWER_SECONDS = 5


class Health:
    def __init__(self, cluster: Cluster, watch_timeout: timedelta) -> None:
        self.is_ready = False
        self._cluster = cluster
        self._patience = 3 * watch_timeout.total_seconds()
        self._renewed = dict.fromkeys((each.path() for each in WATCHED), time.monotonic())

    def watch_began(self, path: str) -> None:
        """The API server ends each watch after its timeout, so one that works keeps beginning."""
        for each in filter(path.endswith, self._renewed):
            self._renewed[each] = time.monotonic()

    async def stalled(self) -> list[str]:
        """None while the API server is away, since a restart would not help."""
        paths = [path for path, renewed in self._renewed.items() if time.monotonic() - renewed > self._patience]
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return paths if paths and await self._cluster.request("GET", "/version") else []
        except ApiError, TimeoutError:
            self._renewed = dict.fromkeys(self._renewed, time.monotonic())
            return []


@asynccontextmanager
async def serving(health: Health, metrics: Metrics, address: str, port: int | None) -> AsyncIterator[None]:
    async def live(_: web.Request) -> web.Response:
        stalled = await health.stalled()
        return web.Response(status=503 if stalled else 200, text=f"stalled: {', '.join(stalled)}" if stalled else "ok")

    async def ready(_: web.Request) -> web.Response:
        return web.Response(status=200 if health.is_ready else 503)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"Content-Type": prometheus_client.CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes([web.get("/healthz", live), web.get("/readyz", ready), web.get("/metrics", scrape)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        if port:
            await web.TCPSite(runner, address or None, port).start()
        yield
    finally:
        await runner.cleanup()
