"""Foresees a deploy from the old and the new manifests alone."""

from collections.abc import Iterator
from typing import Any

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.detect import cautions
from kubemolt.detect.change import Change
from kubemolt.detect.outlook import Manifest, Outlook, field_changes, immutable_paths, key_of, remedy_by_hand, value_at
from kubemolt.kinds.kind import Kind
from kubemolt.planning import messages

# Beside those of the kinds that kubemolt knows.
_FIXED = {
    ("apps", "ReplicaSet"): ("spec.selector",),
    ("", "Service"): ("spec.clusterIP", "spec.loadBalancerClass"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"): ("spec.scope", "spec.names.kind"),
    ("networking.k8s.io", "IngressClass"): ("spec.controller",),
    ("node.k8s.io", "RuntimeClass"): ("handler",),
    ("scheduling.k8s.io", "PriorityClass"): ("value", "preemptionPolicy"),
}
_UNCHANGING = ("self==oldSelf", "oldSelf==self")

Paths = dict[tuple[str, ...], tuple[str, ...]]


def _unchanging(schema: Any, path: str = "") -> Iterator[str]:
    rules = obj.dig(schema, "x-kubernetes-validations", default=[])
    if any("".join(each["rule"].split()) in _UNCHANGING for each in rules):
        yield path.removeprefix(".")
    for name, inner in obj.dig(schema, "properties", default={}).items():
        yield from _unchanging(inner, f"{path}.{name}")


def fixed_by(definition: Json) -> Paths:
    """The fields that a CRD keeps from changing, by the usual rule."""
    spec = definition["spec"]
    schemas = (obj.dig(each, "schema", "openAPIV3Schema") for each in spec.get("versions") or [])
    return {(spec["group"], spec["names"]["kind"]): tuple(path for each in schemas for path in _unchanging(each))}


def _with_defaults(manifest: Json) -> Json:
    kind = kinds.find(manifest)
    if kind is None:
        return manifest
    spec = kind.defaults | manifest["spec"]
    if claims := spec.get(kind.claim_field):
        bare = (obj.without(each, "apiVersion", "kind", "status") for each in claims)
        spec[kind.claim_field] = [each | {"spec": {"volumeMode": "Filesystem"} | each["spec"]} for each in bare]
    return manifest | {"spec": spec}


def compare(old: Json | None, manifest: Manifest, fixed: Paths, command: str) -> Outlook:
    outlook = Outlook(manifest, _with_defaults(manifest.content), old and _with_defaults(old))
    live, wanted, kind = outlook.live, outlook.wanted, kinds.find(manifest.content)
    if live is None or cautions.is_hook(wanted):
        return outlook
    is_ignored = kind is kinds.SERVICE and not wanted["spec"].get("clusterIP")
    known = [] if is_ignored else immutable_paths(live, wanted)
    # The cluster fills in some, and a rule on a field does not apply where either side lacks it.
    others = [
        path
        for path in (_FIXED | fixed).get(key_of(wanted)[:2], ())
        if all(value_at(each, path) not in (None, "") for each in (live, wanted))
    ]
    outlook.fields = field_changes(live, wanted, [*known, *others])
    if outlook.fields:
        outlook.refusal, outlook.is_immutable = "no update can change this", True
        outlook.remedy = _remedy(kind, live, wanted, command) if kind and known else remedy_by_hand(wanted, command)
    return outlook


def _remedy(kind: Kind, live: Json, wanted: Json, command: str) -> str:
    # A manifest has no type until the API server gives it one.
    typed = obj.with_spec(live, type=live["spec"].get("type", "ClusterIP"))
    if objections := kind.objections(typed, wanted, []):
        return messages.would_refuse("; ".join(objections))
    change = Change.of(live, kind.selector(wanted), obj.template(wanted))
    restarts = change.needs_new_pods or kind.outgrows_pods(live, wanted)
    return messages.would_migrate(messages.outcome(change.selector, restarts), command)
