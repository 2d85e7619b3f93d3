"""Lists what a scan needs from many namespaces at once, and keeps little of it."""

from collections import defaultdict
from dataclasses import dataclass, field

import orjson

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.resources import NAMESPACES, PLANS, PODS, REPLICA_SETS, SECRETS, Resource
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.reading import Reading
from kubemolt.deployers import helm
from kubemolt.detect import lineage
from kubemolt.engine.context import together

_HELMS = selectors.as_query(helm.RECORDS)


@dataclass
class Tally:
    """Of one namespace."""

    packed: list[bytes] = field(default_factory=list)
    """Its workloads, Services and plans. As JSON they take a tenth of the memory."""
    pod_labels: set[tuple[tuple[str, str], ...]] = field(default_factory=set)
    records: list[Json] = field(default_factory=list)
    has_suspects: bool = False

    def keep(self, item: Json) -> None:
        # orjson leaves its buffer as large as it grew.
        self.packed.append(bytes(memoryview(orjson.dumps(item))))

    def note_replica_set(self, item: Json) -> None:
        self.has_suspects = self.has_suspects or lineage.is_suspect(item)

    def note_pod(self, item: Json) -> None:
        self.has_suspects = self.has_suspects or bool(lineage.of_loose_pod(item))
        if not obj.is_deleting(item):
            self.pod_labels.add(tuple(obj.labels(item).items()))

    def note_record(self, item: Json) -> None:
        self.records.append(obj.with_metadata(item, managedFields=None, annotations=None))

    def unpacked(self) -> list[Json]:
        return list(map(orjson.loads, self.packed))


_WHOLE = (*(kind.resource for kind in kinds.ALL), PLANS)
_BY_METADATA = {REPLICA_SETS: Tally.note_replica_set, PODS: Tally.note_pod, SECRETS: Tally.note_record}


class Census:
    def __init__(self, cluster: Reading) -> None:
        self._cluster = cluster
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)

    async def take(self, namespace: str) -> None:
        """An empty name stands for all."""
        await together(self._count(resource, namespace) for resource in (*_BY_METADATA, *_WHOLE))

    async def _count(self, resource: Resource, namespace: str) -> None:
        cluster, note = self._cluster, _BY_METADATA.get(resource, Tally.keep)
        labels = _HELMS if resource == SECRETS else ""
        try:
            async for page in cluster.pages(resource, namespace, labels, metadata_only=resource in _BY_METADATA):
                for item in page.items:
                    note(self.tallies[obj.namespace(item)], item)
        except ApiError as error:
            if await cluster.means_absence(error, resource):
                return
            if not error.is_forbidden:
                raise
            if namespace:
                cluster.unseen[resource].add(namespace)
            else:
                await together(self._count(resource, each) for each in await self._namespaces())

    async def _namespaces(self) -> list[str]:
        """For a caller who may read only some."""
        try:
            return list(map(obj.name, await self._cluster.find(NAMESPACES, "", metadata_only=True)))
        except ApiError as error:
            if not error.is_forbidden:
                raise
            return [self._cluster.credentials.namespace]
