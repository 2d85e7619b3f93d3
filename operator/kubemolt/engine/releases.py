"""Reads Helm's records, each revision once."""

import asyncio
from collections.abc import Callable

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.resources import SECRETS
from kubemolt.cluster.client import Cluster
from kubemolt.deployers import helm

FETCHED_AT_ONCE = 4
Outcome = helm.Revision | helm.UnreadableRelease | None


class Releases:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._read: dict[str, dict[tuple[str, str], helm.Revision | helm.UnreadableRelease]] = {}
        self._fetching = asyncio.Semaphore(FETCHED_AT_ONCE)
        self._reading: dict[tuple[str, str], asyncio.Task[Outcome]] = {}
        # One release can unpack to 64 MiB.
        self._unpacking = asyncio.Lock()

    async def history(self, namespace: str, release: str | None) -> list[Json]:
        """The metadata of its revisions, newest first."""
        if release is None:
            return []
        query = selectors.as_query(helm.RECORDS | {"name": release})
        secrets = await self._cluster.find(SECRETS, namespace, query, metadata_only=True)
        return helm.histories(secrets).get(release, [])

    async def unpack[T](self, listed: Json, read: Callable[[Json], T]) -> T | None:
        """None if the Secret has changed since it was listed."""
        async with self._fetching:
            secret = await self._cluster.refresh(listed)
            if secret is None or obj.version(secret) != obj.version(listed):
                return None
            async with self._unpacking:
                return await asyncio.to_thread(read, secret)

    async def outcome(self, listed: Json) -> Outcome:
        """All the workloads of a release ask at once, and share one reading."""
        known, key = self._read.setdefault(obj.namespace(listed), {}), (obj.uid(listed), obj.version(listed))
        if key not in known:
            if key not in self._reading:
                self._reading[key] = asyncio.create_task(self._outcome(listed))
                self._reading[key].add_done_callback(lambda _: self._reading.pop(key))
            if outcome := await asyncio.shield(self._reading[key]):
                known[key] = outcome
        return known.get(key)

    async def _outcome(self, listed: Json) -> Outcome:
        try:
            return await self.unpack(listed, helm.read)
        except helm.UnreadableRelease as error:
            # A new one, whose traceback does not hold on to the release.
            return helm.UnreadableRelease(str(error))

    async def read(self, listed: Json | None) -> helm.Revision | None:
        outcome = await self.outcome(listed) if listed else None
        return outcome if isinstance(outcome, helm.Revision) else None

    def keep_only(self, namespace: str, listed: list[Json]) -> None:
        current = {(obj.uid(each), obj.version(each)) for each in listed}
        if kept := {key: value for key, value in self._read.pop(namespace, {}).items() if key in current}:
            self._read[namespace] = kept
