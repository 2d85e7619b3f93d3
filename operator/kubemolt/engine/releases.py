"""Reads Helm's records, each revision once."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.resources import SECRETS
from kubemolt.cluster.client import Cluster
from kubemolt.deployers import helm

T = TypeVar("T")


class Releases:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._read: dict[str, dict[tuple[str, str], helm.Revision | helm.UnreadableRelease]] = {}
        # One release can unpack to 64 MiB.
        self._unpacking = asyncio.Lock()

    async def history(self, namespace: str, release: str | None) -> list[Json]:
        """The metadata of its revisions, newest first."""
        if release is None:
            return []
        query = selectors.as_query(helm.RECORDS | {"name": release})
        secrets = await self._cluster.find(SECRETS, namespace, query, metadata_only=True)
        return helm.histories(secrets).get(release, [])

    async def unpack(self, listed: Json, read: Callable[[Json], T]) -> T | None:
        """None if the Secret has changed since it was listed."""
        async with self._unpacking:
            secret = await self._cluster.refresh(listed)
            is_same = secret and obj.version(secret) == obj.version(listed)
            return await asyncio.to_thread(read, secret) if secret and is_same else None

    async def outcome(self, listed: Json) -> helm.Revision | helm.UnreadableRelease | None:
        known, key = self._read.setdefault(obj.namespace(listed), {}), (obj.uid(listed), obj.version(listed))
        if key not in known:
            try:
                if revision := await self.unpack(listed, helm.read):
                    known[key] = revision
            except helm.UnreadableRelease as error:
                # A new one, whose traceback does not hold on to the release.
                known[key] = helm.UnreadableRelease(str(error))
        return known.get(key)

    async def read(self, listed: Json | None) -> helm.Revision | None:
        outcome = await self.outcome(listed) if listed else None
        return outcome if isinstance(outcome, helm.Revision) else None

    def keep_only(self, namespace: str, listed: list[Json]) -> None:
        current = {(obj.uid(each), obj.version(each)) for each in listed}
        if kept := {key: value for key, value in self._read.pop(namespace, {}).items() if key in current}:
            self._read[namespace] = kept
