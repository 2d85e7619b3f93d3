"""Watches a sandbox from ordinary, blocking code."""

import asyncio
import itertools
import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError


@dataclass(frozen=True)
class Sighting:
    time: float
    item: Json
    gone: bool = False


def states(sightings: list[Sighting]) -> Iterator[tuple[float, list[Json]]]:
    """All the objects, after each change."""
    current: dict[str, Json] = {}
    for sighting in list(sightings):
        current[obj.uid(sighting.item)] = sighting.item
        if sighting.gone:
            del current[obj.uid(sighting.item)]
        yield sighting.time, list(current.values())


def ready_endpoints(slices: list[Sighting], service: str) -> list[tuple[float, int]]:
    own = [each for each in slices if obj.labels(each.item).get("kubernetes.io/service-name") == service]

    def count(current: list[Json]) -> int:
        endpoints = (endpoint for each in current for endpoint in each.get("endpoints") or [])
        return len({endpoint["addresses"][0] for endpoint in endpoints if endpoint["conditions"].get("ready")})

    return [(moment, count(current)) for moment, current in states(own)]


def seconds_without(counts: list[tuple[float, int]], until: float) -> float:
    return sum(end - start for (start, count), (end, _) in itertools.pairwise([*counts, (until, 0)]) if count == 0)


class Observer:
    def __init__(self, loop: asyncio.AbstractEventLoop, cluster: Cluster) -> None:
        self._loop = loop
        self.cluster = cluster

    def call[T](self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    @contextmanager
    def recording(self, resource: Resource, namespace: str) -> Iterator[list[Sighting]]:
        """What exists now, and then every change."""
        listing = self.call(self.cluster.listing(resource, namespace))
        sightings = [Sighting(time.monotonic(), item) for item in listing.items]

        async def catch_up() -> str:
            """After the watch broke, as it does when the API server restarts."""
            fresh = await self.cluster.listing(resource, namespace)
            gone = {obj.uid(each.item): each.item for each in sightings}
            sightings.extend(Sighting(time.monotonic(), item) for item in fresh.items)
            gone = obj.without(gone, *map(obj.uid, fresh.items))
            sightings.extend(Sighting(time.monotonic(), item, gone=True) for item in gone.values())
            return fresh.version

        async def follow(version: str) -> None:
            while True:
                with suppress(ApiError):
                    if not version:
                        version = await catch_up()
                    since, version = version, ""
                    async for event in self.cluster.watch(resource, namespace, since):
                        if event["type"] != "BOOKMARK":
                            sightings.append(Sighting(time.monotonic(), event["object"], event["type"] == "DELETED"))
                await asyncio.sleep(0.1)

        following = asyncio.run_coroutine_threadsafe(follow(listing.version), self._loop)
        try:
            yield sightings
        finally:
            following.cancel()


@contextmanager
def observing(kubeconfig: Path) -> Iterator[Observer]:
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    connecting = stack.enter_async_context(Cluster.connect(str(kubeconfig)))
    observer = Observer(loop, asyncio.run_coroutine_threadsafe(connecting, loop).result())
    try:
        yield observer
    finally:
        observer.call(stack.aclose())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
