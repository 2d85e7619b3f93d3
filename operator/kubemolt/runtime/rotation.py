"""The webhooks' serving certificate. A new one is used only once the API servers trust it, so there is no gap."""

import asyncio
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import structlog

from kubemolt.cluster.certificates import Certificate, self_signed
from kubemolt.cluster.errors import ApiError
from kubemolt.runtime.registration import Registration
from kubemolt.runtime.server import WebhookServer

# No API server says when it has loaded a changed CA bundle.
PROPAGATION_SECONDS = 2
FILES_CHECKED_SECONDS = 10
RETRY_SECONDS = 5

log = structlog.get_logger()


@dataclass(frozen=True)
class Credentials:
    certificate: bytes
    key: bytes
    authority: bytes

    def serve_with(self, server: WebhookServer) -> None:
        with tempfile.TemporaryDirectory() as folder:
            files = Certificate(Path(folder, "tls.crt"), Path(folder, "tls.key"))
            files.pem.write_bytes(self.certificate)
            files.key.write_bytes(self.key)
            # A failed load would leave the server's own context without a key.
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(files.pem, files.key)
            server.use(files)


@dataclass(frozen=True)
class Source:
    read: Callable[[], Credentials]
    seconds: float
    """How often it is read."""


def generated(host: str, lifetime: timedelta) -> Source:
    """The key is never stored."""

    def read() -> Credentials:
        with tempfile.TemporaryDirectory() as folder:
            files = self_signed([host], Path(folder), lifetime)
            return Credentials(files.pem.read_bytes(), files.key.read_bytes(), files.pem.read_bytes())

    return Source(read, lifetime.total_seconds() / 3)


def mounted(folder: Path) -> Source:
    def read() -> Credentials:
        # The kubelet swaps a link, so the three files of one folder belong together.
        current = (folder / "tls.crt").resolve().parent
        return Credentials(*((current / name).read_bytes() for name in ("tls.crt", "tls.key", "ca.crt")))

    return Source(read, FILES_CHECKED_SECONDS)


class Rotation:
    def __init__(self, source: Source, server: WebhookServer) -> None:
        self._source = source
        self._server = server
        self.current = source.read()
        self.current.serve_with(server)

    async def run(self, registration: Registration) -> None:
        pause, following = self._source.seconds, self.current
        while True:
            await asyncio.sleep(pause)
            try:
                # One that could not be published is tried again, or each retry would add to the bundle.
                if following == self.current:
                    following = self._source.read()
                if following != self.current:
                    await registration.trust(following.authority)
                    await asyncio.sleep(PROPAGATION_SECONDS)
                    following.serve_with(self._server)
                    self.current = following
                    log.info("serving with a new certificate")
                pause = self._source.seconds
            except (ApiError, OSError, ValueError) as error:
                log.warning("could not renew the certificate", cause=str(error))
                following = following if isinstance(error, ApiError) else self.current
                pause = min(RETRY_SECONDS, self._source.seconds)
