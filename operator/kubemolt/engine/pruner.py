"""Deletes finished plans, by age and by their number for one workload."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from datetime import datetime, timedelta

import structlog

from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.objects import Json
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import Context, mode_of

BATCH_SECONDS = 1

log = structlog.get_logger()


class Pruner:
    def __init__(self, context: Context) -> None:
        self._cluster = context.cluster
        self._settings = context.settings
        self._finished: defaultdict[tuple[str, str], dict[str, tuple[datetime, Json]]] = defaultdict(dict)
        self._news = asyncio.Event()

    def notice(self, stored: Json, *, deleted: bool) -> None:
        key, status = (obj.namespace(stored), obj.title(plan.target_of(stored))), plan.status_of(stored)
        self._finished[key].pop(obj.uid(stored), None)
        if status.finished_at and not deleted:
            identity = obj.with_metadata(obj.identity(stored), resourceVersion=obj.version(stored))
            self._finished[key][obj.uid(stored)] = status.finished_at, identity
            self._news.set()
        if not self._finished[key]:
            del self._finished[key]

    async def run(self) -> None:
        keep_for = self._settings.keep_plans_for
        while True:
            self._news.clear()
            wait = keep_for
            for group in list(self._finished.values()):
                for rank, (finished, identity) in enumerate(
                    sorted(group.values(), key=lambda each: each[0], reverse=True)
                ):
                    left = finished + keep_for - obj.now()
                    if rank >= self._settings.keep_plans or left <= timedelta():
                        await self._prune(identity)
                    else:
                        wait = min(wait, left)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), wait.total_seconds())
            await asyncio.sleep(BATCH_SECONDS)

    async def _prune(self, identity: Json) -> None:
        try:
            if await mode_of(self._cluster, obj.namespace(identity)):
                # Somebody may just have asked for it to be undone.
                await self._cluster.delete(identity, unchanged=True)
        except ApiError as error:
            log.info("a finished plan was not pruned", plan=obj.name(identity), cause=str(error))
