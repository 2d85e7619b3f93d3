"""Foresees a deploy from the old and the new manifests alone."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS
from kubemolt.deployers import merging
from kubemolt.detect import cautions
from kubemolt.detect.change import Change
from kubemolt.detect.consequences import add_cautions, allow_for_force, by_namespace, pruning
from kubemolt.detect.outlook import (
    Manifest,
    Outlook,
    field_changes,
    immutable_paths,
    key_of,
    remedy_by_hand,
    shaped,
    value_at,
)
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

type Paths = dict[tuple[str, ...], tuple[str, ...]]


def _unchanging(schema: Any, path: str = "") -> Iterator[str]:
    rules = obj.dig(schema, "x-kubernetes-validations", default=[])
    if any("".join(each["rule"].split()) in _UNCHANGING for each in rules):
        yield path.removeprefix(".")
    for name, inner in obj.dig(schema, "properties", default={}).items():
        yield from _unchanging(inner, f"{path}.{name}")


def _fixed_by(definition: Json) -> Paths:
    """The fields that a CRD keeps from changing, by the usual rule."""
    spec = definition["spec"]
    schemas = (obj.dig(each, "schema", "openAPIV3Schema") for each in spec.get("versions") or [])
    return {(spec["group"], spec["names"]["kind"]): tuple(path for each in schemas for path in _unchanging(each))}


def _with_pull_policies(pod_spec: Json) -> Json:
    def defaulted(container: Json) -> Json:
        image = str(container.get("image")).rpartition("/")[2]
        is_latest = image.endswith(":latest") or ":" not in image
        return {"imagePullPolicy": "Always" if is_latest else "IfNotPresent"} | container

    return pod_spec | {
        part: list(map(defaulted, pod_spec[part])) for part in ("containers", "initContainers") if pod_spec.get(part)
    }


def _with_defaults(manifest: Json) -> Json:
    """Those that manifests often begin or cease to spell out."""
    kind = kinds.find(manifest)
    if kind is None:
        return merging.as_stored(manifest)
    spec = kind.defaults | manifest["spec"]
    if claims := spec.get(kind.claim_field):
        bare = (obj.without(each, "apiVersion", "kind", "status") for each in claims)
        spec[kind.claim_field] = [each | {"spec": {"volumeMode": "Filesystem"} | each["spec"]} for each in bare]
    if pod_spec := obj.pod_spec(manifest):
        spec["template"] = obj.template(manifest) | {"spec": _with_pull_policies(pod_spec)}
    return manifest | {"spec": spec}


def _compare(old: Json | None, manifest: Manifest, fixed: Paths, command: str) -> Outlook:
    outlook = Outlook(manifest, _with_defaults(manifest.content), old and _with_defaults(old))
    live, wanted, kind = outlook.live, outlook.wanted, kinds.find(manifest.content)
    if live is None or cautions.is_hook(wanted):
        return outlook
    is_ignored = kind is kinds.SERVICE and not wanted["spec"].get("clusterIP") and wanted["spec"]["type"] == "ClusterIP"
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
    if objections := kind.objections(live, wanted, []):
        return messages.would_refuse("; ".join(objections))
    change = Change.of(live, kind.selector(wanted), obj.template(wanted))
    restarts = change.needs_new_pods or kind.outgrows_pods(live, wanted)
    return messages.would_migrate(messages.outcome(change.selector, restarts), command)


def from_manifests(old: list[Manifest], new: list[Manifest], namespace: str, command: str) -> list[Outlook]:
    def placed(manifests: list[Manifest]) -> dict[tuple[str, ...], Manifest]:
        """Without a cluster, nothing says which kinds have a namespace."""
        found = (replace(each, content=_outside(namespace, each.content)) for each in manifests)
        return {key_of(each.content): each for each in found}

    before, after, outlooks = placed(old), placed(new), []
    fixed: Paths = {}
    for each in (*before.values(), *after.values()):
        with shaped(each):
            fixed |= _fixed_by(each.content) if CRDS.describes(each.content) else {}
            _require_labels(each.content)
    for key, each in after.items():
        with shaped(each):
            outlooks.append(_compare(before[key].content if key in before else None, each, fixed, command))
    for name, group in by_namespace(outlooks).items():
        add_cautions(
            group,
            [
                each.content
                for each in before.values()
                if obj.namespace(each.content) == name and kinds.find(each.content)
            ],
            is_whole=True,
        )
    templated = (
        each for each in before.values() if not (cautions.is_outside_templates(each) or cautions.is_hook(each.content))
    )
    precious = [
        (each.content, "") for each in templated if any(kind.describes(each.content) for kind in cautions.PRECIOUS)
    ]
    allow_for_force(outlooks)
    return outlooks + pruning(precious, outlooks)


def _require_labels(manifest: Json) -> None:
    """With a cluster, the API server sees to this."""
    if kind := kinds.find(manifest):
        selector = obj.selector(manifest) if kind is kinds.SERVICE else obj.selector(manifest).get("matchLabels") or {}
        if any(
            isinstance(value, dict | list)
            for labels in (selector, obj.pod_labels(manifest))
            for value in labels.values()
        ):
            raise ValueError


def _outside(namespace: str, manifest: Json) -> Json:
    """One set may name the default namespace where the other leaves it out."""
    return obj.with_metadata(manifest, namespace=None) if obj.namespace(manifest) == namespace else manifest
