"""Gives the ReplicaSets, and the pods that are kept, their new labels."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.detect.revisions import can_keep_selector, is_running
from kubemolt.engine import handover, holding, pods, replica_sets
from kubemolt.engine.context import together
from kubemolt.engine.run import Run
from kubemolt.engine.steps.bridge import release_services
from kubemolt.planning.migration import pod_label_changes


async def move_pods(run: Run) -> None:
    migration = run.migration
    holds = await holding.holds_in(run.cluster, run.namespace) if migration.revisions.lingering else []
    await together(_move(run, recorded, migration.child(recorded, holds)) for recorded in run.snapshot.children)
    if not migration.revisions.lingering:
        await release_services(run)


async def _move(run: Run, recorded: Json, wanted: Json) -> None:
    cluster = run.cluster
    labels = pod_label_changes(run.migration.revisions, recorded)
    live = await cluster.reread(recorded)
    if obj.name(recorded) in run.migration.revisions.duplicates:
        if live:
            await _dissolve(run, recorded, live, labels)
    elif live and not obj.is_deleting(live) and can_keep_selector(live, obj.pod_labels(wanted)):
        live = await handover.receive(run, recorded, await replica_sets.relabel(run, live, wanted))
        await pods.label(cluster, pods.owned_by(live, await replica_sets.pods_of(run, live)), labels)
        if is_running(live):
            await replica_sets.wait_until_pods_are_seen(run, live)
    else:
        await (_dissolve(run, recorded, live, labels) if live else handover.release(run, recorded, None, labels))
        await handover.receive(run, recorded, await cluster.create(wanted))


async def _dissolve(run: Run, recorded: Json, live: Json, labels: handover.Changes) -> None:
    """Delete a ReplicaSet and keep its pods. The garbage collector would orphan them at 20 a second."""
    cluster = run.cluster
    if obj.is_deleting(live) or is_running(live) or pods.owned_by(live, await replica_sets.pods_of(run, live)):
        if not obj.is_deleting(live):
            live = await cluster.patch(live, {"metadata": {"finalizers": [names.FINALIZER]}}, strategic=True)
            await cluster.delete(live)
        # Once the controller has seen the deletion, it replaces no pod that leaves.
        live = await run.wait_on(live, lambda now: obj.is_deleting(now) and replica_sets.has_own_status(now))
        await handover.release(run, recorded, live, labels)
        # Until its cache has all of those writes, the next ReplicaSet would find too few pods and create more.
        live = await run.wait_on(live, lambda now: not obj.dig(now, "status", "replicas"))
    await replica_sets.remove(run, live)
