"""What a plan stores so that any process can finish or undo it."""

import base64
import lzma
from typing import Literal, Self

from pydantic import Field

from kubemolt.api.model import Model
from kubemolt.api.objects import Json

MAX_DECODED_BYTES = 256 * 2**20
# etcd takes 1.5 MiB for an object.
MAX_STORED_BYTES = 1_300_000


class Request(Model):
    """The refused update that a plan was made for."""

    username: str
    resource_version: str
    managed_fields: list[Json]
    paused: bool
    stops_pods_first: bool


class Follower(Model):
    """A field of another object that points at the workload or its pods, and that the plan moves."""

    subject: Json
    field: str
    before: Json
    after: Json
    owners: list[Json]


class Pace(Model):
    surge: int
    unavailable: int


class Packed(Model):
    def encode(self) -> str:
        # xz, because gzip's 32 KiB window misses that every revision repeats a large template.
        return base64.b64encode(lzma.compress(self.model_dump_json(by_alias=True).encode(), preset=1)).decode()

    @classmethod
    def decode(cls, text: str) -> Self:
        return cls.model_validate_json(lzma.LZMADecompressor().decompress(base64.b64decode(text), MAX_DECODED_BYTES))


class Remains(Packed):
    """The snapshot of a plan that retires an orphan."""

    format: Literal[1] = 1
    replica_set: Json | None = None
    pods: list[Json] = Field(default_factory=list)
    """Only where they have no ReplicaSet."""


class Removal(Packed):
    """The snapshot of a plan that removes fields from a pod template."""

    format: Literal[1] = 1
    original: Json
    scheduling: Json
    """The pod spec's nodeSelector, tolerations and affinity afterwards."""


class Snapshot(Packed):
    format: Literal[1] = 1
    original: Json
    """The workload as it was when the plan was made."""
    selector: Json
    fields: Json
    """The wanted pod template and any other wanted fields, with the API server's defaults."""
    replaces_pods: bool = False
    followers: list[Follower] = Field(default_factory=list)
    new_name: str | None = None
    pace: Pace = Pace(surge=1, unavailable=0)
    replicas: int | None = None
    """How many replicas a rename moves. Counted once autoscalers are parked."""
    available: int = 0
    """How many pods were available when the plan was made."""
    ahead: list[str] = Field(default_factory=list)
    """Services that selected only the new labels already. Undoing leaves them alone."""
    created: list[str] = Field(default_factory=list)
    """The UIDs of the workloads that a rename created, or of the last Job."""
    request: Request | None = None
    awaits_request: bool = False
    """Whether the deployer's own update brings the template, and the plan only its labels."""
    target: Json
    """The workload as last read before it was replaced."""
    children: list[Json] = Field(default_factory=list)
    """Its ReplicaSets, at the same moment."""
    history: list[Json] = Field(default_factory=list)
    """Its ControllerRevisions, at the same moment."""
    pods: list[str] = Field(default_factory=list)
    """The UIDs of the pods that it owned itself before the first change."""
    hashes: dict[str, str] = Field(default_factory=dict)
    """By UID, the revision of each pod before it was marked as out of date."""
    owned: list[Json] = Field(default_factory=list)
    """The identity of its other dependents, each with the owner reference to restore."""
    rewriting: list[Json] = Field(default_factory=list)
    """Drained ReplicaSets that are being created again."""
    state: Json = Field(default_factory=dict)
    """The part of the target's status that its controller cannot work out again."""
    intruder: str | None = None
    """The UID of a workload that a deployer created while the name was free. Its status is that of a first release."""
    borrowed: Json = Field(default_factory=dict)
    """The old template, and perhaps selector, of a Rollout that takes them from a Deployment."""
    borrowers: list[str] = Field(default_factory=list)
    """The Rollouts that take their template from the target."""
