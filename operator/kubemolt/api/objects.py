"""Accessors for Kubernetes objects, which stay plain JSON so that unknown fields survive."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from kubemolt.api import names

Json = dict[str, Any]
Labels = dict[str, str]

_SET_BY_SERVER = frozenset(
    {
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "managedFields",
        "selfLink",
    }
)


def dig(value: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def name(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def namespace(obj: Json) -> str:
    return str(obj["metadata"].get("namespace", ""))


def uid(obj: Json) -> str:
    return str(obj["metadata"]["uid"])


def version(obj: Json) -> str:
    return str(obj["metadata"].get("resourceVersion", ""))


def generation(obj: Json) -> int:
    return int(obj["metadata"].get("generation", 0))


def title(obj: Json) -> str:
    return f"{obj['kind']} {name(obj)}"


def identity(obj: Json) -> Json:
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}


def labels(obj: Json) -> Labels:
    return dict(dig(obj, "metadata", "labels", default={}))


def annotations(obj: Json) -> Labels:
    return dict(dig(obj, "metadata", "annotations", default={}))


def finalizers(obj: Json) -> list[str]:
    return list(dig(obj, "metadata", "finalizers", default=[]))


def others_finalizers(obj: Json) -> list[str]:
    return [each for each in finalizers(obj) if each != names.FINALIZER]


def owners(obj: Json) -> list[Json]:
    return list(dig(obj, "metadata", "ownerReferences", default=[]))


def controller_uid(obj: Json) -> str | None:
    return next((owner["uid"] for owner in owners(obj) if owner.get("controller")), None)


def controller_reference(obj: Json) -> Json:
    identity = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": name(obj), "uid": uid(obj)}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def is_deleting(obj: Json) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def is_frozen(obj: Json) -> bool:
    """Whether kubemolt keeps the object terminating, which stops its controller from acting."""
    return is_deleting(obj) and names.FINALIZER in finalizers(obj)


def is_ignored(obj: Json) -> bool:
    return annotations(obj).get(names.IGNORE) == "true"


def is_observed(obj: Json) -> bool:
    observed = str(dig(obj, "status", "observedGeneration"))  # A Rollout's is a string.
    return observed.isdecimal() and int(observed) >= generation(obj)


def template(workload: Json) -> Json:
    return dict(dig(workload, "spec", "template", default={}))


def pod_spec(workload: Json) -> Json:
    return dict(dig(workload, "spec", "template", "spec", default={}))


def pod_labels(workload: Json) -> Labels:
    return labels(template(workload))


def selector(obj: Json) -> Json:
    return dict(dig(obj, "spec", "selector", default={}))


def replicas(workload: Json) -> int:
    return int(dig(workload, "spec", "replicas", default=0))


def claims(obj: Json, *path: str) -> list[Json]:
    """The entries of managedFields that own the field at this path."""
    entries = dig(obj, "metadata", "managedFields", default=[])
    return [entry for entry in entries if dig(entry, "fieldsV1", *path) is not None]


def managers(obj: Json, *path: str) -> set[str]:
    return {entry.get("manager", "") for entry in claims(obj, *path)}


def has_finished(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_active(pod: Json) -> bool:
    return not is_deleting(pod) and not has_finished(pod)


def is_ready(pod: Json) -> bool:
    return is_active(pod) and has_condition(pod, "Ready")


def has_condition(obj: Json, *types: str) -> bool:
    """Whether any of these is true."""
    return any(c["type"] in types and c["status"] == "True" for c in dig(obj, "status", "conditions", default=[]))


def mode(namespace: Json | None) -> str | None:
    """How a Namespace has opted in, if it has."""
    value: str | None = dig(namespace, "metadata", "labels", names.MODE)
    return value if value in names.MODES else None


def with_metadata(obj: Json, **fields: Any) -> Json:
    """A shallow copy with these metadata fields replaced. Empty ones are dropped, as the API server drops them."""
    merged = dig(obj, "metadata", default={}) | fields
    return obj | {"metadata": {key: value for key, value in merged.items() if value}}


def with_spec(obj: Json, /, **fields: Any) -> Json:
    return obj | {"spec": {key: value for key, value in (obj["spec"] | fields).items() if value is not None}}


def with_pod_labels(workload: Json, wanted: Labels) -> Json:
    if wanted == pod_labels(workload):
        return workload
    return with_spec(workload, template=with_metadata(template(workload), labels=wanted))


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def as_manifest(obj: Json) -> Json:
    """The object as a client would send it to create it."""
    return without(obj, "status") | {"metadata": without(obj["metadata"], *_SET_BY_SERVER)}


def replacing(old: Json, new: Json) -> Json:
    """The merge patch that turns one flat map into another."""
    return dict.fromkeys(old.keys() - new.keys()) | {key: value for key, value in new.items() if old.get(key) != value}


def merged(target: Json, patch: Json) -> Json:
    """Two merge patches as one."""
    both = {key: merged(target[key], patch[key]) for key in patch if isinstance(patch[key], dict) and key in target}
    return target | patch | both


def difference(old: Json, new: Json) -> Json:
    """The merge patch that turns one object into another."""
    return {
        key: difference(old[key], value) if isinstance(value, dict) and isinstance(old.get(key), dict) else value
        for key, value in replacing(old, new).items()
    }


def patched(target: Json, patch: Json) -> Json:
    """What the API server makes of a merge patch."""
    result = dict(target)
    for key, value in patch.items():
        result[key] = patched(target.get(key) or {}, value) if isinstance(value, dict) else value
        if result[key] is None or (value and not result[key]):
            del result[key]
    return result


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]


def now() -> datetime:
    return datetime.now(UTC)
