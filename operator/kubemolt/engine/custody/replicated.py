"""Custody of ReplicaSets, whose pods stay theirs."""

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.plan import StepName
from kubemolt.api.resources import REPLICA_SETS
from kubemolt.cluster.client import Cluster
from kubemolt.detect.revisions import children_of, is_closed, is_free, is_running, reservation
from kubemolt.engine import pods, replica_sets
from kubemolt.engine.context import together
from kubemolt.engine.custody.base import Custody, Trials
from kubemolt.engine.run import Run
from kubemolt.planning.migration import Migration, as_recorded, pod_label_changes, relabelled_child


async def _annotate(run: Run, children: list[Json], value: str | None) -> None:
    changes = {"annotations": {names.RESERVED_FOR: value}}
    await together(pods.patch_metadata(run.cluster, child, changes) for child in children)


def _was_created_late(run: Run, workload: Json, replica_set: Json) -> bool:
    """A ReplicaSet that the controller made between the reservations and the deletion."""
    free = is_free(replica_set)
    name = f"{obj.name(workload)}-{obj.labels(replica_set).get(run.migration.kind.hash_label)}"
    return free and obj.name(replica_set) == name and selectors.matches(obj.selector(workload), obj.labels(replica_set))


class Replicated(Custody):
    async def survey(self, cluster: Cluster, live: Json) -> Json:
        return {"children": list(map(as_recorded, await replica_sets.of(cluster, live)))}

    async def pods(self, cluster: Cluster, migration: Migration) -> list[Json]:
        children, namespace = migration.snapshot.children, obj.namespace(migration.source)
        found, own = (
            await pods.of_revisions(cluster, namespace, migration.revisions, children),
            set(map(obj.uid, children)),
        )
        return [pod for pod in found if obj.controller_uid(pod) in own]

    def trials(self, cluster: Cluster, migration: Migration, bridges: Labels, own_pods: list[Json]) -> Trials:
        revisions, held = migration.revisions, {"finalizers": [names.FINALIZER]}
        writes: Trials = {}
        for child in filter(migration.final_revisions.needs_recreating, migration.final_revisions.children):
            rewritten = relabelled_child(migration.final_revisions, child)
            writes[f"deleting {obj.title(child)}"] = cluster.delete(child, dry_run=True)
            writes[f"creating {obj.title(child)} again"] = cluster.create(rewritten, dry_run=True)
        for child in revisions.children:
            name, wanted = obj.title(child), migration.child(child, [])
            changes: Json = {"metadata": {"ownerReferences": None} | wanted["metadata"] | held}
            if is_running(child):
                changes["spec"] = {"template": {"metadata": {"labels": bridges}}}
            writes[f"changing {name}"] = cluster.try_patch(child, changes)
            if revisions.needs_recreating(child):
                writes[f"deleting {name}"] = cluster.delete(child, dry_run=True)
                writes[f"creating {name} again"] = cluster.create(wanted, dry_run=True)
                writes[f"restoring {name}"] = cluster.create(obj.as_manifest(child), dry_run=True)
            if labels := pod_label_changes(revisions, child):
                for pod in list(filter(obj.is_active, pods.owned_by(child, own_pods)))[:1]:
                    released = {"ownerReferences": pods.disowning(pod)} if revisions.needs_recreating(child) else {}
                    writes[f"relabelling {obj.title(pod)}"] = cluster.try_patch(
                        pod, {"metadata": {"labels": labels} | released}
                    )
        return writes

    async def reserve(self, run: Run, live: Json) -> None:
        await _annotate(run, run.snapshot.children, reservation(live))

    async def collect(self, run: Run, frozen: Json) -> Json:
        found = await run.cluster.find(REPLICA_SETS, run.namespace)
        current = [*children_of(frozen, found), *(each for each in found if _was_created_late(run, frozen, each))]
        by_name = {obj.name(each): as_recorded(each) for each in (*run.snapshot.children, *current)}
        return {"children": list(by_name.values())}

    async def unreserve(self, run: Run) -> None:
        children = await replica_sets.of(run.cluster, run.snapshot.target)
        await _annotate(run, [each for each in children if names.RESERVED_FOR in obj.annotations(each)], None)

    async def attach(self, run: Run, live: Json) -> None:
        stops_later = run.record.status.has_yet_to(StepName.STOP_OLD_PODS)
        children = [each for each in await replica_sets.of(run.cluster, live) if not (stops_later and is_closed(each))]
        await together(replica_sets.attach(run, child, live) for child in children)
