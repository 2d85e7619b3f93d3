"""Gives Kopf a session with the operator's own credentials."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

import aiohttp
import kopf

from kubemolt.api import objects as obj
from kubemolt.api.resources import CSVS, PLANS, ROLLOUTS, SERVICES, Resource
from kubemolt.cluster.client import Cluster

# Kopf keeps what it is given, so it is sent back for a fresh token well before one can expire.
LIFETIME = timedelta(minutes=5)
RETRY_SECONDS = 5
_OPTIONAL = (ROLLOUTS.path(), CSVS.path())
_COUNTED = (PLANS, SERVICES)


async def _until_served(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """A watch gets 404 before Kopf has noticed that its CRD is gone, and Kopf would exit on that."""
    while (response := await send(request)).status == 404 and request.url.path.endswith(_OPTIONAL):
        response.release()
        await asyncio.sleep(RETRY_SECONDS)
    return response


async def session(
    cluster: Cluster, watch_began: Callable[[str], None], listed: Callable[[Resource, set[str]], None]
) -> kopf.AiohttpSession:
    """`listed` is given the UIDs of each whole list, since Kopf does not report what went while it was not watching."""
    pages: dict[Resource, set[str]] = {}

    async def noting(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        response = await send(request)
        if response.ok and "watch" in request.url.query:
            watch_began(request.url.path)
        elif response.ok and (
            resource := next((each for each in _COUNTED if request.url.path.endswith(each.path())), None)
        ):
            page = await response.json()
            earlier = pages.pop(resource, set()) if "continue" in request.url.query else set()
            pages[resource] = earlier | set(map(obj.uid, page.get("items") or []))
            if not page["metadata"].get("continue"):
                listed(resource, pages.pop(resource))
        return response

    authorization = await cluster.authorization()
    return kopf.AiohttpSession(
        server=cluster.server,
        aiohttp_session=aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=cluster.tls),
            headers={"Authorization": authorization} if authorization else {},
            middlewares=[_until_served, noting],
        ),
        expiration=obj.now() + LIFETIME if authorization else None,
    )
