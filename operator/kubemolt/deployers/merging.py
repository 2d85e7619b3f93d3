"""What an object becomes when a deployer applies a manifest to it.

A refused dry run returns no object, so this is worked out here. managedFields tells which lists are merged by a key.
"""

import base64
import json
from functools import reduce
from typing import Any

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import SECRETS
from kubemolt.deployers import helm, kubectl

_HELMS = ("f:metadata", "f:annotations", "f:meta.helm.sh/release-name")
_MARKS = (
    "meta.helm.sh/",
    "app.kubernetes.io/managed-by",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "argocd.argoproj.io/tracking-id",
)


def _fields(entries: list[Json]) -> Json:
    return reduce(obj.merged, (entry["fieldsV1"] for entry in entries), {})


def _keys(shape: Json) -> dict[str, Json]:
    return {name: json.loads(name[2:]) for name in shape if name.startswith("k:")}


def _key_of(item: Any, keys: dict[str, Json]) -> str | None:
    """A port may leave out its protocol."""
    given = {"protocol": "TCP"} | item if isinstance(item, dict) else {}
    return next((name for name, key in keys.items() if all(given.get(part) == key[part] for part in key)), None)


def _without(value: Any, own: Json, others: Json) -> Any:
    """Less what only one manager owns. None if nothing is left."""
    if not own or not isinstance(value, dict | list):
        return None
    keys = _keys(own)

    def rest(name: str | None, each: Any) -> Any:
        if name not in own or (name in others and not own[name]):
            return each
        return None if "." in own[name] and name not in others else _without(each, own[name], others.get(name, {}))

    if isinstance(value, list):
        rests = ((keys.get(name or "", {}), rest(name, item)) for item in value for name in [_key_of(item, keys)])
        return [key | each if key else each for key, each in rests if each is not None] or None
    return {key: kept for key, each in value.items() if (kept := rest(f"f:{key}", each)) is not None} or None


def _merged(previous: Any, declared: Any, live: Any, shape: Json | None, *, is_server_side: bool) -> Any:
    """`shape` is None where no manager has the field, and empty where it is owned whole."""
    if isinstance(declared, list) and isinstance(live, list) and shape and (keys := _keys(shape)):
        before, present = ({_key_of(each, keys): each for each in items} for items in (previous or [], live))
        items, named = [], [_key_of(each, keys) for each in declared]
        for name, each in zip(named, declared, strict=True):
            merging = (before.get(name), each, present.get(name), shape[name]) if name else (None, each, None, None)
            items.append(_merged(*merging, is_server_side=is_server_side))
        return items + [each for name, each in present.items() if name not in named and name not in before]
    if not isinstance(declared, dict):
        return declared
    is_replaced = not isinstance(live, dict) or (is_server_side and shape == {})
    previous = previous if isinstance(previous, dict) else {}
    result = {} if is_replaced else obj.without(live, *(previous.keys() - declared.keys()))
    for key, value in declared.items():
        inner = (shape or {}).get(f"f:{key}")
        result[key] = _merged(previous.get(key), value, result.get(key), inner, is_server_side=is_server_side)
    # The API server gave the old type of strategy its parameters, and kubectl and Helm take them away.
    if (
        not (is_replaced or is_server_side)
        and declared.get("type", live.get("type")) != live.get("type")
        and "rollingUpdate" not in declared
    ):
        result.pop("rollingUpdate", None)
    return {key: value for key, value in result.items() if value is not None}


def deployer_entry(live: Json) -> Json | None:
    """The deployer's entry in managedFields: Helm's, or that of whoever has applied the most fields."""
    appliers = [
        entry
        for entry in obj.claims(live)
        if not entry.get("subresource")
        and (entry["operation"] == "Apply" or entry["manager"] == kubectl.CLIENT_SIDE_APPLY)
    ]
    helms = obj.claims(live, *_HELMS)
    candidates = [entry for entry in helms if entry in appliers] or helms or appliers
    return max(candidates, key=lambda entry: len(json.dumps(entry["fieldsV1"])), default=None)


def applied_to(live: Json, manifest: Json, previous: Json | None) -> Json:
    """`previous` is the manifest that Helm has on record."""
    manifest, shape = obj.as_manifest(manifest), _fields(obj.claims(live))
    own = deployer_entry(live)
    is_server_side = bool(own and own["operation"] == "Apply")
    base = live
    if own and (is_server_side or (previous is None and helm.release_of(live))):
        others = _fields([entry for entry in obj.claims(live) if entry is not own])
        base, previous = _without(live, obj.without(own["fieldsV1"], "."), others), None
    elif not helm.release_of(live):
        previous = kubectl.last_applied(live)
    result: Json = _merged(previous and obj.as_manifest(previous), manifest, base, shape, is_server_side=is_server_side)
    if manifest["kind"] == SECRETS.kind and (plain := result.pop("stringData", None)):
        result["data"] = result.get("data", {}) | {
            key: base64.b64encode(text.encode()).decode() for key, text in plain.items()
        }
    # The deployer adds these to the manifest itself.
    marks = {
        part: {key: value for key, value in read(live).items() if key.startswith(_MARKS)} | read(result)
        for part, read in (("labels", obj.labels), ("annotations", obj.annotations))
    }
    return obj.with_metadata(result, **marks)
