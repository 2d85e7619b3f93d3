"""What an object becomes when a deployer applies a manifest to it.

A refused dry run returns no object, so this is worked out here. managedFields tells which lists are merged by a key.
"""

import base64
import json
from dataclasses import dataclass
from functools import reduce
from typing import Any

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import DEPLOYMENTS, SECRETS
from kubemolt.deployers import helm, kubectl

_HELMS = ("f:metadata", "f:annotations", "f:meta.helm.sh/release-name")
_APPLIED = ("f:metadata", "f:annotations", f"f:{kubectl.LAST_APPLIED}")
_MARKS = (
    "meta.helm.sh/",
    "app.kubernetes.io/managed-by",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "argocd.argoproj.io/tracking-id",
)


def _fields(entries: list[Json]) -> Json:
    return reduce(obj.merged, (entry["fieldsV1"] for entry in entries), {})


class _Keyed:
    """A list whose items are told apart by some of their fields."""

    def __init__(self, shape: Json | None) -> None:
        found = [(json.loads(name[2:]), inner) for name, inner in (shape or {}).items() if name.startswith("k:")]
        self.parts = sorted({part for key, _ in found for part in key})
        self._shapes = {self.key(key): inner for key, inner in found}

    def key(self, item: Json) -> str:
        """A port may leave out its protocol."""
        return repr([item.get(part) or ("TCP" if part == "protocol" else None) for part in self.parts])

    def shape(self, item: Json) -> Json | None:
        return self._shapes.get(self.key(item))

    def by_key(self, items: Any) -> dict[str, Json]:
        return {self.key(each): each for each in items} if isinstance(items, list) else {}


def _without(value: Any, declared: Any, own: Json | None, others: Json | None) -> Any:
    """Less what only the deployer owns. What it no longer declares goes whole, with any defaults in it."""
    if own is None or (others is not None and not own):
        return value
    if others is None and declared is None:
        return None
    if isinstance(value, list) and (keyed := _Keyed(own)).parts:
        named, theirs = keyed.by_key(declared), _Keyed(others)
        rests = (
            (each, _without(each, named.get(keyed.key(each)), keyed.shape(each), theirs.shape(each))) for each in value
        )
        return [
            {part: each[part] for part in keyed.parts if part in each} | rest
            for each, rest in rests
            if rest is not None
        ]
    if isinstance(value, dict) and own:
        inner = {
            key: _without(each, obj.dig(declared, key), own.get(f"f:{key}"), obj.dig(others, f"f:{key}"))
            for key, each in value.items()
        }
        return {key: each for key, each in inner.items() if each is not None}
    return None


@dataclass(frozen=True)
class _Merge:
    is_server_side: bool
    uses_keys: bool
    """On the client's side, a custom resource's lists are replaced."""

    def of(self, previous: Any, declared: Any, live: Any, shape: Json | None) -> Any:
        """`shape` is None where no manager has the field, and empty where it is owned whole."""
        if isinstance(declared, list) and isinstance(live, list) and self.uses_keys and (keyed := _Keyed(shape)).parts:
            return self._of_lists(keyed, previous, declared, live)
        if not isinstance(declared, dict):
            return declared
        previous = previous if isinstance(previous, dict) else {}
        is_replaced = not isinstance(live, dict) or (self.is_server_side and shape == {})
        result = {} if is_replaced else obj.without(live, *(previous.keys() - declared.keys()))
        for key, value in declared.items():
            result[key] = self.of(previous.get(key), value, result.get(key), obj.dig(shape, f"f:{key}"))
        return {key: value for key, value in result.items() if value is not None}

    def _of_lists(self, keyed: _Keyed, previous: Any, declared: list[Json], live: list[Json]) -> list[Json]:
        """Others' items keep their place among the declared ones."""
        before, present, named = map(keyed.by_key, (previous, live, declared))
        places = {key: place for place, key in enumerate(present)}
        others, result = [each for each in live if keyed.key(each) not in named and keyed.key(each) not in before], []
        for each in declared:
            key = keyed.key(each)
            while others and places[keyed.key(others[0])] < places.get(key, -1):
                result.append(others.pop(0))
            result.append(self.of(before.get(key), each, present.get(key), keyed.shape(each)))
        return result + others


def deployer_entry(live: Json) -> Json | None:
    """The deployer's entry in managedFields: Helm's, or that of whoever has applied the most fields."""
    writers = [entry for entry in obj.claims(live) if not entry.get("subresource")]
    appliers = [entry for entry in writers if entry["operation"] == "Apply" or entry in obj.claims(live, *_APPLIED)]
    helms = obj.claims(live, *_HELMS)
    candidates = [entry for entry in helms if entry in appliers] or helms or appliers
    return max(candidates, key=lambda entry: len(json.dumps(entry["fieldsV1"])), default=None)


def applied_to(live: Json, manifest: Json, previous: Json | None) -> Json:
    """`previous` is the manifest that Helm has on record."""
    manifest, own, base = obj.as_manifest(manifest), deployer_entry(live), live
    is_server_side = bool(own and own["operation"] == "Apply")
    if own and (is_server_side or (previous is None and helm.release_of(live))):
        others = _fields([entry for entry in obj.claims(live) if entry is not own])
        base, previous = _without(live, manifest, own["fieldsV1"], others), None
    elif not helm.release_of(live):
        previous = kubectl.last_applied(live)
    merge = _Merge(is_server_side, uses_keys=is_server_side or "." not in manifest["apiVersion"])
    result: Json = merge.of(previous and obj.as_manifest(previous), manifest, base, _fields(obj.claims(live)))
    strategy = obj.dig(manifest, "spec", "strategy")
    if DEPLOYMENTS.describes(manifest) and not is_server_side and strategy == {"type": "Recreate"}:
        # Here alone, kubectl and Helm take away the parameters that the API server gave the old strategy.
        result = obj.with_spec(result, strategy=strategy)
    # The deployer adds these to the manifest itself.
    marks = {
        part: {key: value for key, value in read(live).items() if key.startswith(_MARKS)} | read(result)
        for part, read in (("labels", obj.labels), ("annotations", obj.annotations))
    }
    return as_stored(obj.with_metadata(result, **marks))


def as_stored(manifest: Json) -> Json:
    """A Secret's stringData becomes data."""
    if not (SECRETS.describes(manifest) and manifest.get("stringData")):
        return manifest
    data = {key: base64.b64encode((text or "").encode()).decode() for key, text in manifest["stringData"].items()}
    return obj.without(manifest, "stringData") | {"data": (manifest.get("data") or {}) | data}
