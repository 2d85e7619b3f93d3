"""The manifests of the plans that kubemolt writes itself."""

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import PLANS

MAX_NAME_PREFIX = 200


def plan_name(target: Json, *distinguishing: object) -> str:
    return f"{obj.name(target)[:MAX_NAME_PREFIX].rstrip('.')}-{obj.digest(*distinguishing)}"


def plan_for(target: Json, name: str, origin: str | None, spec: Json) -> Json:
    metadata: Json = {
        "name": name,
        "namespace": obj.namespace(target),
        "labels": {names.ORIGIN: origin} if origin else {},
    }
    if spec.get("approved"):
        metadata["finalizers"] = [names.FINALIZER]
    content = {key: value for key, value in spec.items() if value != {}}
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": obj.name(target)}
    return PLANS.type_meta | {"metadata": metadata, "spec": content | {"target": reference}}


def fields_of(live: Json, wanted: Json) -> Json:
    """What a plan needs in order to roll the update out by itself, once somebody approves it."""
    kind = kinds.of(live)
    changes = obj.without(kind.changes(live, wanted), *(["selector"] if kind.selector(live) else []))
    return {key: wanted["spec"][key] for key in kind.rollout_fields if key in wanted["spec"]} | changes
