"""Finds ReplicaSets and pods that a workload left behind. A false finding is an outage, so any excuse will do."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from kubemolt import kinds
from kubemolt.api import argo, names, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.plan import Phase
from kubemolt.api.resources import REPLICA_SETS
from kubemolt.detect import impact, lineage
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.lineage import Lineage
from kubemolt.kinds import rollout


class NotAnOrphan(Exception):
    pass


@dataclass(frozen=True)
class Orphan:
    origin: Lineage
    replica_set: Json | None
    """None where only its pods are left."""
    pods: list[Json]
    successor: Json | None

    @property
    def name(self) -> str:
        return self.origin.replica_set

    @property
    def identity(self) -> str:
        return obj.uid(self.replica_set) if self.replica_set else self.name

    @property
    def replicas(self) -> int:
        return obj.replicas(self.replica_set) if self.replica_set else len(self.pods)

    @property
    def running_labels(self) -> list[Labels]:
        coming = [obj.pod_labels(self.replica_set)] if self.replica_set and self.replicas else []
        return [*coming, *map(obj.labels, self.pods)]


def find(inventory: Inventory) -> list[Orphan]:
    suspects = [obj.name(each) for each in inventory.replica_sets if lineage.is_suspect(each)]
    found = []
    for name in sorted({*suspects, *inventory.loose_pods}):
        with suppress(NotAnOrphan):
            found.append(examine(inventory, name))
    return found


def examine(inventory: Inventory, name: str, *, is_retiring: bool = False) -> Orphan:
    """The orphan of this name. One that still has its owner stays one while a plan scales it down."""
    replica_set = inventory.named(REPLICA_SETS.kind, name)
    if replica_set:
        origin, pods = lineage.of_replica_set(replica_set), inventory.children(replica_set)
    elif pods := _unwanted(inventory, inventory.loose_pods.get(name, [])):
        origin = lineage.of_loose_pod(pods[0])
    else:
        raise NotAnOrphan("it does not exist, and has left no pod")
    if origin is None:
        raise NotAnOrphan("no Deployment or Rollout made it")
    orphan = Orphan(origin, replica_set, pods, inventory.successor(origin))
    excuse = _excuse_of_replica_set(inventory, orphan, replica_set, is_retiring) if replica_set else None
    if excuse := excuse or _excuse_of_successor(inventory, orphan) or _excuse_of_traffic(inventory, origin):
        raise NotAnOrphan(excuse)
    return orphan


def _unwanted(inventory: Inventory, pods: list[Json]) -> list[Json]:
    wanted = [obj.selector(each) for each in inventory.replica_sets]
    return [pod for pod in pods if not any(selectors.matches(each, obj.labels(pod)) for each in wanted)]


def _excuse_of_replica_set(inventory: Inventory, orphan: Orphan, replica_set: Json, is_retiring: bool) -> str | None:
    if obj.is_ignored(replica_set):
        return f"it is annotated {names.IGNORE}"
    if obj.is_deleting(replica_set) or names.RESERVED_FOR in obj.annotations(replica_set):
        return "it is being deleted or migrated"
    if _has_time_left(replica_set, inventory.time):
        return f"its {argo.SCALE_DOWN_DEADLINE} lies ahead"
    if owners := obj.owners(replica_set):
        owner = orphan.successor
        is_rollouts = (
            owner and kinds.of(owner) is kinds.ROLLOUT and [each["uid"] for each in owners] == [obj.uid(owner)]
        )
        is_stuck = is_retiring or (lineage.has_blank_deadline(replica_set) and orphan.replicas)
        if not (owner and is_rollouts and is_stuck and kinds.ROLLOUT.is_healthy(owner)):
            return f"it belongs to {owners[0]['kind']} {owners[0]['name']}"
        return None
    for workload in inventory.workloads:
        if (selector := inventory.selector_of(workload)) and selectors.matches(selector, obj.labels(replica_set)):
            return f"{obj.title(workload)} selects it, and will adopt it"
    return None


def _has_time_left(replica_set: Json, now: datetime) -> bool:
    deadline = obj.annotations(replica_set).get(argo.SCALE_DOWN_DEADLINE)
    try:
        return bool(deadline and datetime.fromisoformat(deadline) > now)
    except ValueError, TypeError:
        return True


def _excuse_of_successor(inventory: Inventory, orphan: Orphan) -> str | None:
    origin, successor = orphan.origin, orphan.successor
    for each in inventory.plans:
        is_migrating = obj.dig(each, "status", "phase") == Phase.RUNNING and not plan.retires(each)
        if is_migrating and origin.owner in (each["spec"]["target"]["name"], each["spec"].get("newName")):
            return f"MigrationPlan {obj.name(each)} is migrating its workload"
    if successor is None:
        return None
    if obj.is_ignored(successor):
        return f"{obj.title(successor)} is annotated {names.IGNORE}"
    if obj.is_deleting(successor) or not inventory.selector_of(successor):
        return f"{obj.title(successor)} is being deleted, or lacks its Deployment"
    if kinds.of(successor) is kinds.ROLLOUT:
        if origin.hash in rollout.hashes_in_use(successor):
            return f"the status of {obj.title(successor)} names its revision"
        if orphan.running_labels and not rollout.is_at_rest(successor):
            return f"{obj.title(successor)} is in an update, a pause, an abort or an analysis"
    return None


def _excuse_of_traffic(inventory: Inventory, origin: Lineage) -> str | None:
    routes = [(service, obj.selector(service)) for service in inventory.services]
    routes += impact.subsets(inventory.destination_rules)
    steered = (route for route, labels in routes if labels.get(origin.kind.hash_label) == origin.hash)
    return next((f"{obj.title(route)} selects its revision" for route in steered), None)
