"""The webhook configurations. Their match conditions are what keeps ordinary updates away from kubemolt."""

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api.objects import Json
from kubemolt.api.resources import LEASES, MUTATING_WEBHOOKS, SERVICES, VALIDATING_WEBHOOKS, Resource
from kubemolt.engine.presence import VALIDATING_WEBHOOK
from kubemolt.kinds.kind import Kind

TIMEOUT_SECONDS = 30
MUTATING_TIMEOUT_SECONDS = 10

OPTED_IN = {"matchExpressions": [{"key": names.MODE, "operator": "In", "values": list(names.MODES)}]}
BY_KUBEMOLT = f"request.?options.?fieldManager.orValue('') == '{names.FIELD_MANAGER}'"


def annotation(which: str, key: str) -> str:
    return f"{which}.metadata.?annotations[?'{key}'].orValue('')"


def has_label(key: str) -> str:
    return f"'{key}' in oldObject.metadata.?labels.orValue({{}})"


def rule(resource: Resource, *operations: str, subresource: str = "") -> Json:
    plural = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return {
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": [plural],
        "operations": list(operations),
    }


_MARKER = annotation("object", names.MARKER)
NEW_MARKER = f"{_MARKER} != '' && (oldObject == null || {_MARKER} != {annotation('oldObject', names.MARKER)})"
_IGNORED = " || ".join(f"{annotation(which, names.IGNORE)} == 'true'" for which in ("object", "oldObject"))
_POD_LABELS = "object.spec.?template.?metadata.?labels.orValue({})"
_OFF_SELECTOR = f"""
    size({_POD_LABELS}) > 0 && has(oldObject.spec.selector) && (
    oldObject.spec.selector.?matchLabels.orValue({{}}).exists(key,
      {_POD_LABELS}[?key] != oldObject.spec.selector.matchLabels[?key])
    || oldObject.spec.selector.?matchExpressions.orValue([]).exists(term,
      (term.operator in ['In', 'Exists']) != (term.key in {_POD_LABELS}
        && (!has(term.values) || {_POD_LABELS}[term.key] in term.values))))
"""


_DROPS_BRIDGE = f"""
    oldObject.spec.?template.?metadata.?labels.orValue({{}}).exists(key,
      key.startsWith('{names.BRIDGE_PREFIX}') && !(key in {_POD_LABELS}))
"""


def _workload_condition(kind: Kind) -> str:
    busy = map(has_label, (names.AWAITING, names.PAUSED))
    reasons = " || ".join([kind.trigger, *busy, *([_OFF_SELECTOR, _DROPS_BRIDGE] if kind in kinds.REPLICATED else [])])
    return f"({NEW_MARKER}) || (!({BY_KUBEMOLT}) && !({_IGNORED}) && ({reasons}))"


def _webhook(name: str, client: Json, rules: list[Json], condition: str) -> Json:
    return {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": client,
        "rules": rules,
        "matchConditions": [{"name": "concerns-kubemolt", "expression": " ".join(condition.split())}],
    }


def mutating(client: Json) -> Json:
    held = f"{annotation('oldObject', names.HOLD)} != ''"
    conditions = {kind.resource: _workload_condition(kind) for kind in kinds.ALL}
    moves = "object.spec.?selector != oldObject.spec.?selector"
    conditions[SERVICES] += f" || !({BY_KUBEMOLT}) && ({held} || (!({_IGNORED}) && {moves}))"
    common = {"failurePolicy": "Ignore", "sideEffects": "None", "timeoutSeconds": MUTATING_TIMEOUT_SECONDS}
    webhooks = [
        _webhook(f"{resource.plural}.{names.GROUP}", client, [rule(resource, "UPDATE")], condition)
        | common
        | {"namespaceSelector": OPTED_IN}
        for resource, condition in conditions.items()
    ]
    return MUTATING_WEBHOOKS.type_meta | {"metadata": {"name": names.NAME}, "webhooks": webhooks}


def validating(client: Json) -> Json:
    """It has no namespace selector, so a namespace that opts out between the two passes cannot store a marker."""
    rules = [rule(kind.resource, "CREATE", "UPDATE") for kind in kinds.ALL]
    # The operator tries this on a Lease, the one thing that it may write before any namespace has opted in.
    rules.append(rule(LEASES, "CREATE"))
    settings = {"failurePolicy": "Fail", "sideEffects": "NoneOnDryRun", "timeoutSeconds": TIMEOUT_SECONDS}
    webhook = _webhook(VALIDATING_WEBHOOK, client, rules, NEW_MARKER) | settings
    return VALIDATING_WEBHOOKS.type_meta | {"metadata": {"name": names.NAME}, "webhooks": [webhook]}
