"""Compares values as Kubernetes does. A custom resource is stored as written, and a manifest has no defaults."""

from typing import Any

from kubemolt.api import objects as obj
from kubemolt.api import quantities

_USERS_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels")
# Go leaves these out when they are false or zero. For other fields that differs from being absent.
_ZERO_IS_ABSENT = frozenset(
    {"readOnly", "hostNetwork", "hostPID", "hostIPC", "hostPort", "stdin", "stdinOnce", "tty", "divisor"}
    | {"initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"}
)
_EMPTY_SELECTS_ALL = ("labelSelector", "namespaceSelector")


def _plain(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if key in ("sizeLimit", "divisor"):
        return quantities.parse(value)
    if not isinstance(value, dict) or key in _USERS_MAPS:
        return value
    if key in ("limits", "requests", "overhead"):
        return {resource: quantities.parse(amount) for resource, amount in value.items()}
    fields = {field: _plain(each, field) for field, each in value.items()}
    return {field: each for field, each in fields.items() if not _is_absent(field, each)}


def _is_absent(field: str, value: Any) -> bool:
    if value == {}:
        return field not in _EMPTY_SELECTS_ALL
    return not value if field in _ZERO_IS_ABSENT else value in (None, "", [])


def are_same(first: Any, second: Any) -> bool:
    return first == second or bool(_plain(first) == _plain(second))


def contains(live: Any, declared: Any) -> bool:
    """Whether a live value has all that a manifest declares, whatever defaults and others have added."""
    if declared is None or live == declared:
        return True
    if isinstance(declared, dict):
        return all(contains(obj.dig(live, key), value) for key, value in declared.items())
    if isinstance(declared, list):
        items = live if isinstance(live, list) else []
        return all(item in items or any(contains(each, item) for each in items) for item in declared)
    if live is None:
        return not declared
    return (amount := quantities.parse(declared)) is not None and amount == quantities.parse(live)
