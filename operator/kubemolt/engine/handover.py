"""Passes running pods from a ReplicaSet that is deleted to the one that takes its name.

A few pods are simply left for the new ReplicaSet to adopt. The controller manager adopts 20 a second, so many pods
are instead parked under their Namespace, where it cannot see them, and given to it one patch each. Meanwhile it must
not create the pods that it misses: two free pods carry a fence, a policy refuses their adoption, and so its every
pass fails before it counts. Without the fence it would start extra pods, and lose none.
"""

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import NAMESPACES
from kubemolt.engine import pods, replica_sets
from kubemolt.engine.context import together
from kubemolt.engine.run import Run

# The controller manager's burst allowance.
ADOPTED_AT_ONCE = 30
FENCES = 2

type Changes = dict[str, str | None]


def _is_parked(pod: Json) -> bool:
    return any(owner.get("controller") and owner["kind"] == NAMESPACES.kind for owner in obj.owners(pod))


def _is_fence(pod: Json) -> bool:
    return names.FENCE in obj.labels(pod)


async def _move(run: Run, pod: Json, labels: Changes, owner: Json | None) -> None:
    """One write relabels and changes the owner, so no twin's ReplicaSet finds a free pod with the old labels."""
    is_there = obj.controller_uid(pod) == (owner["uid"] if owner else None)
    references = [] if is_there else [*pods.disowning(pod), *filter(None, [owner])]
    await pods.patch_metadata(
        run.cluster, pod, {"labels": pods.label_changes(pod, labels), "ownerReferences": references}
    )


def _loose(run: Run, recorded: Json, listed: list[Json]) -> list[Json]:
    """The pods that are between ReplicaSets."""
    change = run.migration.change
    return [
        pod
        for pod in listed
        if (not obj.controller_uid(pod) or _is_parked(pod))
        and (pod["metadata"].get("generateName") == f"{obj.name(recorded)}-")
        and any(selectors.matches(each, obj.labels(pod)) for each in (change.selector, change.old_selector))
    ]


async def release(run: Run, recorded: Json, live: Json | None, labels: Changes) -> None:
    """Take the pods from their ReplicaSet, if that still exists. Any that an interrupted run took are treated alike."""
    listed = await replica_sets.pods_of(run, recorded)
    found = [*(pods.owned_by(live, listed) if live else []), *_loose(run, recorded, listed)]
    # Only a pod that can be found again by its name is parked. The new ReplicaSet adopts the rest by their labels.
    known = [pod for pod in found if pod["metadata"].get("generateName") == f"{obj.name(recorded)}-"]
    known.sort(key=lambda pod: (not obj.is_active(pod), not _is_fence(pod), obj.name(pod)))
    namespace = await run.cluster.get(NAMESPACES, "", run.namespace) if len(known) > ADOPTED_AT_ONCE else None
    parking = obj.controller_reference(namespace) | {"blockOwnerDeletion": False} if namespace else None
    fences, parked = (set(map(obj.uid, part if parking else [])) for part in (known[:FENCES], known[FENCES:]))
    await together(
        _move(
            run,
            pod,
            labels | {names.FENCE: "true" if obj.uid(pod) in fences else None},
            parking if obj.uid(pod) in parked else None,
        )
        for pod in found
    )


async def receive(run: Run, recorded: Json, live: Json) -> Json:
    """Give the new ReplicaSet every loose pod, and return it once its controller has counted them."""
    listed = await replica_sets.pods_of(run, recorded)
    loose, owner = _loose(run, recorded, listed), obj.controller_reference(live)
    # Fences go last: when the controller's cache shows them owned, it has every other pod too.
    await together(_move(run, pod, {}, owner) for pod in loose if _is_parked(pod))
    await together(_move(run, pod, {}, owner) for pod in loose if _is_fence(pod))
    live = await replica_sets.observed(run, live)
    # The controller leaves out finished and terminating pods, which would stay for ever without an owner.
    await together(_move(run, pod, {}, owner) for pod in loose if not (obj.is_active(pod) or _is_parked(pod)))
    fenced = filter(_is_fence, (*loose, *pods.owned_by(live, listed)))
    await pods.label(run.cluster, list(fenced), {names.FENCE: None})
    return live
