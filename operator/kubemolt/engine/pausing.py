"""Writes the patches that pause and resume a workload's controller."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.engine.disclaim import disclaim
from kubemolt.planning import ownership, pauses


async def write(cluster: Cluster, live: Json, changes: Json, *, unchanged: bool = False) -> Json:
    """Where the patch replaces the value of a user's own label, that label stays theirs."""
    if obj.patched(live, changes) == live:
        return live
    written = await cluster.patch(live, changes, unchanged=unchanged)
    labels = obj.labels(written)
    is_replaced = any(labels.get(key, value) != value for key, value in obj.labels(live).items())
    return await disclaim(cluster, written, ownership.of(live)) if is_replaced else written


async def pause(cluster: Cluster, live: Json, cause: str = pauses.OWN_PLAN, *, unchanged: bool = False) -> Json:
    return await write(cluster, live, pauses.pause(live, cause), unchanged=unchanged)
