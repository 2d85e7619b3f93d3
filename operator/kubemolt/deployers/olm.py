"""OLM's record: the ClusterServiceVersion that is to replace the one that owns a Deployment."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CSVS, DEPLOYMENTS

ORIGINALS = "!olm.copiedFrom"


def owner_of(live: Json) -> str | None:
    owners = (owner["name"] for owner in obj.owners(live) if owner["kind"] == CSVS.kind)
    return next(owners, None) if live["kind"] == DEPLOYMENTS.kind else None


def successor_of(live: Json, versions: list[Json]) -> Json | None:
    def is_next(version: Json) -> bool:
        is_over = obj.dig(version, "status", "phase") in ("Succeeded", "Replacing", "Deleting")
        return not (is_over or obj.is_deleting(version)) and obj.dig(version, "spec", "replaces") == owner_of(live)

    return next(filter(is_next, versions), None) if owner_of(live) else None


def manifest_of(live: Json, version: Json) -> Json | None:
    listed = obj.dig(version, "spec", "install", "spec", "deployments", default=[])
    return next((each for each in listed if obj.dig(each, "name") == obj.name(live)), None)


def has_failed(version: Json) -> bool:
    """It goes back to Pending after each failure, and keeps the phases that it has been through."""
    states = [version.get("status"), *obj.dig(version, "status", "conditions", default=[])]
    return any(obj.dig(state, "phase") == "Failed" for state in states)
