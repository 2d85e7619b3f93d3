"""Label selectors, with the API server's meaning."""

import re
from collections import defaultdict
from collections.abc import Iterable

from kubemolt.api import argo, names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels

_NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
KEY_PATTERN = rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}"
_KEY = re.compile(KEY_PATTERN)
_VALUE = re.compile(rf"({_NAME})?")
_TERM = re.compile(
    rf"(?P<negated>!\s*(?=[^=( ]+$))?(?P<key>{KEY_PATTERN})"
    rf"(\s*(?P<operator>==?|!=)\s*(?P<value>({_NAME})?)|\s+(?P<listing>in|notin)\s*\((?P<values>[\w\s.,-]*)\))?"
)


def contains(wanted: Labels, labels: Labels) -> bool:
    return wanted.items() <= labels.items()


def selects(service_selector: Labels, labels: Labels) -> bool:
    """A Service without a selector selects nothing."""
    return bool(service_selector) and contains(service_selector, labels)


def matches(selector: Json, labels: Labels) -> bool:
    return contains(selector.get("matchLabels") or {}, labels) and all(
        _satisfies(expression, labels) for expression in selector.get("matchExpressions") or []
    )


def _satisfies(expression: Json, labels: Labels) -> bool:
    key, operator = str(expression["key"]), str(expression["operator"])
    if operator in ("Exists", "DoesNotExist"):
        return (key in labels) == (operator == "Exists")
    return (labels.get(key) in (expression.get("values") or [])) == (operator == "In")


def keys(selector: Json) -> set[str]:
    return {*(selector.get("matchLabels") or {}), *(term["key"] for term in selector.get("matchExpressions") or [])}


def describe(selector: Json) -> str:
    """The selector as kubectl prints it."""
    terms = [f"{key}={value}" for key, value in sorted((selector.get("matchLabels") or {}).items())]
    for term in selector.get("matchExpressions") or []:
        key, operator = term["key"], term["operator"]
        listed = f"{key} {operator.lower()} ({','.join(term.get('values') or [])})"
        terms.append({"Exists": key, "DoesNotExist": f"!{key}"}.get(operator, listed))
    return ",".join(terms)


def parse(text: str) -> Json:
    """The selector that kubectl's -l would take this for."""
    labels: Labels = {}
    terms: list[Json] = []
    for part in re.split(r",(?![^(]*\))", text):
        if (match := _TERM.fullmatch(part.strip())) is None:
            raise ValueError(f"{part.strip()!r} is not a term such as app=web, app!=web, app in (a,b), app or !app")
        negated, key, operator, value, listing, values = match.group(
            "negated", "key", "operator", "value", "listing", "values"
        )
        if operator in ("=", "==") and labels.setdefault(key, value) != value:
            raise ValueError(f"{key} is given two values")
        if operator == "!=" or listing:
            listed = [each.strip() for each in values.split(",")] if listing else [value]
            terms.append({"key": key, "operator": "In" if listing == "in" else "NotIn", "values": listed})
        elif not operator:
            terms.append({"key": key, "operator": "DoesNotExist" if negated else "Exists"})
    return {part: value for part, value in (("matchLabels", labels), ("matchExpressions", terms)) if value}


def is_valid(labels: Labels) -> bool:
    return all(_KEY.fullmatch(key) and _VALUE.fullmatch(value) for key, value in labels.items())


def as_query(labels: Labels) -> str:
    if not is_valid(labels):
        raise ValueError(f"not valid labels: {labels!r}")
    return describe({"matchLabels": labels})


def unsteered(selector: Labels) -> Labels:
    return obj.without(selector, argo.HASH)


def of_service(service: Json) -> Labels:
    """Without the hash by which Argo Rollouts steers traffic. That stays its own, so no hold reads or writes it."""
    return unsteered(obj.selector(service))


def steering(service: Json) -> Labels:
    return obj.without(obj.selector(service), *of_service(service))


def bridges(labels: Labels) -> Labels:
    return {key: value for key, value in labels.items() if key.startswith(names.BRIDGE_PREFIX)}


def unbridged(labels: Labels) -> Labels:
    return {key: value for key, value in labels.items() if not key.startswith(names.BRIDGE_PREFIX)}


class LabelIndex:
    """Names with their labels, so that a thousand selectors need not each try a thousand."""

    def __init__(self, labelled: Iterable[tuple[str, Labels]]) -> None:
        self._by_label: defaultdict[tuple[str, str], list[tuple[str, Labels]]] = defaultdict(list)
        for each in labelled:
            for label in each[1].items():
                self._by_label[label].append(each)

    def selected_by(self, selector: Labels) -> set[str]:
        candidates = min((self._by_label.get(label, []) for label in selector.items()), key=len, default=[])
        return {name for name, labels in candidates if contains(selector, labels)}
