"""A Service that changes between headless and ordinary. Its selector is mutable, and is left to the holds."""

from typing import ClassVar

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import ENDPOINT_SLICES, SERVICES
from kubemolt.kinds.kind import Kind, differences

_HEADLESS = "None"


def _is_headless(service: Json) -> bool:
    return bool(service["spec"].get("clusterIP") == _HEADLESS)


class Service(Kind):
    resource = SERVICES
    children = ENDPOINT_SLICES
    immutable_fields = ("clusterIP",)
    silent_failure = "it would stay headless, although the update passes. `kubemolt migrate -f` gives it an address"
    defaults: ClassVar[Json] = {"type": "ClusterIP"}
    allocated_fields = ("clusterIP", "clusterIPs")

    @property
    def trigger(self) -> str:
        return " != ".join(f"({each}.spec.?clusterIP.orValue('') == '{_HEADLESS}')" for each in ("object", "oldObject"))

    def selector(self, workload: Json) -> Json:
        return {}

    def changes(self, live: Json, wanted: Json) -> Json:
        """The API server keeps the address where it is blank, also when that address is None."""
        has_address = all(each["spec"].get("type") != "ExternalName" for each in (live, wanted))
        is_changed = has_address and _is_headless(live) != _is_headless(wanted)
        return differences(live, wanted, self.allocated_fields) if is_changed else {}

    def as_new(self, workload: Json) -> Json:
        manifest, spec = obj.as_manifest(workload), workload["spec"]
        agree = (spec.get("clusterIPs") or [])[:1] == [spec.get("clusterIP")]
        return manifest if agree else obj.with_spec(manifest, clusterIPs=None)

    def needs_consent(self, live: Json, wanted: Json) -> list[str]:
        is_allowed = obj.annotations(wanted).get(names.RECREATE) == "true"
        return [] if is_allowed else [f'its address would change, and it is not annotated {names.RECREATE}: "true"']

    def notes(self, before: Json, after: Json) -> list[str]:
        name = f"{obj.name(before)}.{obj.namespace(before)}.svc"
        if _is_headless(after):
            given_up = " and ".join(before["spec"].get("clusterIPs") or [])
            return [f"{name} resolves to its pods' addresses, and {given_up} stops answering: clients must look it up"]
        address = after["spec"].get("clusterIP") or "a new cluster IP"
        return [f"{name} resolves to {address} in place of its pods' addresses, which go on answering"]

    def objections(self, before: Json, after: Json, claims: list[Json]) -> list[str]:
        causes = {
            "it has no selector, and its Endpoints would be deleted with it": not obj.selector(before),
            "its node ports or load balancer would be lost: change its type to ClusterIP first": (
                before["spec"].get("type") != "ClusterIP"
            ),
            "kubemolt holds its selector: wait until that ends": names.HELD in obj.labels(before),
        }
        return [cause for cause, applies in causes.items() if applies]

    def has_caught_up(self, workload: Json) -> bool:
        return True

    def is_healthy(self, workload: Json) -> bool:
        return True
