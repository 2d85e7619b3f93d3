"""Kinds with immutable fields that the operator never recreates, and the safe way to change each."""

from collections.abc import Callable
from dataclasses import dataclass

from kubemolt.api import objects as obj
from kubemolt.api import quantities, resources
from kubemolt.api.objects import Json
from kubemolt.api.values import are_same


@dataclass(frozen=True)
class Untouched:
    changes: Callable[[Json, Json], list[str]]
    """The immutable fields in which two manifests differ."""
    way_out: str
    """`{migrate}` stands for the command that recreates the object."""
    effect: str = ""
    """What recreating it does. Empty where that could lose data, and so is never done."""


def _differing(old: Json, new: Json, defaults: Json) -> list[str]:
    return [
        field
        for field, default in defaults.items()
        if not are_same({field: old.get(field) or default}, {field: new.get(field) or default})
    ]


def _binding(old: Json, new: Json) -> list[str]:
    roles = [[obj.dig(each, "roleRef", part) for part in ("kind", "name")] for each in (old, new)]
    return ["roleRef"] if roles[0] != roles[1] else []


def _storage_class(old: Json, new: Json) -> list[str]:
    defaults = {"provisioner": None, "parameters": None, "reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"}
    return _differing(old, new, defaults)


def _sealed(old: Json, new: Json) -> list[str]:
    fields = dict.fromkeys(("immutable", "data", "binaryData", "stringData") if old.get("immutable") else ())
    return _differing(old, new, fields | {"type": "Opaque"})


def _claim(old: Json, new: Json) -> list[str]:
    before, after = (obj.dig(each, "spec", default={}) for each in (old, new))
    # The cluster fills these in, so a manifest that begins or ceases to name them may mean no change.
    filled = [field for field in ("storageClassName", "volumeName") if field in before and field in after]
    fixed = dict.fromkeys((*filled, "accessModes", "selector", "dataSource", "dataSourceRef"))
    sizes = [quantities.parse(quantities.storage(each)) or 0 for each in (old, new)]
    shrunk = ["resources.requests.storage"] if sizes[1] < sizes[0] else []
    return [f"spec.{field}" for field in (*_differing(before, after, fixed | {"volumeMode": "Filesystem"}), *shrunk)]


_BINDING = Untouched(
    _binding,
    "Give the binding a new name, so that it is created before the old one is deleted. Or deploy again "
    "after: {migrate}",
    "a copy keeps its subjects' old rights until it has been created again",
)
_SEALED = Untouched(
    _sealed,
    "Give it a new name, so that its pods roll over to the new one. Or deploy again after: {migrate}",
    "it is absent for a moment, and running pods keep the old content until they restart",
)
BY_KIND = {
    "RoleBinding": _BINDING,
    "ClusterRoleBinding": _BINDING,
    "ConfigMap": _SEALED,
    "Secret": _SEALED,
    "StorageClass": Untouched(
        _storage_class,
        "Existing volumes do not depend on it. Deploy again after: {migrate}",
        "existing volumes keep their settings, and new claims wait while it is absent",
    ),
    "PersistentVolumeClaim": Untouched(
        _claim,
        "Do not delete it, which can delete its data. Put the old values back, or add a claim of another "
        "name and copy the data. Annotate the old one helm.sh/resource-policy=keep before it leaves a chart",
    ),
}


def find(manifest: Json) -> Untouched | None:
    kind = BY_KIND.get(manifest["kind"])
    return kind if kind and resources.of_kind(manifest["kind"]).describes(manifest) else None
