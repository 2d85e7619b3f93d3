"""What every part of the engine shares."""

import asyncio
import os
import socket
from collections import Counter
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import NAMESPACES
from kubemolt.cluster.client import Cluster
from kubemolt.detect.holds import Timer
from kubemolt.engine.background import Background
from kubemolt.engine.grants import Grants
from kubemolt.engine.inventories import Inventories
from kubemolt.engine.leadership import Leadership
from kubemolt.engine.releases import Releases
from kubemolt.engine.visits import Visits

GRANTING_TURN_SECONDS = 0.1


class HoldTimers:
    """A hold's timer starts again when a replica begins to lead, and when an update that may need it arrives."""

    def __init__(self, duration: timedelta) -> None:
        self._duration = duration
        self._started = obj.now()
        self._restarted: dict[str, datetime] = {}

    def restart(self, namespace: str) -> None:
        self._restarted[namespace] = obj.now()

    def restart_all(self) -> None:
        self._started, self._restarted = obj.now(), {}

    def of(self, namespace: str) -> Timer:
        return Timer(self._duration, self._restarted.get(namespace, self._started))


def process_identity() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


@dataclass(frozen=True)
class Settings:
    identity: str
    """Names this process in leases. A restart under the same name resumes its plans at once."""
    home: str
    """The operator's own namespace."""
    # A process that only runs plans needs none of the rest.
    service_hold: timedelta = timedelta(seconds=30)
    answer_within: timedelta = timedelta()
    """How long a request is kept in admission. The API server allows a webhook 30 s."""
    keep_plans: int = 1
    """How many finished plans each workload keeps."""
    keep_plans_for: timedelta = timedelta(days=1)
    update_within: timedelta = timedelta()
    """How long an admitted update may take to land before the migration is undone."""
    orphan_grace: timedelta = timedelta()
    """How long an orphan must stand beyond doubt before it is retired without approval."""
    max_retiring: int = 5


class Context:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster = cluster
        self.settings = settings
        self.hold_timers = HoldTimers(settings.service_hold)
        self.visits = Visits()
        self.moving_services: Counter[tuple[str, str]] = Counter()
        """By namespace and name, those whose hold a step is writing at this moment."""
        self.background = Background()
        self.inventories = Inventories(cluster)
        self.releases = Releases(cluster)
        self.grants = Grants(cluster, settings.home)
        self.leadership = Leadership(cluster, settings.home, settings.identity)

    async def await_rights(self, namespace: str) -> None:
        """Its turn is short, since a binding that is refused is tried again for seconds."""
        async with self.background.turn(GRANTING_TURN_SECONDS):
            await self.grants.ensure(namespace)

    async def mode_of(self, namespace: str) -> str | None:
        """How far plans may act there."""
        return await mode_of(self.cluster, namespace)

    async def acts_in(self, namespace: str) -> bool:
        """Also in one that has just opted out, until its plans have ended."""
        return bool(await self.mode_of(namespace)) or await self.grants.exist(namespace)

    def holder(self, stored: Json) -> str:
        """How this process signs the leases that it takes for a plan."""
        return f"{self.settings.identity}/{obj.uid(stored)}"


async def mode_of(cluster: Cluster, namespace: str) -> str | None:
    return obj.mode(await cluster.get(NAMESPACES, "", namespace))


async def is_going(cluster: Cluster, namespace: str) -> bool:
    live = await cluster.get(NAMESPACES, "", namespace)
    return live is None or obj.is_deleting(live)


async def cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    """Returns once they have ended."""
    cancelled = [task for task in tasks if task.cancel()]
    await asyncio.gather(*cancelled, return_exceptions=True)


async def together[T](jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like gather, but an error is raised only once every job has ended, so a retry never runs beside one."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
