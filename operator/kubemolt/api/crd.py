"""Turns the MigrationPlan model into its CustomResourceDefinition."""

from typing import Any

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Spec, Status
from kubemolt.api.resources import CRDS, PLANS, ROLLOUTS, TARGETS

NAME = f"{PLANS.plural}.{names.GROUP}"

_READY = '.status.conditions[?(@.type=="Ready")]'
_COLUMNS = [
    {"name": "Kind", "type": "string", "jsonPath": ".spec.target.kind"},
    {"name": "Target", "type": "string", "jsonPath": ".spec.target.name"},
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Restarts", "type": "integer", "jsonPath": ".status.restarts"},
    {"name": "CPU", "type": "string", "jsonPath": ".status.orphan.cpu", "priority": 1},
    {"name": "Memory", "type": "string", "jsonPath": ".status.orphan.memory", "priority": 1},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Status", "type": "string", "jsonPath": f"{_READY}.message"},
    {"name": "Change", "type": "string", "jsonPath": ".status.change", "priority": 1},
]


_CONTENT = ("target", "selector", "fields", "strategy", "newName", "pods", "remove")


def _rule(rule: str, path: str, message: str) -> Json:
    return {"rule": rule, "fieldPath": path, "message": message}


def _unchanged(field: str, spec: str = "") -> str:
    new, old = f"self{spec}.{field}", f"oldSelf{spec}.{field}"
    return f"has({new}) == has({old}) && (!has({new}) || {new} == {old})"


_API_VERSIONS = {each.kind: each.api_version for each in TARGETS}
_IS_RENAME = "self.strategy == 'Rename'"
_IS_RETIRE = "self.strategy == 'Retire'"
_IS_REMOVE = "self.strategy == 'Remove'"
_SELECTS = " || ".join(
    f"has(self.selector.{p}) && size(self.selector.{p}) > 0" for p in ("matchLabels", "matchExpressions")
)
_SPEC_RULES = [
    _rule(
        f"self.target.apiVersion == {_API_VERSIONS}[self.target.kind]",
        ".target.apiVersion",
        f"is {ROLLOUTS.api_version} for a Rollout, batch/v1 for a Job, v1 for a Service, and apps/v1 for other kinds",
    ),
    _rule(
        f"self.target.kind in ['Deployment', 'Rollout'] || !({_IS_RENAME}) && self.pods == 'Keep'",
        ".strategy",
        "Rename and pods: Replace apply only to a Deployment or a Rollout",
    ),
    _rule(
        f"!(self.target.kind in ['Job', 'Service']) || !has(self.selector) && !({_IS_REMOVE})",
        ".target.kind",
        "a Job or a Service is changed through fields alone",
    ),
    _rule(f"({_IS_RENAME}) == has(self.newName)", ".newName", "is needed by the strategy Rename, and only by that"),
    _rule("!has(self.newName) || self.newName != self.target.name", ".newName", "must differ from the target's name"),
    _rule(
        f"({_IS_RETIRE}) == (self.target.kind == 'ReplicaSet')",
        ".strategy",
        "is Retire for a ReplicaSet, and only then",
    ),
    _rule(
        f"!({_IS_RETIRE} || {_IS_REMOVE}) || !has(self.selector) && !has(self.fields) && self.pods == 'Keep'",
        ".strategy",
        "Retire takes no selector, fields or pods, and nor does Remove",
    ),
    _rule(f"({_IS_REMOVE}) == has(self.remove)", ".remove", "is needed by the strategy Remove, and only by that"),
    _rule(
        "self.strategy != 'Recreate' || has(self.selector) || has(self.fields)",
        ".selector",
        "is needed by the strategy Recreate, unless fields changes another immutable field",
    ),
    _rule(f"!has(self.selector) || {_SELECTS}", ".selector", "must not be empty"),
    _rule(f"!({_IS_RENAME}) || self.pods == 'Keep'", ".pods", "does not apply to Rename, which replaces pods in steps"),
    _rule(
        "!has(self.selector) || !has(self.selector.matchLabels) || self.selector.matchLabels.all(key, "
        f"size(key) <= 317 && key.matches(r'^{selectors.KEY_PATTERN}$'))",
        ".selector.matchLabels",
        "has a key that is not a valid label key",
    ),
    _rule(
        "!has(self.selector) || !has(self.selector.matchExpressions) || self.selector.matchExpressions.all(term, "
        "(term.operator in ['In', 'NotIn']) == (has(term.values) && size(term.values) > 0))",
        ".selector.matchExpressions",
        "In and NotIn need values, and Exists and DoesNotExist take none",
    ),
    *(
        _rule(
            f"!self.approved || {_unchanged(field)}",
            f".{field}",
            "cannot change under an approval: set approved to false",
        )
        for field in _CONTENT
    ),
    _rule("self.target == oldSelf.target", ".target", "cannot change: create another plan"),
]
_NOT_STARTED = "!has(oldSelf.status) || !(has(oldSelf.status.startedAt) || has(oldSelf.status.finishedAt))"
_PLAN_RULES = [
    _rule(
        f"{_NOT_STARTED} || {_unchanged(field, '.spec')}", f".spec.{field}", "cannot change once the plan has started"
    )
    for field in (*_CONTENT, "approved")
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
        "x-kubernetes-validations": _PLAN_RULES,
        "properties": {
            "spec": _schema(Spec, "What to change.") | {"x-kubernetes-validations": _SPEC_RULES},
            "status": _schema(Status, "The preview, the progress and the snapshot. Only kubemolt writes it."),
        },
    }
    version = {
        "name": names.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": _COLUMNS,
        "selectableFields": [{"jsonPath": ".status.phase"}],
        "schema": {"openAPIV3Schema": schema},
    }
    known_as = {"kind": PLANS.kind, "plural": PLANS.plural, "singular": PLANS.kind.lower(), "shortNames": ["mplan"]}
    spec = {"group": names.GROUP, "scope": "Namespaced", "names": known_as, "versions": [version]}
    return CRDS.type_meta | {"metadata": {"name": NAME}, "spec": spec}
