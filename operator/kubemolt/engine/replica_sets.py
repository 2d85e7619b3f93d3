"""Changes to ReplicaSets, each followed by evidence that the controller manager has seen it."""

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import REPLICA_SETS
from kubemolt.cluster.client import Cluster
from kubemolt.detect.revisions import children_of
from kubemolt.engine import pods
from kubemolt.engine.run import Run


async def of(cluster: Cluster, workload: Json) -> list[Json]:
    has_any = kinds.of(workload).children == REPLICA_SETS
    return children_of(workload, await cluster.find(REPLICA_SETS, obj.namespace(workload))) if has_any else []


async def set_pod_labels(run: Run, replica_set: Json, labels: Labels) -> Json:
    """Afterwards the controller creates no pod with the old labels."""
    if changes := obj.replacing(obj.pod_labels(replica_set), labels):
        replica_set = await run.cluster.patch(replica_set, {"spec": {"template": {"metadata": {"labels": changes}}}})
    return await observed(run, replica_set)


def has_own_status(replica_set: Json) -> bool:
    """The controller retries a status by name, so a deleted namesake's can land here, with a later generation.

    This is no test for a StatefulSet or a DaemonSet, whose controllers leave such a generation standing.
    """
    return bool(obj.dig(replica_set, "status", "observedGeneration") == obj.generation(replica_set))


async def observed(run: Run, replica_set: Json) -> Json:
    return replica_set if has_own_status(replica_set) else await run.wait_on(replica_set, has_own_status)


async def pods_of(run: Run, replica_set: Json) -> list[Json]:
    return await pods.of_revisions(run.cluster, run.namespace, run.migration.revisions, [replica_set])


async def wait_until_pods_are_seen(run: Run, replica_set: Json) -> None:
    """The controllers share one cache of pods, and this count shows when it has their new labels."""
    active = filter(obj.is_active, pods.owned_by(replica_set, await pods_of(run, replica_set)))
    edited = sum(not selectors.contains(obj.pod_labels(replica_set), obj.labels(pod)) for pod in active)

    def is_seen(now: Json) -> bool:
        total, labelled = (obj.dig(now, "status", count, default=0) for count in ("replicas", "fullyLabeledReplicas"))
        return bool(has_own_status(now) and total - labelled <= edited)

    await run.wait_on(replica_set, is_seen)


async def remove(run: Run, replica_set: Json) -> None:
    """Delete a ReplicaSet that has no pods, and wait until its name is free."""
    if obj.is_deleting(replica_set):
        await run.cluster.remove_finalizer(replica_set)
    else:
        await run.cluster.delete(replica_set, unchanged=True)
    if obj.others_finalizers(replica_set):
        await run.wait_until_gone(replica_set)


async def relabel(run: Run, live: Json, wanted: Json) -> Json:
    """Patch all that a migration changes in a ReplicaSet, other than its selector."""
    metadata = {
        "labels": obj.replacing(obj.labels(live), obj.labels(wanted)),
        "annotations": {names.RESERVED_FOR: obj.annotations(wanted).get(names.RESERVED_FOR)},
        "ownerReferences": obj.owners(wanted),
    }
    template = {"metadata": {"labels": obj.replacing(obj.pod_labels(live), obj.pod_labels(wanted))}}
    return await run.cluster.patch(live, {"metadata": metadata, "spec": {"template": template}})


async def attach(run: Run, replica_set: Json, workload: Json) -> None:
    metadata = {"ownerReferences": [obj.controller_reference(workload)], "annotations": {names.RESERVED_FOR: None}}
    await pods.patch_metadata(run.cluster, replica_set, metadata)
