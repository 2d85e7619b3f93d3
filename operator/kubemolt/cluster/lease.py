"""Mutual exclusion between processes, on a Lease that exists only while it is held."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import LEASES
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following

DURATION_SECONDS = 10
RENEW_SECONDS = 2
# The holder stops well before anybody else may start.
GIVE_UP_SECONDS = 8


class LeaseLost(Exception):
    pass


def _spec(holder: str) -> Json:
    renewed = obj.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {"holderIdentity": holder, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": renewed}


async def _acquire(cluster: Cluster, owner: Json, name: str, holder: str) -> Json:
    references = [obj.controller_reference(owner) | {"blockOwnerDeletion": False}] if "kind" in owner else []
    owned = {"ownerReferences": references}
    manifest = LEASES.type_meta | {"metadata": {"namespace": obj.namespace(owner), "name": name} | owned}
    while True:
        try:
            return await cluster.create(manifest | {"spec": _spec(holder)})
        except ApiError as error:
            if not error.already_exists:
                raise
        view = View.of(cluster, manifest)
        async with following(view) as changed:
            # Silence is timed on this clock, so the two hosts' clocks need not agree.
            with suppress(TimeoutError):
                while view.items and obj.dig(view.items[0], "spec", "holderIdentity") != holder:
                    await asyncio.wait_for(changed.wait(), DURATION_SECONDS)
                    changed.clear()
        for lease in view.items:
            try:
                return await cluster.patch(lease, {"metadata": owned, "spec": _spec(holder)}, unchanged=True)
            except ApiError as error:
                if not (error.is_conflict or error.is_missing):
                    raise


async def discard(cluster: Cluster, owner: Json, name: str) -> None:
    """Remove a lease whose work is over, and whose holder did not get to remove it."""
    live = await cluster.get(LEASES, obj.namespace(owner), name)
    if live and obj.controller_uid(live) == obj.uid(owner):
        await cluster.delete(live, unchanged=True)


@asynccontextmanager
async def holding(cluster: Cluster, owner: Json, name: str, holder: str) -> AsyncIterator[None]:
    """Wait for the lease and keep it. The body is cancelled, and LeaseLost raised, if it cannot be renewed.

    For a lease that belongs to no object, `owner` has only a namespace.
    """
    lease = await _acquire(cluster, owner, name, holder)
    loop = asyncio.get_running_loop()

    async def renew(limit: asyncio.Timeout) -> None:
        nonlocal lease
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            started = time.monotonic()
            with suppress(ApiError):
                live = await cluster.reread(lease)
                if live is None or obj.dig(live, "spec", "holderIdentity") != holder:
                    limit.reschedule(loop.time())
                    return
                lease = await cluster.patch(live, {"spec": _spec(holder)}, unchanged=True)
                limit.reschedule(loop.time() + GIVE_UP_SECONDS - (time.monotonic() - started))

    limit = asyncio.timeout(GIVE_UP_SECONDS)
    try:
        async with limit:
            renewal = asyncio.create_task(renew(limit))
            try:
                yield
            finally:
                renewal.cancel()
    except TimeoutError:
        if limit.expired():
            raise LeaseLost from None
        raise
    finally:
        with suppress(ApiError):
            live = await cluster.reread(lease)
            if live and obj.dig(live, "spec", "holderIdentity") == holder:
                await cluster.delete(live, unchanged=True)
