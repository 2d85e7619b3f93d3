"""Keeps a search running in each namespace that has opted in."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable

import structlog

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import cancel
from kubemolt.engine.supervisor import Supervisor

RETRY_SECONDS = 5

log = structlog.get_logger()


class Search(ABC):
    sought: str

    def __init__(self, supervisor: Supervisor, namespace: str) -> None:
        self._context = supervisor.context
        self._cluster = supervisor.cluster
        self._supervisor = supervisor
        self._namespace = namespace
        self._news = asyncio.Event()

    @abstractmethod
    async def _until_opted_out(self) -> None: ...

    def look_again(self) -> None:
        self._news.set()

    async def run(self) -> None:
        structlog.contextvars.bind_contextvars(namespace=self._namespace)
        while True:
            try:
                await self._context.await_rights(self._namespace)
                return await self._until_opted_out()
            except Exception as error:
                is_expected = isinstance(error, ApiError)
                log.warning(f"could not look for {self.sought}", cause=str(error), exc_info=not is_expected)
                await asyncio.sleep(RETRY_SECONDS)

    async def _write(self, write: Awaitable[Json | None]) -> Json | None:
        """Another replica, or a person, may be first."""
        try:
            return await write
        except ApiError as error:
            if error.is_conflict or error.is_missing:
                return None
            raise


class Patrol:
    def __init__(self, supervisor: Supervisor, search: type[Search]) -> None:
        self._supervisor = supervisor
        self._search = search
        self._running: dict[str, tuple[Search, asyncio.Task[None]]] = {}

    def covers(self, namespace: str) -> bool:
        return namespace in self._running and not self._running[namespace][1].done()

    def notice_namespace(self, namespace: Json, *, deleted: bool) -> None:
        name = obj.name(namespace)
        _, task = self._running.get(name, (None, None))
        if deleted or obj.is_deleting(namespace) or not obj.mode(namespace):
            if task:
                task.cancel()
                del self._running[name]
        elif task is None or task.done():
            search = self._search(self._supervisor, name)
            self._running[name] = search, asyncio.create_task(self._supervisor.context.leadership.whenever(search.run))
        else:
            self.look_again(name)

    def look_again(self, namespace: str) -> None:
        if namespace in self._running:
            self._running[namespace][0].look_again()

    async def stop(self) -> None:
        await cancel(task for _, task in self._running.values())
