"""Tells from its metadata alone which workload made a ReplicaSet or a pod that has lost its owner."""

from dataclasses import dataclass

from kubemolt import kinds
from kubemolt.api import argo, names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.kinds.kind import Kind

# The field managers of the controller manager, as distributions name it, and of Argo Rollouts.
_CONTROLLERS = ("kube-controller-manager", "k3s", "kubelite", "rollouts-controller", "argo-rollouts", names.NAME)


@dataclass(frozen=True)
class Lineage:
    kind: Kind
    owner: str
    hash: str

    @property
    def replica_set(self) -> str:
        return f"{self.owner}-{self.hash}"

    @property
    def query(self) -> str:
        return f"{self.kind.hash_label}={self.hash}"

    def __str__(self) -> str:
        return f"{self.kind.resource.kind} {self.owner}"


def editors(live: Json, *path: str) -> set[str]:
    """Those other than controllers who wrote this field."""
    return {manager for manager in obj.managers(live, *path) if not manager.startswith(_CONTROLLERS)}


def _lineage(live: Json, replica_set: str, *born_with: str) -> Lineage | None:
    """A copy made by hand has the name and the labels too, but not the field manager."""
    if not obj.managers(live, *born_with) or editors(live, *born_with):
        return None
    for kind in kinds.REPLICATED:
        value = obj.labels(live).get(kind.hash_label)
        if value and replica_set.endswith(f"-{value}"):
            return Lineage(kind, replica_set.removesuffix(f"-{value}"), value)
    return None


def of_replica_set(replica_set: Json) -> Lineage | None:
    found = _lineage(replica_set, obj.name(replica_set), "f:spec", "f:selector")
    return found if found and found.kind.revision_annotation in obj.annotations(replica_set) else None


def of_loose_pod(pod: Json) -> Lineage | None:
    if obj.owners(pod) or obj.is_deleting(pod) or obj.is_ignored(pod):
        return None
    return _lineage(pod, pod["metadata"].get("generateName", "").removesuffix("-"), "f:metadata", "f:generateName")


def has_blank_deadline(replica_set: Json) -> bool:
    return obj.annotations(replica_set).get(argo.SCALE_DOWN_DEADLINE) == ""


def is_suspect(replica_set: Json) -> bool:
    """Whether it is worth reading the namespace to learn if this is an orphan."""
    is_loose = not obj.owners(replica_set) or has_blank_deadline(replica_set)
    is_exempt = obj.is_ignored(replica_set) or names.RESERVED_FOR in obj.annotations(replica_set)
    return is_loose and not is_exempt and of_replica_set(replica_set) is not None
