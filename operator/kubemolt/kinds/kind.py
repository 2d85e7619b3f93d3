"""What the other layers need to know about a kind that kubemolt migrates.

`children` picks the mechanism. Pods are kept through their ReplicaSets, or are adopted again along with their
ControllerRevisions. Any other kind is simply created again.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource
from kubemolt.api.values import are_same

Hindrance = Literal["", "Paused", "RolloutStalled"]


class Kind(ABC):
    resource: Resource
    children: Resource
    immutable_fields: tuple[str, ...]
    """Of the spec."""
    rollout_fields: tuple[str, ...] = ()
    """The fields of the spec that say what is rolled out, and how."""
    defaults: ClassVar[Json] = {}
    """What the API server fills into the spec, for comparing manifests without it."""
    allocated_fields: tuple[str, ...] = ()
    """Those that the API server fills in if they are blank, with a value that nothing else has."""
    dependents: tuple[Resource, ...] = ()
    """What its controller creates beside the children, and finds again by their owner."""
    claim_field = ""
    """The field of the spec from which its controller makes PersistentVolumeClaims."""
    hash_label = ""
    """The label that tells one revision's pods from another's."""
    revision_annotation = ""
    steers_services = False
    """Whether its controller writes to Services, and has to lose sight of it before it goes."""
    runs_once = False
    """Whether creating it again does its work again."""
    has_memory = False
    """Whether its status holds what its controller cannot work out again."""
    silent_failure = ""
    """What happens where the API server accepts a change to its immutable fields."""
    resume_command = ""
    undo_command = ""

    # What changes.

    @property
    def trigger(self) -> str:
        """The CEL condition under which an update reaches the webhook."""
        return " || ".join(f"object.spec.?{field} != oldObject.spec.?{field}" for field in self.immutable_fields)

    def selector(self, workload: Json) -> Json:
        """The selector that its pods have to follow."""
        return obj.selector(workload)

    def changes(self, live: Json, wanted: Json) -> Json:
        """The wanted values of the fields that no update can change."""
        return differences(live, wanted, self.immutable_fields)

    def may_be_mutable(self, live: Json) -> bool:
        """Whether the API server allows some of those changes in this object, and so has to be asked."""
        return False

    def as_new(self, workload: Json) -> Json:
        """The manifest that creates it."""
        return obj.as_manifest(workload)

    def completed(self, update: Json, live: Json) -> Json:
        """The update, with what the API server generated and a manifest does not have."""
        return update

    def needs_consent(self, live: Json, wanted: Json) -> list[str]:
        """Why an update waits for approval even in auto mode."""
        return []

    def notes(self, before: Json, after: Json) -> list[str]:
        return []

    def objections(self, before: Json, after: Json, claims: list[Json]) -> list[str]:
        """Why these fields cannot be changed safely."""
        return []

    def blockers(
        self, workload: Json, owned: list[Json], *, rolls: bool, replaces_pods: bool, renames: bool
    ) -> list[str]:
        """Why it cannot be migrated as it is now. `rolls` says whether more than the selector's labels change."""
        return []

    # Its controller.

    def pausing(self, workload: Json) -> Json:
        """The patch after which its controller starts no rollout."""
        return {}

    def resuming(self, workload: Json) -> Json:
        return {}

    def is_paused(self, workload: Json) -> bool:
        """Whether its spec already does what `pausing` would."""
        return False

    def has_caught_up(self, workload: Json) -> bool:
        """Whether its controller has said all that it will about this generation."""
        return obj.is_observed(workload) or obj.is_deleting(workload)

    def may_be_frozen(self, workload: Json) -> bool:
        """Whether a pass of its controller that is under way can do no harm once the pods have other labels."""
        return True

    def memory(self, workload: Json) -> Json:
        """The status for its replacement."""
        return {}

    def remembering(self, memory: Json, replacement: Json) -> Json:
        return memory | (replacement.get("status") or {})

    # Its pods.

    @abstractmethod
    def is_healthy(self, workload: Json) -> bool:
        """Whether the current revision is promoted and every replica of it is available."""

    def hindrance(self, workload: Json) -> Hindrance:
        return ""

    def size(self, workload: Json) -> int:
        return obj.replicas(workload)

    def available(self, workload: Json) -> int:
        return count(workload, "availableReplicas")

    def is_rolled_out(self, workload: Json) -> bool:
        return self.is_healthy(workload) and self.is_replaced(workload)

    def is_replaced(self, workload: Json) -> bool:
        """Whether every pod that its strategy replaces is of the current revision."""
        counts = {count(workload, "replicas"), count(workload, "updatedReplicas")}
        return obj.is_observed(workload) and counts == {obj.replicas(workload)}

    # For kinds with ReplicaSets.

    def surge_limits(self, workload: Json) -> Json:
        """maxSurge and maxUnavailable."""
        return {}

    def stops_pods_first(self, workload: Json) -> bool:
        """Whether old pods must be gone before new ones start."""
        return False

    def controller_labels(self, child: Json) -> set[str]:
        """The keys that the controller adds to this child's pod template."""
        return {self.hash_label}

    def lender(self, workload: Json) -> str | None:
        """The Deployment that it takes its pod template from."""
        return None

    # For kinds that own their pods.

    def adopts(self, workload: Json, pod: Json) -> bool:
        """Whether its controller takes this pod, if that has no other and matches the selector."""
        return True

    def replaces(self, workload: Json, pod: Json) -> bool:
        """Whether its strategy replaces this pod once that is out of date."""
        return bool(obj.dig(workload, "spec", "updateStrategy", "type") != "OnDelete")

    def outgrows(self, workload: Json, pod: Json) -> bool:
        """Whether the pod has to restart for a field outside the template."""
        return False

    def outgrows_pods(self, before: Json, after: Json) -> bool:
        """Whether this change makes it so for the pods that it had."""
        return False

    def revision_labels(self, workload: Json, history: list[Json], pod: Json) -> dict[str, str | None]:
        """The patch after which the pod is exactly as current for the replacement as it was before."""
        return {}

    def claims(self, workload: Json, found: list[Json]) -> list[Json]:
        """Those of these PersistentVolumeClaims that its controller made."""
        return []

    def expansions(self, before: Json, after: Json, claims: list[Json]) -> list[tuple[Json, str]]:
        """The claims whose template has grown, each with that size."""
        return []


def count(workload: Json, field: str) -> int:
    return int(obj.dig(workload, "status", field, default=0))


def differences(live: Json, wanted: Json, fields: tuple[str, ...] | None = None) -> Json:
    """The wanted value of each of these fields of the spec that differs, or of any. None stands for a removal."""
    old, new = live["spec"], wanted["spec"]
    return {
        field: new.get(field)
        for field in fields or sorted(old.keys() | new.keys())
        if not are_same({field: old.get(field)}, {field: new.get(field)})
    }
