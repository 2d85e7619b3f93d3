"""The updates that are waiting in admission, or were just told to come again.

A retry that arrives while its workload's name is free gets a 404, which no client tries again. So a swap picks a moment
at which the client is waiting, and will be for a while yet.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json

# Enough for a swap on a busy cluster, and for a client to come back.
MARGIN_SECONDS = 5
POLL_SECONDS = 0.02


class _Visit(NamedTuple):
    seconds: float
    ends: float


class Visits:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], _Visit] = {}

    @contextmanager
    def waiting(self, workload: Json, seconds: float) -> Iterator[None]:
        key, now = _key(workload), time.monotonic()
        self._latest = {other: each for other, each in self._latest.items() if each.ends + MARGIN_SECONDS > now}
        visit = self._latest[key] = _Visit(seconds, now + seconds)
        try:
            yield
        finally:
            was_answered = visit.ends > time.monotonic() + POLL_SECONDS
            if was_answered and self._latest.get(key) == visit:
                del self._latest[key]

    async def until_none_is_due(self, workload: Json) -> None:
        while visit := self._latest.get(_key(workload)):
            if not -MARGIN_SECONDS < visit.ends - time.monotonic() < min(MARGIN_SECONDS, visit.seconds / 2):
                return
            await asyncio.sleep(POLL_SECONDS)


def _key(workload: Json) -> tuple[str, str]:
    return obj.namespace(workload), obj.title(workload)
