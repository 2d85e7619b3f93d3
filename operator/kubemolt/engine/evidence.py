"""Learns that the controller manager has seen a write, also where no status says so.

Its controllers share one cache for each kind, which takes events in order. The garbage collector reads the same
cache, and removes a reference to an owner that does not exist. The object is given its Namespace as an owner in the
same write, since the collector would delete an object that had no other.
"""

import uuid
from collections.abc import Callable

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CONFIG_MAPS, NAMESPACES
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.run import Changed, Run

STALL_SECONDS = 20
_PROBE = f"{names.NAME}-probe"


def _is_probed(live: Json) -> bool:
    return any(owner["name"] == _PROBE for owner in obj.owners(live))


def without_probes(live: Json) -> list[Json]:
    """The strategic merge patch of ownerReferences that removes, in one write, what an interrupted wait left."""
    ours = (owner for owner in obj.owners(live) if owner["name"] == _PROBE or owner["kind"] == NAMESPACES.kind)
    return [{"$patch": "delete", "uid": owner["uid"]} for owner in ours if not owner.get("controller")]


async def clear(cluster: Cluster, live: Json) -> Json:
    """Only at the version that was read, since another plan's probe must never be left as the only owner."""
    if _is_probed(live) or not (references := without_probes(live)):
        return live
    return await cluster.patch(live, {"metadata": {"ownerReferences": references}}, strategic=True, unchanged=True)


async def until_seen(run: Run, written: Json) -> Json:
    """Afterwards the controllers have seen every earlier write to an object of this kind."""
    namespace = await run.cluster.get(NAMESPACES, "", run.namespace)
    if namespace is None:
        raise Changed(f"namespace {run.namespace} was deleted")
    anchor = NAMESPACES.type_meta | {"name": run.namespace, "uid": obj.uid(namespace)}
    probe = CONFIG_MAPS.type_meta | {"name": _PROBE, "uid": str(uuid.uuid4())}
    probed = await run.cluster.patch(written, {"metadata": {"ownerReferences": [anchor, probe]}}, strategic=True)
    while True:
        try:
            return await clear(run.cluster, await run.wait_on(probed, lambda now: not _is_probed(now)))
        except ApiError as error:
            if not error.is_conflict:
                raise


async def await_controller(run: Run, live: Json, is_done: Callable[[Json], bool], stalled: str = "") -> Json:
    """`stalled` is what the plan says if this takes long, where more than a report is awaited."""
    message = stalled or (
        f"The controller manager has not reported on {obj.title(live)}, whose pods keep running. "
        "It may be down, or failing on this workload: see its log"
    )
    return await run.patiently(lambda: run.wait_on(live, is_done), STALL_SECONDS, "AwaitingControllers", message)
