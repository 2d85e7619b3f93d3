"""What the other layers need to know about a kind of workload."""

from abc import ABC, abstractmethod
from typing import Literal

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import REPLICA_SETS, Resource

Hindrance = Literal["", "Paused", "RolloutStalled"]


class Kind(ABC):
    resource: Resource
    immutable_fields: tuple[str, ...]
    """Dotted paths. Only an update that changes one of them reaches the webhook."""
    rollout_fields = ("template", "strategy", "minReadySeconds")
    """The fields of the spec that say what is rolled out, and how."""
    children = REPLICA_SETS
    dependents: tuple[Resource, ...] = ()
    """What its controller creates beside the children, and finds again by their owner."""
    hash_label: str
    """The label that tells one revision's pods from another's."""
    revision_annotation: str
    is_stateful = False
    """Whether its controller keeps decisions in the status, and in the selectors of Services."""
    resume_command: str
    undo_command: str

    @abstractmethod
    def pausing(self, workload: Json) -> Json:
        """The patch after which its controller starts no rollout."""

    @abstractmethod
    def resuming(self, workload: Json) -> Json: ...

    @abstractmethod
    def is_paused(self, workload: Json) -> bool:
        """Whether its spec already does what `pausing` would."""

    @abstractmethod
    def has_caught_up(self, workload: Json) -> bool:
        """Whether its controller has said all that it will about this generation."""

    @abstractmethod
    def is_healthy(self, workload: Json) -> bool:
        """Whether the current revision is promoted and every replica of it is available."""

    @abstractmethod
    def hindrance(self, workload: Json) -> Hindrance: ...

    @abstractmethod
    def surge_limits(self, workload: Json) -> Json:
        """maxSurge and maxUnavailable."""

    def is_rolled_out(self, workload: Json) -> bool:
        return self.is_healthy(workload) and self.is_replaced(workload)

    def is_replaced(self, workload: Json) -> bool:
        """Whether every pod is of the current revision."""
        counts = {obj.dig(workload, "status", count, default=0) for count in ("replicas", "updatedReplicas")}
        return obj.is_observed(workload) and counts == {obj.replicas(workload)}

    def stops_pods_first(self, workload: Json) -> bool:
        """Whether old pods must be gone before new ones start."""
        return False

    def controller_labels(self, child: Json) -> set[str]:
        """The keys that the controller adds to this child's pod template."""
        return {self.hash_label}

    def lender(self, workload: Json) -> str | None:
        """The Deployment that it takes its pod template from."""
        return None

    def has_state(self, workload: Json) -> bool:
        """Whether its status holds its controller's decisions."""
        return False

    def blockers(
        self, workload: Json, owned: list[Json], *, rolls: bool, replaces_pods: bool, renames: bool
    ) -> list[str]:
        """`rolls` says whether the template changes in more than its selector's labels."""
        return []


def available(workload: Json) -> int:
    return int(obj.dig(workload, "status", "availableReplicas", default=0))
