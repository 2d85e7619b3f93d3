"""Keeps the webhook configurations, which are all that the replicas share.

They hold the secret of the path, and a CA bundle to which each replica adds its own certificates.
"""

import asyncio
import base64
from collections.abc import Callable

import structlog

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS
from kubemolt.cluster import certificates
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following
from kubemolt.engine.presence import VALIDATING_WEBHOOK, probe
from kubemolt.handlers.admission import MUTATE, VALIDATE
from kubemolt.runtime import webhooks
from kubemolt.runtime.install import NotReady, wait_until
from kubemolt.runtime.server import WebhookServer

RETRY_SECONDS = 1
MAX_TRUSTED = 50
# The mutating one goes first: without the other, a marker would be stored and the selector left as it was.
REMOVAL_ORDER = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)

log = structlog.get_logger()


def _client(configuration: Json | None) -> Json:
    return dict(configuration["webhooks"][0]["clientConfig"]) if configuration and configuration.get("webhooks") else {}


def _address(configuration: Json | None) -> str:
    client = _client(configuration)
    return str(client.get("url") or obj.dig(client, "service", "path", default=""))


class Registration:
    def __init__(self, cluster: Cluster, server: WebhookServer, home: str, locate: Callable[[str], Json]) -> None:
        """`locate` says where the API server finds a path."""
        self._cluster = cluster
        self._server = server
        self._home = home
        self._locate = locate
        self._trusted = b""
        self._writing = asyncio.Lock()

    async def register(self, trusted: bytes) -> None:
        """The only time that rules are replaced, so that replicas of two versions do not take turns at it."""
        self._trusted = trusted
        await self._publish(rewrites=True, creates=False)
        await self._complete()

    async def until_reached(self) -> None:
        hint = "--local needs one on this machine" if "url" in self._locate("") else "Check the Service kubemolt"
        failure = f"the API server cannot reach kubemolt's webhook. {hint}"
        await wait_until(lambda: self._probe_says(names.MARKER), failure)

    async def trust(self, pem: bytes) -> None:
        self._trusted = certificates.bundle(self._trusted, pem)
        await self._publish(rewrites=False, creates=False)

    async def keep(self) -> None:
        views = [View(self._cluster, each, "", name=names.NAME) for each in REMOVAL_ORDER]
        while True:
            try:
                async with following(*views) as changed:
                    while True:
                        changed.clear()
                        if not await self._publish(rewrites=False, creates=False):
                            await self._complete()
                        await changed.wait()
            except (ApiError, NotReady) as error:
                log.warning("could not keep the webhooks registered", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def withdraw(self) -> None:
        """Remove the webhooks, unless another process has taken them over."""
        for resource, webhook in zip(REMOVAL_ORDER, (MUTATE, VALIDATE), strict=True):
            registered = await self._cluster.get(resource, "", names.NAME)
            if registered and _address(registered) != self._locate(self._server.path(webhook)).get("url"):
                return
            if registered:
                await self._cluster.delete(registered, unchanged=True)

    async def _probe_says(self, words: str) -> bool:
        return words in str(await probe(self._cluster, self._home))

    async def _complete(self) -> None:
        """A call that fails shows as well as an answer that the validating webhook is in force."""

        async def is_in_force() -> bool:
            # It may be deleted while this waits.
            await self._publish(rewrites=False, creates=False)
            return await self._probe_says(VALIDATING_WEBHOOK)

        await wait_until(is_in_force, "the API server has not loaded kubemolt's webhook")
        await self._publish(rewrites=False, creates=True)

    async def _publish(self, *, rewrites: bool, creates: bool) -> bool:
        """Returns whether the mutating webhook is registered. Only `creates` makes it."""
        async with self._writing:
            while True:
                mutating, validating = [await self._cluster.get(each, "", names.NAME) for each in REMOVAL_ORDER]
                if secret := _address(mutating).partition(f"/{MUTATE}/")[2]:
                    self._server.secret = secret
                try:
                    await self._write(webhooks.validating, VALIDATE, validating, mutating, rewrites=rewrites)
                    if mutating or creates:
                        await self._write(webhooks.mutating, MUTATE, mutating, validating, rewrites=rewrites)
                    return bool(mutating or creates)
                except ApiError as error:
                    if not error.is_conflict:
                        raise

    async def _write(
        self, define: Callable[[Json], Json], webhook: str, live: Json | None, other: Json | None, *, rewrites: bool
    ) -> None:
        path = self._server.path(webhook)
        present, beside = (base64.b64decode(_client(each).get("caBundle", "")) for each in (live, other))
        # Every start adds one, also in a crash loop. A replica whose own is dropped puts it back.
        wanted = certificates.bundle(
            certificates.bundle(present, beside, newest=MAX_TRUSTED if rewrites else None), self._trusted
        )
        if rewrites or not live or wanted != certificates.bundle(present):
            manifest = define(self._locate(path) | {"caBundle": base64.b64encode(wanted).decode()})
            await self._cluster.apply(obj.with_metadata(manifest, resourceVersion=live and obj.version(live)))
