"""Deletes finished plans, by age and by their number for one workload."""

import asyncio
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import structlog

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import Context, mode_of

BATCH_SECONDS = 1

log = structlog.get_logger()


@dataclass(frozen=True)
class _Finished:
    at: datetime
    identity: Json
    kept_for: Json | None
    """The target of a plan that the operator made and that was undone. Without the plan, it would be made again."""


def _outline(stored: Json, finished_at: datetime) -> _Finished:
    is_memory = plan.phase_of(stored) == Phase.ROLLED_BACK and plan.origin_of(stored) not in (None, names.ADMISSION)
    identity = obj.with_metadata(obj.identity(stored), resourceVersion=obj.version(stored))
    return _Finished(finished_at, identity, plan.target_of(stored) if is_memory else None)


class Pruner:
    def __init__(self, context: Context) -> None:
        self._cluster = context.cluster
        self._settings = context.settings
        self._finished: defaultdict[tuple[str, str], dict[str, _Finished]] = defaultdict(dict)
        self._news = asyncio.Event()

    def notice(self, stored: Json, *, deleted: bool) -> None:
        key, status = (obj.namespace(stored), obj.title(plan.target_of(stored))), plan.status_of(stored)
        self._finished[key].pop(obj.uid(stored), None)
        if status.finished_at and not deleted:
            self._finished[key][obj.uid(stored)] = _outline(stored, status.finished_at)
            self._news.set()
        if not self._finished[key]:
            del self._finished[key]

    def keep_only(self, uids: Set[str]) -> None:
        for group in self._finished.values():
            for uid in group.keys() - uids:
                del group[uid]

    async def run(self) -> None:
        keep_for = self._settings.keep_plans_for
        while True:
            self._news.clear()
            wait = keep_for
            for group in list(self._finished.values()):
                for rank, finished in enumerate(sorted(group.values(), key=lambda each: each.at, reverse=True)):
                    left = finished.at + keep_for - obj.now()
                    if rank >= self._settings.keep_plans or left <= timedelta():
                        await self._prune(finished.identity, finished.kept_for)
                    else:
                        wait = min(wait, left)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), wait.total_seconds())
            await asyncio.sleep(BATCH_SECONDS)

    async def _prune(self, identity: Json, kept_for: Json | None) -> None:
        try:
            may_act = await mode_of(self._cluster, obj.namespace(identity))
            if may_act and not (kept_for and await self._cluster.reread(kept_for)):
                # Somebody may just have asked for it to be undone.
                await self._cluster.delete(identity, unchanged=True)
        except ApiError as error:
            log.info("a finished plan was not pruned", plan=obj.name(identity), cause=str(error))
