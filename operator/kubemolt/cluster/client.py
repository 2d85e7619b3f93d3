"""Reads and writes plain JSON through the Kubernetes asyncio client."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
import tenacity
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource
from kubemolt.cluster.credentials import Credentials
from kubemolt.cluster.errors import UNREACHABLE, ApiError, NoCredentials

MAX_REQUESTS_IN_FLIGHT = 32
PAGE_SIZE = 500
REQUEST_SECONDS = 35
CONNECT_SECONDS = 5
WATCH_SECONDS = 600

STRATEGIC = "application/strategic-merge-patch+json"
MERGE = "application/merge-patch+json"
_JSON = "application/json"
_METADATA_ONLY = _JSON + ";as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_WRITE = {"fieldManager": names.FIELD_MANAGER}
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=1)


@dataclass(frozen=True)
class Listing:
    items: list[Json]
    version: str


def _retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.retry_after if isinstance(error, ApiError) else 0)


_retrying = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
    wait=_retry_delay,
    stop=tenacity.stop_after_attempt(5),
    reraise=True,
)


def _dry(dry_run: bool) -> Json:
    return {"dryRun": "All"} if dry_run else {}


def path_of(target: Json, subresource: str = "") -> str:
    return resources.of_kind(target["kind"]).path(obj.namespace(target), obj.name(target), subresource)


def _tune(configuration: Configuration) -> None:
    # Each watch keeps a connection, so requests are bounded by a semaphore and not by the pool.
    configuration.connection_pool_maxsize = 0
    # aiohttp would look up the proxy and read ~/.netrc for each request, in a thread.
    configuration.client_session_kwargs = {"trust_env": False}
    server = urlsplit(configuration.host)
    if not (configuration.proxy or proxy_bypass(server.netloc)):
        configuration.proxy = getproxies().get(server.scheme)


class Cluster:
    def __init__(self, api: ApiClient, credentials: Credentials) -> None:
        self.credentials = credentials
        self._api = api
        self._persistently = _retrying(self.attempt)
        self._renewing = asyncio.Lock()
        self._slots = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT)
        self.bulk = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT // 2)
        """Held for each of many like writes, so that no lease renewal or admission queues behind a thousand."""

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, kubeconfig: str | None = None, context: str | None = None, *, in_cluster: bool = False
    ) -> AsyncIterator[Self]:
        credentials = Credentials(kubeconfig, context, in_cluster=in_cluster)
        await credentials.load()
        _tune(credentials.configuration)
        async with ApiClient(credentials.configuration) as api:
            yield cls(api, credentials)

    @property
    def server(self) -> str:
        return str(self._api.configuration.host)

    @property
    def fingerprint(self) -> str:
        """A tunnel's address can lead to another cluster tomorrow, which has another authority."""
        authority = self._api.configuration.ssl_ca_cert
        return obj.digest(self.server, authority and Path(authority).read_text())

    @property
    def tls(self) -> ssl.SSLContext:
        context: ssl.SSLContext = self._api.rest_client.ssl_context
        return context

    async def authorization(self) -> str | None:
        token = (await self._api.configuration.auth_settings()).get("BearerToken")
        return token["value"] if token else None

    async def _renews(self, refused: str | None) -> bool:
        """A credential plugin's token can expire while a command waits for a rollout."""
        async with self._renewing:
            if refused == await self.authorization():
                with suppress(NoCredentials):
                    await self.credentials.load()
            return refused != await self.authorization()

    @asynccontextmanager
    async def _exchange(
        self, method: str, path: str, query: Json, body: Any, headers: Json, seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Accept": _JSON, "User-Agent": names.NAME} | self.credentials.impersonation | headers
        if authorization := await self.authorization():
            headers["Authorization"] = authorization
        url = f"{self.server}{path}?{urlencode({key: value for key, value in query.items() if value})}"
        try:
            timeout = aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_SECONDS)
            reply = await self._api.call_api(method, url, headers, body, _request_timeout=timeout)
            async with reply.response as response:
                if response.status >= 400:
                    retry_after = response.headers.get("Retry-After", "")
                    error = ApiError.from_response(response.status, await response.read(), retry_after)
                    if error.is_unauthorized and await self._renews(authorization):
                        raise ApiError(UNREACHABLE, f"{self.server} refused a token, which was renewed")
                    raise error
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise ApiError(UNREACHABLE, f"no answer from {self.server}: {cause}") from error

    async def attempt(
        self, method: str, path: str, query: Json | None = None, body: Any = None, headers: Json | None = None
    ) -> Json:
        async with self._slots, self._exchange(method, path, query or {}, body, headers or {}, REQUEST_SECONDS) as got:
            try:
                answer: Json = orjson.loads(await got.read())
            except orjson.JSONDecodeError:
                raise ApiError(UNREACHABLE, f"{self.server} does not answer in JSON, as an API server would") from None
            return answer

    async def request(
        self, method: str, path: str, query: Json | None = None, body: Any = None, headers: Json | None = None
    ) -> Json:
        """An error that may pass is tried again, no sooner than Retry-After says."""
        return await self._persistently(method, path, query, body, headers)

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

    async def pages(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = "", *, metadata_only: bool = False
    ) -> AsyncIterator[Listing]:
        query: Json = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE_SIZE}
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        while True:
            page = await self.request("GET", resource.path(namespace), query, headers=headers)
            type_meta, query["continue"] = resource.type_meta, page["metadata"].get("continue")
            yield Listing([item | type_meta for item in page["items"] or []], page["metadata"]["resourceVersion"])
            if not query["continue"]:
                return

    async def listing(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = "", *, metadata_only: bool = False
    ) -> Listing:
        pages = [page async for page in self.pages(resource, namespace, labels, fields, metadata_only=metadata_only)]
        return Listing([item for page in pages for item in page.items], pages[-1].version)

    async def find(
        self, resource: Resource, namespace: str, labels: str = "", *, metadata_only: bool = False
    ) -> list[Json]:
        try:
            return (await self.listing(resource, namespace, labels, metadata_only=metadata_only)).items
        except ApiError as error:
            if resource.is_optional and await self.means_absence(error, resource):
                return []
            raise

    async def served(self, root: str) -> list[Json]:
        """The resources of a group and version. Anybody may ask."""
        async with missing_is_fine():
            return [each for each in (await self.request("GET", root))["resources"] if "/" not in each["name"]]
        return []

    async def serves(self, resource: Resource) -> bool:
        return any(each["name"] == resource.plural for each in await self.served(resource.root))

    async def means_absence(self, error: ApiError, resource: Resource) -> bool:
        """Whether a list failed because the cluster has no such resource. Rights are checked before that is."""
        return error.is_missing or (error.is_forbidden and not await self.serves(resource))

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
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event

    async def create(self, manifest: Json, *, dry_run: bool = False) -> Json:
        path = resources.of_kind(manifest["kind"]).path(obj.namespace(manifest))
        return await self.request("POST", path, _WRITE | _dry(dry_run), manifest)

    async def apply(self, manifest: Json, manager: str = names.FIELD_MANAGER) -> Json:
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return await self.request(
            "PATCH", path_of(manifest), {"fieldManager": manager, "force": "true"}, manifest, headers
        )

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
        manager: str = names.FIELD_MANAGER,
        metadata_only: bool = False,
    ) -> Json:
        """Patch this very object, never a namesake. With `unchanged`, only at the version that was read."""
        expected = {"uid": obj.uid(target)} | ({"resourceVersion": obj.version(target)} if unchanged else {})
        body = changes | {"metadata": changes.get("metadata", {}) | expected}
        query, headers = {"fieldManager": manager} | _dry(dry_run), {"Content-Type": STRATEGIC if strategic else MERGE}
        headers |= {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        return await self.request("PATCH", path_of(target, subresource), query, body, headers)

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
