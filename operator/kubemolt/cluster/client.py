"""Reads and writes plain JSON through the Kubernetes asyncio client."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import aiohttp
import tenacity
import yaml
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource
from kubemolt.cluster.errors import UNREACHABLE, ApiError

MAX_REQUESTS_IN_FLIGHT = 32
PAGE_SIZE = 500
REQUEST_SECONDS = 35
WATCH_SECONDS = 600

STRATEGIC = "application/strategic-merge-patch+json"
_JSON = "application/json"
_METADATA_ONLY = _JSON + ";as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_WRITE = {"fieldManager": names.FIELD_MANAGER}
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=1)


class NoCredentials(Exception):
    pass


@dataclass(frozen=True)
class Listing:
    items: list[Json]
    version: str


def _retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.retry_after if isinstance(error, ApiError) else 0)


def _dry(dry_run: bool) -> Json:
    return {"dryRun": "All"} if dry_run else {}


def path_of(target: Json, subresource: str = "") -> str:
    return resources.of_kind(target["kind"]).path(obj.namespace(target), obj.name(target), subresource)


class Cluster:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._slots = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT)
        self.bulk = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT // 2)
        """Held for each of many like writes, so that no lease renewal or admission queues behind a thousand."""

    @classmethod
    @asynccontextmanager
    async def connect(cls, kubeconfig: str | None = None, *, in_cluster: bool = False) -> AsyncIterator["Cluster"]:
        configuration = Configuration()
        path = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        try:
            if in_cluster:
                config.load_incluster_config(client_configuration=configuration)
            else:
                await config.load_kube_config(path, client_configuration=configuration, persist_config=False)
        except (config.ConfigException, yaml.YAMLError, TypeError, AttributeError, ValueError) as error:
            source = "the pod's ServiceAccount (outside a cluster, set KUBECONFIG)" if in_cluster else path
            # Other errors quote the file, which holds credentials.
            cause = str(error) if isinstance(error, config.ConfigException) else "it is not a kubeconfig file"
            raise NoCredentials(f"cannot use {source}: {cause}") from None
        # Each watch keeps a connection, so requests are bounded by the semaphore and not by the pool.
        configuration.connection_pool_maxsize = 0
        async with ApiClient(configuration) as api:
            yield cls(api)

    @property
    def server(self) -> str:
        return str(self._api.configuration.host)

    @property
    def tls(self) -> ssl.SSLContext:
        context: ssl.SSLContext = self._api.rest_client.ssl_context
        return context

    async def authorization(self) -> str | None:
        token = (await self._api.configuration.auth_settings()).get("BearerToken")
        return token["value"] if token else None

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, query: Json, body: Any, headers: Json, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Accept": _JSON, "User-Agent": names.NAME} | headers
        if authorization := await self.authorization():
            headers["Authorization"] = authorization
        url = f"{self.server}{path}?{urlencode({key: value for key, value in query.items() if value})}"
        try:
            reply = await self._api.call_api(method, url, headers, body, _request_timeout=seconds)
            async with reply.response as response:
                if response.status >= 400:
                    retry_after = response.headers.get("Retry-After", "")
                    raise ApiError.from_response(response.status, await response.read(), retry_after)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise ApiError(UNREACHABLE, f"no answer from {self.server}: {cause}") from error

    @tenacity.retry(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
        wait=_retry_delay,
        stop=tenacity.stop_after_attempt(5),
        reraise=True,
    )
    async def request(
        self, method: str, path: str, query: Json | None = None, body: Any = None, headers: Json | None = None
    ) -> Json:
        async with self._slots, self._exchange(method, path, query or {}, body, headers or {}, REQUEST_SECONDS) as got:
            answer: Json = json.loads(await got.read())
            return answer

    async def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return await self.request("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.is_missing:
                return None
            raise

    async def reread(self, target: Json) -> Json | None:
        """Whatever has this object's name now, which may be another object."""
        return await self.get(resources.of_kind(target["kind"]), obj.namespace(target), obj.name(target))

    async def refresh(self, target: Json) -> Json | None:
        """This very object, if it still exists."""
        live = await self.reread(target)
        return live if live and obj.uid(live) == obj.uid(target) else None

    async def listing(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = "", *, metadata_only: bool = False
    ) -> Listing:
        query: Json = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE_SIZE}
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        items: list[Json] = []
        while True:
            page = await self.request("GET", resource.path(namespace), query, headers=headers)
            items += [item | resource.type_meta for item in page["items"] or []]
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return Listing(items, page["metadata"]["resourceVersion"])

    async def find(
        self, resource: Resource, namespace: str, labels: str = "", *, metadata_only: bool = False
    ) -> list[Json]:
        try:
            return (await self.listing(resource, namespace, labels, metadata_only=metadata_only)).items
        except ApiError as error:
            if error.is_missing and resource.is_optional:
                return []
            raise

    async def watch(
        self,
        resource: Resource,
        namespace: str,
        since: str,
        labels: str = "",
        fields: str = "",
        *,
        metadata_only: bool = False,
    ) -> AsyncIterator[Json]:
        query = {"labelSelector": labels, "fieldSelector": fields, "resourceVersion": since, "watch": "true"}
        query |= {"allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        path, headers = resource.path(namespace), {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        async with self._exchange("GET", path, query, None, headers, WATCH_SECONDS + 30) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event

    async def create(self, manifest: Json, *, dry_run: bool = False) -> Json:
        path = resources.of_kind(manifest["kind"]).path(obj.namespace(manifest))
        return await self.request("POST", path, _WRITE | _dry(dry_run), manifest)

    async def apply(self, manifest: Json) -> Json:
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return await self.request("PATCH", path_of(manifest), _WRITE | {"force": "true"}, manifest, headers)

    async def update(self, target: Json, *, dry_run: bool = False) -> Json:
        query = _WRITE | _dry(dry_run) | {"fieldValidation": "Strict"}
        return await self.request("PUT", path_of(target), query, target)

    async def try_update(self, target: Json) -> Json:
        """A dry run against whatever version is current. A custom resource insists on being told which that is."""
        live = await self.reread(target) if resources.of_kind(target["kind"]).is_optional else None
        return await self.update(obj.with_metadata(target, resourceVersion=live and obj.version(live)), dry_run=True)

    async def patch(
        self,
        target: Json,
        changes: Json,
        *,
        unchanged: bool = False,
        strategic: bool = False,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Json:
        """Patch this very object, never a namesake. With `unchanged`, only at the version that was read."""
        expected = {"uid": obj.uid(target)} | ({"resourceVersion": obj.version(target)} if unchanged else {})
        body = changes | {"metadata": changes.get("metadata", {}) | expected}
        headers = {"Content-Type": STRATEGIC if strategic else "application/merge-patch+json"}
        return await self.request("PATCH", path_of(target, subresource), _WRITE | _dry(dry_run), body, headers)

    async def try_patch(self, target: Json, changes: Json) -> Json:
        return await self.patch(target, changes, strategic=target["kind"] == resources.PODS.kind, dry_run=True)

    async def remove_finalizer(self, target: Json, *, unchanged: bool = False) -> Json:
        if names.FINALIZER in obj.finalizers(target):
            async with missing_is_fine():
                changes = {"metadata": {"finalizers": obj.others_finalizers(target)}}
                return await self.patch(target, changes, unchanged=unchanged)
        return target

    async def evict(self, pod: Json, *, dry_run: bool = False) -> None:
        """Answers 429 while a disruption budget forbids it, with a Retry-After too long to sit out."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": obj.name(pod)}}
        options = {"preconditions": {"uid": obj.uid(pod), "resourceVersion": obj.version(pod)}}
        path, body = path_of(pod, "eviction"), eviction | {"deleteOptions": options}
        async with (
            missing_is_fine(),
            self._slots,
            self._exchange("POST", path, _dry(dry_run), body, {}, REQUEST_SECONDS),
        ):
            pass

    async def delete(
        self, target: Json, *, unchanged: bool = False, orphan: bool = False, dry_run: bool = False
    ) -> None:
        expected = {"uid": obj.uid(target)} | ({"resourceVersion": obj.version(target)} if unchanged else {})
        options = {
            "preconditions": expected,
            "propagationPolicy": "Orphan" if orphan else "Background",
            "dryRun": ["All"] if dry_run else [],
        }
        async with missing_is_fine():
            await self.request("DELETE", path_of(target), body=options)


@asynccontextmanager
async def missing_is_fine() -> AsyncIterator[None]:
    try:
        yield
    except ApiError as error:
        if not error.is_missing:
            raise
