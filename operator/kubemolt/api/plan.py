"""The MigrationPlan resource. The CRD is generated from these classes."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.model import Model
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import CLAIMS, STATEFUL_SETS
from kubemolt.api.selectors import KEY_PATTERN

DEFAULT_TIMEOUT_SECONDS = 600
# What the approver of a plan without a preview must be able to change, beside the workload.
PRESUMED_TOUCHES = {
    "Recreate": ("services", "poddisruptionbudgets"),
    "Rename": ("services", "poddisruptionbudgets", "horizontalpodautoscalers"),
    "Retire": (),
    "Remove": (),
}

ObjectName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
_AFFINITY = r"affinity(\.[A-Za-z]{1,63}){0,2}"
SchedulingField = Annotated[
    str, Field(max_length=330, pattern=rf"^(nodeSelector(\.{KEY_PATTERN})?|tolerations(\.[0-9]{{1,4}})?|{_AFFINITY})$")
]
LabelValue = Annotated[str, Field(max_length=63, pattern=r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$")]


class Phase(StrEnum):
    AWAITING_APPROVAL = "AwaitingApproval"
    BLOCKED = "Blocked"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    ROLLED_BACK = "RolledBack"
    FAILED = "Failed"
    SUPERSEDED = "Superseded"


WAITING = (Phase.AWAITING_APPROVAL, Phase.BLOCKED)
FINISHED = (Phase.SUCCEEDED, Phase.ROLLED_BACK, Phase.FAILED, Phase.SUPERSEDED)


class StepName(StrEnum):
    PAUSE_ROLLOUTS = "PauseRollouts"
    FREEZE = "Freeze"
    BRIDGE_SERVICES = "BridgeServices"
    MOVE_PODS = "MovePods"
    RELABEL_PODS = "RelabelPods"
    REMOVE_PODS = "RemovePods"
    REPLACE = "Replace"
    AWAIT_UPDATE = "AwaitUpdate"
    MOVE_ROLLOUTS = "MoveRollouts"
    STOP_OLD_PODS = "StopOldPods"
    EXPAND_CLAIMS = "ExpandClaims"
    OUTDATE_PODS = "OutdatePods"
    DRAIN = "Drain"
    SHIFT_REPLICAS = "ShiftReplicas"
    RETIRE_SOURCE = "RetireSource"
    TIDY = "Tidy"
    AWAIT_CLAIMS = "AwaitClaims"
    AWAIT_SERVICES = "AwaitServices"
    SCALE_DOWN = "ScaleDown"
    DELETE = "Delete"
    EVICT = "Evict"
    RESTORE = "Restore"
    REMOVE_FIELDS = "RemoveFields"
    RESTORE_FIELDS = "RestoreFields"


# Until one of these is done, some pods are still on their way to the new labels.
MOVING = (StepName.DRAIN, StepName.SHIFT_REPLICAS)


# Until these are done, no other plan can tell what the workload will be.
SWAPPING = (StepName.REPLACE, StepName.STOP_OLD_PODS, StepName.RETIRE_SOURCE)


class Target(Model):
    api_version: Literal["apps/v1", "argoproj.io/v1alpha1", "batch/v1", "v1"]
    """The workload's API version."""
    kind: Literal["Deployment", "Rollout", "StatefulSet", "DaemonSet", "Job", "Service", "ReplicaSet"]
    """The workload's kind. A ReplicaSet that no longer exists stands for the pods that it left."""
    name: ObjectName
    """The workload's name, in the plan's namespace."""


class Requirement(Model):
    key: Annotated[str, Field(max_length=317, pattern=f"^{KEY_PATTERN}$")]
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is tested."""
    values: Annotated[list[LabelValue], Field(max_length=1000)] | None = None
    """The values, for In and NotIn."""


class Selector(Model):
    match_labels: Annotated[dict[str, LabelValue], Field(max_length=200)] | None = None
    """Labels that every pod has."""
    match_expressions: Annotated[list[Requirement], Field(max_length=200)] | None = None
    """Requirements that every pod meets."""

    def to_terms(self) -> Json:
        """As the API server stores it."""
        return {key: value for key, value in self.to_json().items() if value}


class Spec(Model):
    target: Target
    """The workload to migrate."""
    selector: Selector | None = None
    """The wanted selector. Unless `fields` has a template, the pods' labels follow it."""
    fields: Json | None = None
    """Other fields of the workload's spec, such as template or serviceName. Each replaces that field whole."""
    strategy: Literal["Recreate", "Rename", "Retire", "Remove"] = "Recreate"
    """Recreate keeps the workload's name. Rename moves its replicas to a new one. Retire removes an orphan.
    Remove takes fields out of the pod template."""
    remove: Annotated[list[SchedulingField], Field(min_length=1, max_length=200)] | None = None
    """For Remove: fields of the pod spec, such as nodeSelector.disk, tolerations.0 or affinity.nodeAffinity."""
    new_name: ObjectName | None = None
    """The new workload's name, for Rename."""
    pods: Literal["Keep", "Replace"] = "Keep"
    """For Recreate. Keep restarts a pod only where the change needs it. Replace stops all, then starts new ones."""
    approved: bool = False
    """The plan runs only when this is true."""
    undo: bool = False
    """Set to true to take back a plan that is running or has succeeded."""
    timeout_seconds: Annotated[int, Field(ge=1, le=86400)] = DEFAULT_TIMEOUT_SECONDS
    """How long the plan may run before it is undone."""


class Step(Model):
    name: StepName
    """The step's name."""
    description: str
    """What the step does."""
    finished_at: datetime | None = None
    """When the step finished. Absent until then."""


class Condition(Model):
    type: str
    """Ready, Reconciling or Stalled."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """Why, in one word."""
    message: str
    """Why, for a person."""
    observed_generation: int
    """The plan's generation that this describes."""
    last_transition_time: datetime
    """When the condition's status last changed."""


class Finding(Model):
    former_owner: str
    """The kind and name of the workload that it came from."""
    replicas: int
    """How many pods it runs."""
    cpu: str
    """The CPU that those pods request, together."""
    memory: str
    """The memory that those pods request, together."""
    doubts: list[str] = Field(default_factory=list)
    """Why something in the namespace may still need it."""


class Status(Model):
    phase: Phase | None = None
    """Where the plan stands."""
    observed_generation: int | None = None
    """The plan's generation that this status describes."""
    conditions: list[Condition] = Field(default_factory=list)
    """Ready, and Reconciling or Stalled while they hold."""
    change: str | None = None
    """What changes, such as the old and the new selector."""
    target_revision: str | None = None
    """A digest of the target's UID and pod template. An approval holds only while they stay the same."""
    restarts: int | None = None
    """How many pods the change restarts."""
    restarting: list[str] = Field(default_factory=list)
    """The names of those pods, up to 100."""
    touches: list[str] = Field(default_factory=list)
    """The resources that the plan changes. Approving it needs the right to change each."""
    pod_labels: Labels | None = None
    """The labels that the workload's pods are given."""
    services: list[str] = Field(default_factory=list)
    """The Services that kubemolt keeps on the pods."""
    notes: list[str] = Field(default_factory=list)
    """What else the change affects, such as a budget or a policy that stops matching."""
    orphan: Finding | None = None
    """For Retire: what was found."""
    steps: list[Step] = Field(default_factory=list)
    """The steps, in order."""
    undo_steps: list[Step] = Field(default_factory=list)
    """The steps that restore the snapshot. Empty unless the plan is undone."""
    undo_cause: str | None = None
    """Why the plan is undone."""
    started_at: datetime | None = None
    """When the plan began to run."""
    finished_at: datetime | None = None
    """When the plan reached its last phase."""
    snapshot: str | None = None
    """The workload and its ReplicaSets before the change, as JSON compressed with xz and encoded in base64."""

    @property
    def current_steps(self) -> list[Step]:
        return self.undo_steps or self.steps

    @property
    def next_step(self) -> Step | None:
        return next((step for step in self.current_steps if step.finished_at is None), None)

    def has_yet_to(self, *steps: StepName) -> bool:
        pending = (step.name for step in self.current_steps if step.finished_at is None)
        return self.phase == Phase.RUNNING and any(name in steps for name in pending)


def spec_of(plan: Json) -> Spec:
    return Spec.model_validate(plan["spec"])


def status_of(plan: Json) -> Status:
    return Status.model_validate(plan.get("status") or {})


def presumed_touches(spec: Spec) -> list[str]:
    may_expand = spec.target.kind == STATEFUL_SETS.kind and spec.fields is not None
    return [*PRESUMED_TOUCHES[spec.strategy], *([CLAIMS.plural] if may_expand else [])]


def origin_of(plan: Json) -> str | None:
    """Why kubemolt made it. None for a plan that a person wrote."""
    return obj.labels(plan).get(names.ORIGIN)


def phase_of(plan: Json) -> str | None:
    phase: str | None = obj.dig(plan, "status", "phase")
    return phase


def wants_undoing(stored: Json) -> bool:
    """Whether a plan that has succeeded has a request to undo it that has not been answered."""
    conditions = obj.dig(stored, "status", "conditions", default=[])
    is_new = obj.dig(stored, "status", "observedGeneration") != stored["metadata"]["generation"]
    is_open = is_new or not any(each["reason"] == "UndoRefused" for each in conditions)
    has_succeeded = obj.dig(stored, "status", "phase") == Phase.SUCCEEDED and not obj.is_deleting(stored)
    return has_succeeded and bool(stored["spec"].get("undo")) and is_open


def is_over(plan: Json) -> bool:
    """Whether nothing is left to do for it, clearing up included."""
    return phase_of(plan) in FINISHED and names.FINALIZER not in obj.finalizers(plan) and not wants_undoing(plan)


def has_done_as_asked(plan: Json) -> bool:
    return phase_of(plan) == (Phase.ROLLED_BACK if plan["spec"].get("undo") else Phase.SUCCEEDED)


def retires(plan: Json) -> bool:
    return bool(plan["spec"].get("strategy") == "Retire")


def is_for(plan: Json, workload: Json) -> bool:
    target = plan["spec"]["target"]
    return target["kind"] == workload["kind"] and obj.name(workload) in (target["name"], plan["spec"].get("newName"))


def target_of(plan: Json) -> Json:
    """Enough of the target to read it or name it."""
    target = plan["spec"]["target"]
    metadata = {"name": target["name"], "namespace": obj.namespace(plan)}
    return {"apiVersion": target["apiVersion"], "kind": target["kind"], "metadata": metadata}
