"""The HTTPS server in front of Kopf's admission handlers. Kopf's own stops at 1 MiB and drops the request's options."""

import asyncio
import secrets
import socket
import ssl
from collections.abc import AsyncIterator

import kopf
import structlog
from aiohttp import web

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.certificates import Certificate
from kubemolt.engine.admission import TRY_AGAIN
from kubemolt.handlers.admission import FIELD_MANAGER_HEADER, MUTATE, VALIDATE, handled_as

# The API server takes 3 MiB, and a review holds the object twice.
MAX_REVIEW_BYTES = 16 * 2**20

log = structlog.get_logger()


class WebhookServer:
    def __init__(self, listener: socket.socket, certificate: Certificate) -> None:
        self._listener = listener
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(certificate.pem, certificate.key)
        # API servers send no client certificate. Only those who can read the webhook configuration know the path.
        self._secret = secrets.token_hex(16)
        self.serving = asyncio.Event()

    def path(self, webhook: str) -> str:
        return f"/{self._secret}/{webhook}"

    async def __call__(self, admit: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def serve(request: web.Request) -> web.Response:
            if not secrets.compare_digest(request.match_info["secret"].encode(), self._secret.encode()):
                raise web.HTTPNotFound
            review, webhook = await request.json(), request.match_info["webhook"]
            asked = review["request"]
            asked["resource"] = handled_as(asked["kind"]["kind"])
            manager = obj.dig(asked, "options", "fieldManager", default="")
            target = f"{asked['kind']['kind']} {asked.get('name', '')}"
            with structlog.contextvars.bound_contextvars(namespace=asked.get("namespace"), target=target):
                answer: Json = dict(await admit(review, webhook=webhook, headers={FIELD_MANAGER_HEADER: manager}))
                log.debug("answered", webhook=webhook, allowed=answer["response"]["allowed"])
            if obj.dig(answer, "response", "status", "code") == TRY_AGAIN:
                answer["response"]["status"]["details"] = {"retryAfterSeconds": 1}
            return web.json_response(answer)

        application = web.Application(client_max_size=MAX_REVIEW_BYTES)
        application.router.add_post(f"/{{secret}}/{{webhook:{MUTATE}|{VALIDATE}}}", serve)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener, ssl_context=self._tls).start()
            self.serving.set()
            yield {}
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()
