"""Turns the MigrationPlan model into its CustomResourceDefinition."""

from typing import Any

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Spec, Status
from kubemolt.api.resources import CRDS, PLANS

NAME = f"{PLANS.plural}.{names.GROUP}"

_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = [
    {"name": "Kind", "type": "string", "jsonPath": ".spec.target.kind"},
    {"name": "Target", "type": "string", "jsonPath": ".spec.target.name"},
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Restarts", "type": "integer", "jsonPath": ".status.restarts"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Status", "type": "string", "jsonPath": f"{_READY}.message"},
    {"name": "Change", "type": "string", "jsonPath": ".status.change", "priority": 1},
]


def _structural(schema: Any, definitions: Json) -> Any:
    """Kubernetes takes no references, unions or constants."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        referred = definitions[schema["$ref"].rpartition("/")[2]]
        return _structural(referred | obj.without(schema, "$ref"), definitions)
    if "anyOf" in schema:
        return _structural(schema["anyOf"][0] | obj.without(schema, "anyOf"), definitions)
    result = {key: value for key, value in obj.without(schema, "title", "$defs").items() if value is not None}
    if "const" in result:
        result["enum"] = [result.pop("const")]
    if result.get("additionalProperties") is True:
        result["x-kubernetes-preserve-unknown-fields"] = result.pop("additionalProperties")
    if "properties" in result:
        result["properties"] = {key: _structural(value, definitions) for key, value in result["properties"].items()}
    return result | {key: _structural(result[key], definitions) for key in result.keys() & _NESTED}


_NESTED = {"items", "additionalProperties"}


def _schema(model: type[Spec | Status], description: str) -> Json:
    schema = model.model_json_schema()
    return dict(_structural(schema, schema["$defs"])) | {"description": description}


def definition() -> Json:
    schema = {
        "type": "object",
        "description": "A change to a workload's immutable fields, and the record of how kubemolt made it.",
        "required": ["spec"],
        "properties": {
            "spec": _schema(Spec, "What to change."),
            "status": _schema(Status, "The preview, the progress and the snapshot. Only kubemolt writes it."),
        },
    }
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _COLUMNS,
        "schema": {"openAPIV3Schema": schema},
    }
    known_as = {"kind": PLANS.kind, "plural": PLANS.plural, "singular": PLANS.kind.lower(), "shortNames": ["mplan"]}
    spec = {"group": names.GROUP, "scope": "Namespaced", "names": known_as, "versions": [version]}
    return CRDS.type_meta | {"metadata": {"name": NAME}, "spec": spec}
