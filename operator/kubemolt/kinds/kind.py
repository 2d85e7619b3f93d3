"""What the other layers need to know about a kind of workload."""

from collections.abc import Callable
from dataclasses import dataclass

from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource


@dataclass(frozen=True)
class Kind:
    resource: Resource
    immutable_fields: tuple[str, ...]
    """Dotted paths. Only an update that changes one of them reaches the webhook."""
    rollout_fields: tuple[str, ...]
    """The fields of the spec that say what is rolled out, and how."""
    children: Resource
    hash_label: str
    """The label that tells one revision's pods from another's."""
    revision_annotation: str
    stops_pods_first: Callable[[Json], bool]
    """Whether old pods must be gone before new ones start."""
    is_rolled_out: Callable[[Json], bool]
    has_stalled: Callable[[Json], bool]
