"""What every part of the engine shares."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import TypeVar

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.resources import NAMESPACES
from kubemolt.cluster.client import Cluster
from kubemolt.detect.holds import Timer

T = TypeVar("T")


class HoldTimers:
    """A hold's timer starts again when kubemolt does, and when an update that may need it arrives."""

    def __init__(self, duration: timedelta) -> None:
        self._duration = duration
        self._started = obj.now()
        self._restarted: dict[str, datetime] = {}

    def restart(self, namespace: str) -> None:
        self._restarted[namespace] = obj.now()

    def of(self, namespace: str) -> Timer:
        return Timer(self._duration, self._restarted.get(namespace, self._started))


@dataclass(frozen=True)
class Settings:
    identity: str
    """Names this process in leases. A restart under the same name resumes its plans at once."""
    service_hold: timedelta = timedelta(seconds=30)
    answer_within: timedelta = timedelta(seconds=25)
    """How long a request is kept in admission. The API server allows a webhook 30 s."""
    keep_plans: int = 10
    """How many finished plans each workload keeps."""
    keep_plans_for: timedelta = timedelta(days=30)
    update_within: timedelta = timedelta(seconds=10)
    """How long an admitted update may take to land before the migration is undone."""

    @cached_property
    def hold_timers(self) -> HoldTimers:
        return HoldTimers(self.service_hold)


async def mode_of(cluster: Cluster, namespace: str) -> str | None:
    live = await cluster.get(NAMESPACES, "", namespace)
    mode = obj.labels(live).get(names.MODE) if live else None
    return mode if mode in names.MODES else None


async def is_going(cluster: Cluster, namespace: str) -> bool:
    live = await cluster.get(NAMESPACES, "", namespace)
    return live is None or obj.is_deleting(live)


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like gather, but an error is raised only once every job has ended, so a retry never runs beside one."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
