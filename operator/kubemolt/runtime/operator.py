"""Starts the operator and runs it until it is signalled."""

import asyncio
import ctypes
import platform
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import kopf
import structlog

from kubemolt.api import names
from kubemolt.api.objects import Json
from kubemolt.api.resources import PLANS, Resource
from kubemolt.cluster import certificates
from kubemolt.cluster.certificates import LOOPBACK
from kubemolt.cluster.client import PAGE_SIZE, Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import Settings
from kubemolt.engine.engine import Engine
from kubemolt.handlers import admission, watches
from kubemolt.runtime import health, install, login, logs, rotation
from kubemolt.runtime.metrics import Metrics, Vitals
from kubemolt.runtime.registration import Registration
from kubemolt.runtime.server import WebhookServer

# Until its Service has stopped sending it requests.
LINGER_SECONDS = 3
FINISH_SECONDS = 30
_M_MMAP_THRESHOLD = -3

log = structlog.get_logger()


@dataclass(frozen=True)
class Serving:
    local: bool
    """On loopback, for a control plane on this machine. Otherwise behind the Service `kubemolt`."""
    address: str
    port: int
    metrics_port: int | None
    installs: bool
    certificate_folder: Path | None
    certificate_lifetime: timedelta
    watch_timeout: timedelta


def _listen(address: str, port: int) -> socket.socket:
    """Without an address, on every one of both families."""
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, dualstack_ipv6=both)


def _map_large_buffers() -> None:
    """Each watch has a TLS buffer of 256 KiB that it hardly uses. glibc would cut it from memory that is resident."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**17)


async def run(settings: Settings, serving: Serving, *, in_cluster: bool) -> None:
    _map_large_buffers()
    asyncio.get_running_loop().set_exception_handler(logs.report_loop_error)
    async with Cluster.connect(in_cluster=in_cluster) as cluster:
        await (install.apply_definitions if serving.installs else install.check_definitions)(cluster, settings.home)
        await _Operator(cluster, settings, serving).run()


class _Operator:
    def __init__(self, cluster: Cluster, settings: Settings, serving: Serving) -> None:
        self._cluster, self._serving, self._home = cluster, serving, settings.home
        self._address = LOOPBACK if serving.local else serving.address
        listener = _listen(self._address, serving.port)
        self._port = listener.getsockname()[1]
        self._metrics, self._health = Metrics(), health.Health(cluster, serving.watch_timeout)
        self._server = WebhookServer(listener, self._metrics.time_webhook)
        host, folder = LOOPBACK if serving.local else f"{names.NAME}.{settings.home}.svc", serving.certificate_folder
        source = rotation.mounted(folder) if folder else rotation.generated(host, serving.certificate_lifetime)
        self._rotation = rotation.Rotation(source, self._server)
        self._registration = Registration(cluster, self._server, settings.home, self._locate)
        self._engine = engine = Engine(cluster, settings)
        self._metrics.vitals = Vitals(
            lambda: engine.context.leadership.is_held, lambda: certificates.expiry(self._rotation.current.certificate)
        )

    def _locate(self, path: str) -> Json:
        port = self._port
        service = {"namespace": self._home, "name": names.NAME, "port": port, "path": path}
        return {"url": f"https://{LOOPBACK}:{port}{path}"} if self._serving.local else {"service": service}

    def _listed(self, resource: Resource, uids: set[str]) -> None:
        self._metrics.keep_only(resource.kind, uids)
        if resource == PLANS:
            self._engine.pruner.keep_only(uids)

    async def run(self) -> None:
        stop = asyncio.Event()
        serving = asyncio.create_task(self._serve())
        serving.add_done_callback(lambda _: stop.set())
        try:
            async with health.serving(self._health, self._metrics, self._address, self._serving.metrics_port):
                await self._run_kopf(stop)
        finally:
            serving.cancel()
            await self._engine.stop()
            if self._serving.local:
                with suppress(ApiError):
                    await self._registration.withdraw()
        with suppress(asyncio.CancelledError):
            await serving

    async def _serve(self) -> None:
        await self._server.serving.wait()
        keeping = asyncio.create_task(self._register())
        # In place of Kopf's own, which would cut off the requests that are in admission.
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, keeping.cancel)
        try:
            await asyncio.wait([keeping])
        finally:
            keeping.cancel()
        if not keeping.cancelled():
            keeping.result()
        await self._wind_down()

    async def _register(self) -> None:
        await self._registration.register(self._rotation.current.authority)
        # Keeping begins at once: a replica that started at the same moment may have overwritten this one's entries.
        await asyncio.gather(self._registration.keep(), self._rotation.run(self._registration), self._become_ready())

    async def _become_ready(self) -> None:
        await asyncio.sleep(0 if self._serving.local else rotation.PROPAGATION_SECONDS)
        self._health.is_ready = True
        await self._registration.until_reached()
        log.info("ready")

    async def _wind_down(self) -> None:
        """Swaps are finished here. Another replica takes over whatever only waits."""
        log.info("stopping")
        self._health.is_ready, self._server.is_closing = False, True
        await asyncio.sleep(0 if self._serving.local else LINGER_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(FINISH_SECONDS):
                while self._server.in_flight or self._engine.supervisor.is_swapping:
                    await asyncio.sleep(0.05)

    async def _run_kopf(self, stop: asyncio.Event) -> None:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.admission.server = self._server
        settings.posting.enabled = False
        settings.watching.chunk_size = PAGE_SIZE
        settings.watching.server_timeout = max(1, int(self._serving.watch_timeout.total_seconds()))
        # Kopf strips its default finalizer from whatever it watches, although that may be another operator's.
        settings.persistence.finalizer = f"{names.GROUP}/unused"
        admission.register(registry, self._engine.supervisor)
        watches.register(registry, settings, self._engine, self._metrics.observe)

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            return await login.session(self._cluster, self._health.watch_began, self._listed)

        # Without an identity Kopf looks up the user's name, which a container's user need not have.
        identity: Any = self._engine.context.settings.identity
        await kopf.operator(
            registry=registry, settings=settings, identity=identity, standalone=True, clusterwide=True, stop_flag=stop
        )
