"""The manifests of the plans that kubemolt writes itself."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import PLANS

MAX_NAME_PREFIX = 200


def plan_name(target: Json, *distinguishing: object) -> str:
    return f"{obj.name(target)[:MAX_NAME_PREFIX].rstrip('.')}-{obj.digest(*distinguishing)}"


def plan_for(target: Json, name: str, origin: str, spec: Json) -> Json:
    metadata: Json = {"name": name, "namespace": obj.namespace(target), "labels": {names.ORIGIN: origin}}
    if spec.get("approved"):
        metadata["finalizers"] = [names.FINALIZER]
    content = {key: value for key, value in spec.items() if value != {}}
    reference = {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": obj.name(target)}
    return PLANS.type_meta | {"metadata": metadata, "spec": content | {"target": reference}}
