"""Starts the operator and runs it until it is signalled."""

import asyncio
import base64
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kopf
import structlog

from kubemolt.api import names
from kubemolt.api.objects import Json
from kubemolt.cluster.certificates import LOOPBACK, self_signed
from kubemolt.cluster.client import PAGE_SIZE, Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import Settings
from kubemolt.engine.engine import Engine
from kubemolt.handlers import admission, watches
from kubemolt.runtime import install, login
from kubemolt.runtime.server import WebhookServer

log = structlog.get_logger()


@dataclass(frozen=True)
class Serving:
    local: bool
    """On loopback, for a control plane on this machine. Otherwise behind the Service `kubemolt`."""
    address: str
    port: int
    namespace: str
    installs: bool


async def run(settings: Settings, serving: Serving, *, in_cluster: bool) -> None:
    host = LOOPBACK if serving.local else f"{names.NAME}.{serving.namespace}.svc"
    async with Cluster.connect(in_cluster=in_cluster) as cluster:
        await (install.apply_definitions if serving.installs else install.check_definitions)(cluster)
        listener = socket.create_server((LOOPBACK if serving.local else serving.address, serving.port))
        with tempfile.TemporaryDirectory() as folder:
            certificate = self_signed(host, Path(folder))
            server, trusted = WebhookServer(listener, certificate), certificate.pem.read_bytes()

        def client_config(webhook: str) -> Json:
            port, path = listener.getsockname()[1], server.path(webhook)
            service = {"namespace": serving.namespace, "name": names.NAME, "port": port, "path": path}
            address: Json = {"url": f"https://{host}:{port}{path}"} if serving.local else {"service": service}
            return address | {"caBundle": base64.b64encode(trusted).decode()}

        mutate, validate = client_config(admission.MUTATE), client_config(admission.VALIDATE)
        engine, stop = Engine(cluster, settings), asyncio.Event()

        async def register() -> None:
            try:
                await server.serving.wait()
                await install.register(cluster, mutate, validate)
                log.info("ready")
            except Exception:
                stop.set()
                raise

        registration = asyncio.create_task(register())
        try:
            await _run_kopf(cluster, server, engine, stop)
        finally:
            registration.cancel()
            await engine.stop()
            with suppress(ApiError):
                await install.unregister(cluster, mutate)
        with suppress(asyncio.CancelledError):
            await registration


async def _run_kopf(cluster: Cluster, server: WebhookServer, engine: Engine, stop: asyncio.Event) -> None:
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.admission.server = server
    settings.posting.enabled = False
    settings.watching.chunk_size = PAGE_SIZE
    # Kopf strips its default finalizer from whatever it watches, although that may be another operator's.
    settings.persistence.finalizer = f"{names.GROUP}/unused"
    admission.register(registry, engine.supervisor)
    watches.register(registry, settings, engine)

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return await login.session(cluster)

    await kopf.operator(registry=registry, settings=settings, standalone=True, clusterwide=True, stop_flag=stop)
