"""Scheduling fields that a workload has and its manifest does not."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.values import contains
from kubemolt.deployers import applied, helm

FIELDS = ("nodeSelector", "tolerations", "affinity")
POD_SPEC = ("f:spec", "f:template", "f:spec")
MAX_VALUE_SHOWN = 120


@dataclass(frozen=True)
class Leftover:
    path: str
    value: Any
    cause: str

    def __str__(self) -> str:
        value = json.dumps(self.value, sort_keys=True)
        return f"{self.path} ({value if len(value) <= MAX_VALUE_SHOWN else value[:MAX_VALUE_SHOWN] + '...'})"


def scheduling(workload: Json) -> Json:
    return {key: value for key, value in obj.pod_spec(workload).items() if key in FIELDS and value}


def _steps(path: str) -> list[str]:
    """A label's key may hold dots."""
    return path.split(".", 1 if path.startswith("nodeSelector") else -1)


def _paths(live: Json, declared: Any) -> Iterator[tuple[str, Any]]:
    for key, value in live.get("nodeSelector", {}).items():
        if not isinstance(selected := obj.dig(declared, "nodeSelector"), dict) or key not in selected:
            yield f"nodeSelector.{key}", value
    wanted = obj.dig(declared, "tolerations", default=[])
    for index, toleration in enumerate(live.get("tolerations", [])):
        if not contains(wanted, [toleration]):
            yield f"tolerations.{index}", toleration
    for affinity, rules in live.get("affinity", {}).items():
        for rule, terms in (rules or {}).items():
            if terms and not obj.dig(declared, "affinity", affinity, rule):
                yield f"affinity.{affinity}.{rule}", terms


def _absent_from(manifest: Json | None, live: Json) -> dict[str, Any]:
    return dict(_paths(scheduling(live), obj.dig(manifest, "spec", "template", "spec")))


def _holders(live: Json, path: str) -> str:
    field, *rest = _steps(path)
    # A nodeSelector is owned whole, as a list is, unless a CRD's schema leaves that open.
    exact = obj.managers(live, *POD_SPEC, *(f"f:{step}" for step in (field, *rest)))
    managers = sorted(exact or obj.managers(live, *POD_SPEC, f"f:{field}"))
    return f"field manager {' and '.join(managers)} holds it" if managers else "no field manager holds it"


def of_release(live: Json, deployed: helm.Revision, failed: list[helm.Revision]) -> list[Leftover]:
    def cause(path: str) -> str:
        adders = (
            each for each in failed if (manifest := each.manifest_of(live)) and path not in _absent_from(manifest, live)
        )
        added = f", since the failed {adder} added it" if (adder := next(adders, None)) else ""
        return f"is not in {deployed}: {_holders(live, path)}{added}"

    manifest = deployed.manifest_of(live)
    return [Leftover(path, value, cause(path)) for path, value in _absent_from(manifest, live).items() if manifest]


def of_apply(live: Json) -> list[Leftover]:
    source, manifest = applied.last(live) or ("", None)
    absent = _absent_from(manifest, live) if obj.dig(manifest, "spec", "template") else {}
    return [Leftover(path, value, f"is not in {source}: {_holders(live, path)}") for path, value in absent.items()]


def after_applying(live: Json, manifest: Json, result: Json) -> list[Leftover]:
    """What the workload still has once this manifest has been applied."""
    return [Leftover(path, value, _holders(live, path)) for path, value in _absent_from(manifest, result).items()]


def has(fields: Json, leftover: Leftover) -> bool:
    field, *rest = _steps(leftover.path)
    if field == "tolerations":
        return leftover.value in fields.get(field, [])
    return bool(obj.dig(fields, field, *rest) == leftover.value)


def without(fields: Any, paths: Iterable[str]) -> Json:
    """The scheduling fields less these paths, and less whatever that leaves empty."""

    def pruned(value: Any, removed: list[list[str]]) -> Any:
        if not (removed and isinstance(value, dict | list)):
            return value
        kept = {}
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            below = [steps[1:] for steps in removed if steps[0] == str(key)]
            if [] not in below and ((rest := pruned(each, below)) or rest == each):
                kept[key] = rest
        return kept if isinstance(value, dict) else list(kept.values())

    return dict(pruned(fields, list(map(_steps, paths))))
