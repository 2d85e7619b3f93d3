"""The points at which a swap needs the children."""

from collections.abc import Awaitable

from kubemolt.api.objects import Json, Labels
from kubemolt.cluster.client import Cluster
from kubemolt.engine.run import Run
from kubemolt.planning.migration import Migration

type Trials = dict[str, Awaitable[object]]


class Custody:
    async def survey(self, cluster: Cluster, live: Json) -> Json:
        """The fields of the snapshot that record its children."""
        return {}

    async def pods(self, cluster: Cluster, migration: Migration) -> list[Json]:
        return []

    def trials(self, cluster: Cluster, migration: Migration, bridges: Labels, own_pods: list[Json]) -> Trials:
        """A dry run of each coming write to a child, by what it would be called in a refusal."""
        return {}

    async def reserve(self, run: Run, live: Json) -> None:
        """Keep anything else from adopting the children that are about to lose their owner."""

    async def collect(self, run: Run, frozen: Json) -> Json:
        """`survey` again, with what the controller made at the last moment."""
        return {}

    async def unreserve(self, run: Run) -> None:
        """The workload stays after all, or is gone for good."""

    async def attach(self, run: Run, live: Json) -> None:
        """Give the children to the replacement, whose controller does nothing until it has them."""
