"""What a deploy would do to one object."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.resources import SECRETS
from kubemolt.api.values import are_same
from kubemolt.kinds import untouched

MAX_FIELDS_NAMED = 10
HIDDEN = "(hidden)"
_QUOTED_VALUE = re.compile(r'Invalid value: ("(?:[^"\\]|\\.){80,}"|(\S*\{.*\}|\[.*\])): ', re.DOTALL)


@dataclass(frozen=True)
class Manifest:
    content: Json
    source: str
    """Its file and line."""
    template: str = ""
    """The chart's file that it came from."""


@dataclass(frozen=True)
class FieldChange:
    path: str
    old: Any
    new: Any


@dataclass
class Outlook:
    manifest: Manifest
    wanted: Json
    """The object afterwards."""
    live: Json | None = None
    refusal: str = ""
    """Why Kubernetes would refuse it."""
    is_immutable: bool = False
    """Whether it would be valid as a new object, and only no update can make it so."""
    is_healed: bool = False
    """Whether the operator would make the update pass."""
    fields: list[FieldChange] = field(default_factory=list)
    services: list[str] = field(default_factory=list)
    """Each Service that would lose its endpoints, and when."""
    remedy: str = ""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_refused(self) -> bool:
        return bool(self.refusal) and not self.is_healed


class Malformed(Exception):
    pass


@contextmanager
def shaped(manifest: Manifest) -> Iterator[None]:
    """A manifest can hold anything anywhere, and is read before the API server has judged it."""
    try:
        yield
    except TypeError, AttributeError, LookupError, ValueError:
        content = manifest.content
        raise Malformed(
            f"{manifest.source}: {obj.title(content)} does not have the fields of a {content['kind']}"
        ) from None


def key_of(manifest: Json) -> tuple[str, ...]:
    """What stays the same across the versions of an API."""
    return manifest["apiVersion"].rpartition("/")[0], manifest["kind"], obj.namespace(manifest), obj.name(manifest)


def explained(path: str, message: str) -> str:
    """One of the API server's causes, without the whole object that it may quote."""
    return f"{path}: {_QUOTED_VALUE.sub('', message)}".removeprefix(": ")


def value_at(value: Any, path: str) -> Any:
    for index, key in re.findall(r"\[([^]]*)]|([^.[]+)", path):
        if isinstance(value, list):
            value = value[int(index)] if index.isdecimal() and int(index) < len(value) else None
        else:
            value = obj.dig(value, index or key)
    return value


def _leaves(path: str, old: Any, new: Any) -> Iterator[FieldChange]:
    name = path.rpartition(".")[2]
    if are_same({name: old}, {name: new}):
        return
    if name == "selector" and all(
        isinstance(each, dict) and each.keys() <= {"matchLabels", "matchExpressions"} for each in (old, new)
    ):
        yield FieldChange(path, selectors.describe(old), selectors.describe(new))
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _leaves(f"{path}.{key}", old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and old and isinstance(old[0], dict):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _leaves(f"{path}[{index}]", *pair)
    else:
        yield FieldChange(path, old, new)


def field_changes(live: Json, wanted: Json, paths: Iterable[str]) -> list[FieldChange]:
    """What differs at or below these paths."""
    found = [
        each for path in dict.fromkeys(paths) for each in _leaves(path, value_at(live, path), value_at(wanted, path))
    ]
    if live["kind"] == SECRETS.kind:
        found = [
            each if each.path in ("type", "immutable") else FieldChange(each.path, HIDDEN, HIDDEN) for each in found
        ]
    return found[:MAX_FIELDS_NAMED]


def immutable_paths(live: Json, wanted: Json) -> list[str]:
    """Of the kinds that kubemolt knows. Both objects have the API server's defaults, or neither has."""
    if kind := kinds.find(wanted):
        changes = kind.changes(live, wanted)
        return [f"spec.{name}" for name in kind.immutable_fields if name in changes]
    other = untouched.find(wanted)
    return other.changes(live, wanted) if other else []


def remedy_by_hand(wanted: Json, command: str) -> str:
    if other := untouched.find(wanted):
        return other.way_out.format(migrate=command)
    return f"kubemolt does not migrate a {wanted['kind']}. Put the old value back, or give the object a new name"
