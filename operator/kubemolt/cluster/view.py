"""A live copy of some objects, so that waiting costs one watch and no polling."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError

RELIST_SECONDS = 0.5

type Turn = Callable[[], AbstractAsyncContextManager[object]]


def _key(item: Json) -> str:
    return f"{obj.namespace(item)}/{obj.name(item)}"


class View:
    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespace: str,
        *,
        labels: str = "",
        name: str = "",
        at_least: str = "",
        outline: Callable[[Json], Json] | None = None,
    ) -> None:
        """With `outline`, only metadata is read, and only what that function makes of it is kept.

        `at_least` is a field selector that only saves work: a server that does not know its field sends everything.
        """
        self._metadata_only = outline is not None
        self._kept = outline or (lambda item: item)
        self._cluster = cluster
        self._resource = resource
        self._namespace = namespace
        self._labels, self._fields, self._at_least = labels, f"metadata.name={name}" if name else "", at_least
        self._by_name: dict[str, Json] = {}
        self._version = ""
        self.denial: ApiError | None = None
        """Why it may no longer be listed. It goes on trying."""
        self.removals = 0
        """Grows whenever an object may have gone."""

    @classmethod
    def of(cls, cluster: Cluster, target: Json) -> View:
        """A view of whatever has this object's name."""
        return cls(cluster, resources.of_kind(target["kind"]), obj.namespace(target), name=obj.name(target))

    @property
    def items(self) -> list[Json]:
        return list(self._by_name.values())

    @property
    def _selectors(self) -> tuple[str, str]:
        return self._labels, self._fields or self._at_least

    async def read(self) -> list[Json]:
        try:
            listing = await self._cluster.listing(
                self._resource, self._namespace, *self._selectors, metadata_only=self._metadata_only
            )
        except ApiError as error:
            if not (error.is_bad_request and self._at_least):
                raise
            self._at_least = ""
            return await self.read()
        self._by_name = {_key(item): self._kept(item) for item in listing.items}
        self._version, self.denial = listing.version, None
        self.removals += 1
        return self.items

    async def _follow(self, changed: asyncio.Event, turn: Turn) -> None:
        while True:
            try:
                if not self._version:
                    async with turn():
                        await self.read()
                    changed.set()
                scope = (self._resource, self._namespace, self._version, *self._selectors)
                async for event in self._cluster.watch(*scope, metadata_only=self._metadata_only):
                    item = event["object"] | self._resource.type_meta
                    self._version = obj.version(item)
                    if event["type"] == "BOOKMARK":
                        continue
                    if event["type"] == "DELETED":
                        self._by_name.pop(_key(item), None)
                        self.removals += 1
                    else:
                        self._by_name[_key(item)] = self._kept(item)
                    changed.set()
            except ApiError as error:
                if not (self._version or self.denial) and (error.is_forbidden or error.is_unauthorized):
                    self.denial = error
                    changed.set()
                self._version = ""
                await asyncio.sleep(RELIST_SECONDS)


@asynccontextmanager
async def following(
    *views: View, changed: asyncio.Event | None = None, turn: Turn = nullcontext
) -> AsyncIterator[asyncio.Event]:
    """Keep the views current. The event is set on every change. Each listing waits for its `turn`."""
    async with turn():
        await asyncio.gather(*(view.read() for view in views))
    changed = changed or asyncio.Event()
    tasks = [asyncio.create_task(view._follow(changed, turn)) for view in views]
    try:
        yield changed
    finally:
        for task in tasks:
            task.cancel()


async def until(condition: Callable[[], object], *views: View) -> None:
    async with following(*views) as changed:
        while not condition():
            await changed.wait()
            changed.clear()
