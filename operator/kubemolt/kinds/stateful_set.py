import re
from collections.abc import Iterator
from decimal import Decimal
from typing import ClassVar

from kubemolt.api import objects as obj
from kubemolt.api import quantities
from kubemolt.api.objects import Json
from kubemolt.api.resources import CONTROLLER_REVISIONS, STATEFUL_SETS
from kubemolt.kinds.kind import Kind, count, differences

_CLASS = "storageClassName"
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


def _templates(workload: Json) -> dict[str, Json]:
    return {obj.name(each): each for each in obj.dig(workload, "spec", "volumeClaimTemplates", default=[])}


def _size(claim: Json) -> Decimal:
    return quantities.parse(quantities.storage(claim)) or Decimal()


def _class(claim: Json) -> str | None:
    return obj.annotations(claim).get(_CLASS_ANNOTATION, claim["spec"].get(_CLASS))


def _made_from(template: str, workload: Json, claims: list[Json]) -> list[Json]:
    """Those of replicas that were scaled away too, which come back with them."""
    pattern = re.compile(rf"{re.escape(template)}-{re.escape(obj.name(workload))}-\d+")
    return [claim for claim in claims if pattern.fullmatch(obj.name(claim))]


def _partition(workload: Json) -> int:
    return int(obj.dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition", default=0))


def _objections(old: Json, new: Json, claims: list[Json]) -> Iterator[str]:
    name = f"claim template {obj.name(old)}"
    # Going back is no shrink where the claims never grew.
    if _size(new) < _size(old) and max(map(_size, claims), default=_size(old)) > _size(new):
        yield f"{name} shrinks from {quantities.storage(old)} to {quantities.storage(new)}, and no volume can"
    # Naming the class that the claims got by default changes nothing.
    if _class(new) != _class(old) and (not claims or {_class(each) for each in claims} != {_class(new)}):
        yield f"{name} names another StorageClass, and no claim can move to one: copy the data to a new StatefulSet"
    sized = obj.patched(old, quantities.requesting(quantities.storage(new)))
    if others := [field for field in differences(sized, new) if field != _CLASS]:
        yield f"{name} changes {' and '.join(others)}, which its claims cannot follow"


class StatefulSet(Kind):
    resource = STATEFUL_SETS
    children = CONTROLLER_REVISIONS
    immutable_fields = ("selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates")
    rollout_fields = ("template", "updateStrategy", "minReadySeconds")
    hash_label = "controller-revision-hash"
    defaults: ClassVar[Json] = {"podManagementPolicy": "OrderedReady"}
    claim_field = "volumeClaimTemplates"
    has_memory = True

    def notes(self, before: Json, after: Json) -> list[str]:
        old, new = (each["spec"].get("serviceName") or "none" for each in (before, after))
        found = [f"each pod's DNS name moves from Service {old} to {new} when it restarts"] if old != new else []
        earlier = _templates(before)
        return found + [
            f"existing claims keep their labels and annotations; only new ones get those of template {name}"
            for name, template in _templates(after).items()
            if name in earlier and template["metadata"] != earlier[name]["metadata"]
        ]

    def objections(self, before: Json, after: Json, claims: list[Json]) -> list[str]:
        old, new = _templates(before), _templates(after)
        if old.keys() != new.keys():
            listed = " -> ".join(", ".join(sorted(each)) or "none" for each in (old, new))
            return [f"its claim templates change names ({listed}), so pods would start empty or without their data"]
        return [each for name in old for each in _objections(old[name], new[name], _made_from(name, before, claims))]

    def memory(self, workload: Json) -> Json:
        """Pods below a partition start again from the current revision."""
        status = workload.get("status") or {}
        kept = {field: status[field] for field in ("currentRevision", "collisionCount") if field in status}
        return kept if "currentRevision" in kept else {}

    def is_healthy(self, workload: Json) -> bool:
        return self.is_replaced(workload) and self.available(workload) >= self.size(workload)

    def is_replaced(self, workload: Json) -> bool:
        due = self.size(workload) - _partition(workload) if super().replaces(workload, {}) else 0
        return obj.is_observed(workload) and count(workload, "updatedReplicas") >= due

    def adopts(self, workload: Json, pod: Json) -> bool:
        name, _, ordinal = obj.name(pod).rpartition("-")
        return name == obj.name(workload) and ordinal.isdecimal()

    def replaces(self, workload: Json, pod: Json) -> bool:
        first = obj.dig(workload, "spec", "ordinals", "start", default=0) + _partition(workload)
        return (
            super().replaces(workload, pod)
            and self.adopts(workload, pod)
            and int(obj.name(pod).rpartition("-")[2]) >= first
        )

    def outgrows(self, workload: Json, pod: Json) -> bool:
        return bool(pod["spec"].get("subdomain", "") != workload["spec"].get("serviceName", ""))

    def outgrows_pods(self, before: Json, after: Json) -> bool:
        return bool(differences(before, after, ("serviceName",)))

    def claims(self, workload: Json, found: list[Json]) -> list[Json]:
        return [claim for name in _templates(workload) for claim in _made_from(name, workload, found)]

    def expansions(self, before: Json, after: Json, claims: list[Json]) -> list[tuple[Json, str]]:
        old = _templates(before)
        return [
            (claim, quantities.storage(template))
            for name, template in _templates(after).items()
            if name in old and _size(template) > _size(old[name])
            for claim in _made_from(name, before, claims)
            if _size(claim) <= _size(template) and not obj.is_deleting(claim)
        ]
