"""Requests to the API server through the Kubernetes asyncio client: credentials, limits and retries."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import orjson
import tenacity
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.credentials import Credentials
from kubemolt.cluster.errors import UNREACHABLE, ApiError, NoCredentials

MAX_REQUESTS_IN_FLIGHT = 32
REQUEST_SECONDS = 35
CONNECT_SECONDS = 5
JSON = "application/json"
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=1)


def _retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.retry_after if isinstance(error, ApiError) else 0)


_retrying = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: isinstance(error, ApiError) and error.is_transient),
    wait=_retry_delay,
    stop=tenacity.stop_after_attempt(5),
    reraise=True,
)


def _tune(configuration: Configuration) -> None:
    # Each watch keeps a connection, so requests are bounded by a semaphore and not by the pool.
    configuration.connection_pool_maxsize = 0
    # aiohttp would look up the proxy and read ~/.netrc for each request, in a thread.
    configuration.client_session_kwargs = {"trust_env": False}
    # Python would refuse certificates without key identifiers, which older clusters have and kubectl accepts.
    configuration.disable_strict_ssl_verification = True
    server = urlsplit(configuration.host)
    if not (configuration.proxy or proxy_bypass(server.netloc)):
        configuration.proxy = getproxies().get(server.scheme)


class Transport:
    def __init__(self, api: ApiClient, credentials: Credentials) -> None:
        self.credentials = credentials
        self._api = api
        # A connection keeps buffers as large as its largest answer so far, and a watch keeps its connection.
        self._watch_api = ApiClient(api.configuration)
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
            transport = cls(api, credentials)
            async with transport._watch_api:
                yield transport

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
        headers = {"Accept": JSON, "User-Agent": names.NAME} | self.credentials.impersonation | headers
        if authorization := await self.authorization():
            headers["Authorization"] = authorization
        url = f"{self.server}{path}?{urlencode({key: value for key, value in query.items() if value})}"
        try:
            timeout = aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_SECONDS)
            api = self._watch_api if "watch" in query else self._api
            reply = await api.call_api(method, url, headers, body, _request_timeout=timeout)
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
