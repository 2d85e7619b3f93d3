"""The HTTPS server in front of Kopf's admission handlers. Kopf's own stops at 1 MiB and drops the request's options."""

import asyncio
import math
import re
import secrets
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext

import kopf
import structlog
from aiohttp import web

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.certificates import Certificate
from kubemolt.engine.admission import TRY_AGAIN
from kubemolt.handlers.admission import FIELD_MANAGER_HEADER, KEY_HEADER, MUTATE, SECONDS_HEADER, VALIDATE, handled_as

# The API server takes 3 MiB, and a review holds the object twice.
MAX_REVIEW_BYTES = 16 * 2**20
LARGE_REVIEW_BYTES = 2**18
READ_SECONDS = 10

log = structlog.get_logger()


def _seconds_left(request: web.Request) -> float:
    """The API server gives a write 34 s in all, and within them repeats a refused one whose object has changed."""
    rounded_up = re.fullmatch(r"(\d\d?)s", request.query.get("timeout", ""))
    return max(int(rounded_up[1]) - 2, 0.5) if rounded_up else math.inf


class WebhookServer:
    def __init__(self, listener: socket.socket, time: Callable[[str, str, float], None]) -> None:
        """`time` is given the webhook, its verdict and the seconds that it took."""
        self._listener = listener
        self._time = time
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.secret = secrets.token_hex(16)
        """API servers send no client certificate. Only those who can read the webhook configuration know this."""
        self.serving = asyncio.Event()
        self._reading = asyncio.Semaphore(2)
        self.in_flight = 0
        self.is_closing = False

    def use(self, certificate: Certificate) -> None:
        """For new connections."""
        self._tls.load_cert_chain(certificate.pem, certificate.key)

    def path(self, webhook: str) -> str:
        """Clients can learn the validating webhook's, so it acts only on markers that the other has signed."""
        return f"/{MUTATE}/{self.secret}" if webhook == MUTATE else f"/{VALIDATE}"

    async def _answer(self, admit: kopf.WebhookFn, webhook: str, review: Json, seconds: float) -> Json:
        asked, started = review["request"], time.monotonic()
        asked["resource"] = handled_as(asked["kind"]["kind"])
        # Kopf keeps a record of each updated object until a watch sees it go, which for these is never.
        asked["operation"] = "CREATE"
        headers = {FIELD_MANAGER_HEADER: obj.dig(asked, "options", "fieldManager", default=""), KEY_HEADER: self.secret}
        headers[SECONDS_HEADER] = str(seconds)
        target = f"{asked['kind']['kind']} {asked.get('name', '')}"
        with structlog.contextvars.bound_contextvars(namespace=asked.get("namespace"), target=target):
            answer: Json = dict(await admit(review, webhook=webhook, headers=headers))  # type: ignore[arg-type]
            log.debug("answered", webhook=webhook, allowed=answer["response"]["allowed"])
        self._time(webhook, "allowed" if answer["response"]["allowed"] else "refused", time.monotonic() - started)
        if obj.dig(answer, "response", "status", "code") == TRY_AGAIN:
            answer["response"]["status"]["details"] = {"retryAfterSeconds": 1}
        return answer

    async def __call__(self, admit: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def serve(request: web.Request) -> web.Response:
            webhook = request.match_info["webhook"]
            if not secrets.compare_digest(request.raw_path.partition("?")[0].encode(), self.path(webhook).encode()):
                raise web.HTTPNotFound
            self.in_flight += 1
            try:
                # Any pod can send one, so only a few large ones are read at once.
                is_large = (request.content_length or MAX_REVIEW_BYTES) > LARGE_REVIEW_BYTES
                async with asyncio.timeout(READ_SECONDS), self._reading if is_large else nullcontext():
                    review = await request.json()
                response = web.json_response(await self._answer(admit, webhook, review, _seconds_left(request)))
            finally:
                self.in_flight -= 1
            if self.is_closing:
                response.force_close()
            return response

        application = web.Application(client_max_size=MAX_REVIEW_BYTES)
        application.router.add_post(f"/{{webhook:{MUTATE}|{VALIDATE}}}{{secret:.*}}", serve)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener, ssl_context=self._tls).start()
            self.serving.set()
            yield {}
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()
