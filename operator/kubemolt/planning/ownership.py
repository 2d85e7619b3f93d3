"""Edits to metadata.managedFields, so that kubemolt's writes leave no trace in who owns what."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels

type Path = tuple[str, ...]

SELECTOR: Path = ("f:spec", "f:selector")
POD_LABELS: Path = ("f:spec", "f:template", "f:metadata", "f:labels")
FINALIZERS: Path = ("f:metadata", "f:finalizers")

# An empty list means "leave as it is" to the API server; this clears it.
_NOBODY: list[Json] = [{}]


def of(live: Json) -> list[Json]:
    """The entries of every manager but kubemolt."""
    entries = obj.dig(live, "metadata", "managedFields", default=[])
    return [entry for entry in entries if entry.get("manager") != names.FIELD_MANAGER]


def is_claimed(live: Json) -> bool:
    return len(of(live)) != len(obj.dig(live, "metadata", "managedFields", default=[]))


def restoring(live: Json, wanted: list[Json]) -> list[Json]:
    """The value to write over kubemolt's claim. What others have claimed since stays theirs."""
    return union(wanted, of(live)) or _NOBODY


def _key(entry: Json) -> tuple[str, ...]:
    return tuple(entry.get(part, "") for part in ("manager", "operation", "apiVersion", "subresource"))


def _merged(left: Json, right: Json) -> Json:
    return left | {key: _merged(left.get(key, {}), value) for key, value in right.items()}


def _nested(path: Path, leaf: Json) -> Json:
    return {path[0]: _nested(path[1:], leaf)} if path else leaf


def _cut(fields: Json, path: Path) -> Json:
    head, rest = path[0], path[1:]
    if head not in fields:
        return fields
    # An empty node would claim the parent itself.
    remainder = _cut(fields[head], rest) if rest else {}
    if rest and remainder == fields[head]:
        return fields
    return fields | {head: remainder} if remainder else obj.without(fields, head)


def union(first: list[Json], second: list[Json]) -> list[Json]:
    by_key = {_key(entry): entry for entry in first}
    for entry in second:
        earlier = by_key.get(_key(entry), {}).get("fieldsV1", {})
        by_key[_key(entry)] = entry | {"fieldsV1": _merged(earlier, entry.get("fieldsV1", {}))}
    return [entry for entry in by_key.values() if entry.get("fieldsV1")]


def only(entries: list[Json], path: Path) -> list[Json]:
    found = ((entry, obj.dig(entry, "fieldsV1", *path)) for entry in entries)
    return [entry | {"fieldsV1": _nested(path, fields)} for entry, fields in found if fields is not None]


def graft(entries: list[Json], source: list[Json], *paths: Path) -> list[Json]:
    """Ownership as in `entries`, except under these paths, where it is as in `source`."""
    for path in paths:
        entries = union([e | {"fieldsV1": _cut(e.get("fieldsV1", {}), path)} for e in entries], only(source, path))
    return entries


def following_selector(entries: list[Json], old: Labels, new: Labels) -> list[Json]:
    """With no request to copy from, new pod labels go to whoever owns the selector."""
    for key in old.keys() - new.keys():
        entries = graft(entries, [], (*POD_LABELS, f"f:{key}"))
    added: Json = {f"f:{key}": {} for key in new.keys() - old.keys()}
    heirs = [entry | {"fieldsV1": _nested(POD_LABELS, added)} for entry in only(entries, SELECTOR) if added]
    return union(entries, heirs)
