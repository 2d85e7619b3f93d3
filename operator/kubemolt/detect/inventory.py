"""The objects of a namespace that decide whether something in it is an orphan."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.detect import borrowing, lineage
from kubemolt.detect.lineage import Lineage


@dataclass(frozen=True)
class Inventory:
    time: datetime
    replica_sets: list[Json]
    pods: list[Json]
    workloads: list[Json]
    services: list[Json]
    autoscalers: list[Json]
    budgets: list[Json]
    destination_rules: list[Json]
    plans: list[Json]

    @cached_property
    def _by_title(self) -> dict[str, Json]:
        return {obj.title(each): each for each in (*self.workloads, *self.replica_sets)}

    @cached_property
    def _by_controller(self) -> dict[str | None, list[Json]]:
        found = defaultdict(list)
        for each in (*self.replica_sets, *filter(obj.is_active, self.pods)):
            found[obj.controller_uid(each)].append(each)
        return found

    @cached_property
    def loose_pods(self) -> dict[str, list[Json]]:
        """By the name of the ReplicaSet that made them."""
        found = defaultdict(list)
        for pod in filter(obj.is_active, self.pods):
            if origin := lineage.of_loose_pod(pod):
                found[origin.replica_set].append(pod)
        return dict(found)

    def named(self, kind: str, name: str | None) -> Json | None:
        return self._by_title.get(f"{kind} {name}")

    def children(self, owner: Json) -> list[Json]:
        """Its ReplicaSets, or its active pods."""
        return self._by_controller.get(obj.uid(owner), [])

    def successor(self, origin: Lineage) -> Json | None:
        """The workload of the former owner's name. A Rollout often follows a Deployment, or the other way round."""
        found = (self.named(kind.resource.kind, origin.owner) for kind in (origin.kind, *kinds.REPLICATED))
        return next(filter(None, found), None)

    def selector_of(self, workload: Json) -> Json:
        lender = self.named(kinds.DEPLOYMENT.resource.kind, kinds.of(workload).lender(workload))
        return borrowing.selector_of(workload, lender)
