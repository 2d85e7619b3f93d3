"""Moves the replicas from a source workload to a destination, then deletes the source. Undoing swaps the two."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.view import View, following, until
from kubemolt.detect.holds import bridges_for
from kubemolt.detect.templates import has_template
from kubemolt.engine import holding, pausing, replica_sets, repoint, survey, templates
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Changed, Overtaken, Run, Undo
from kubemolt.engine.steps.bridge import release_services
from kubemolt.engine.steps.replace import give_back
from kubemolt.planning import pauses, rename


async def shift_replicas(run: Run) -> None:
    migration = run.migration
    await repoint.park_autoscalers(run)
    if run.snapshot.replicas is None:
        source = await run.own(migration.source) or run.snapshot.target
        await run.remember(replicas=obj.replicas(source))
    total, pace = migration.fields.get("replicas", run.snapshot.replicas or 0), run.snapshot.pace
    # Undoing asks for no more available pods than there were.
    needed = min(total, run.snapshot.available) if migration.undoing else total
    destination = await _destination(run)
    views = View.of(run.cluster, migration.source), View.of(run.cluster, destination)
    async with following(*views) as changed:
        while True:
            changed.clear()
            live_source, live = (next(filter(run.is_own, view.items), None) for view in views)
            if live is None:
                raise Changed(f"{obj.title(destination)} was deleted")
            _check_unchanged(run, live_source)
            keep, grow = rename.next_replicas(total, needed, pace, live_source, live)
            if live_source and keep != obj.replicas(live_source):
                await run.cluster.patch(live_source, {"spec": {"replicas": keep}})
            elif grow != obj.replicas(live):
                await run.cluster.patch(live, {"spec": {"replicas": grow}})
            elif _has_arrived(run, live_source, live, total):
                break
            await changed.wait()
    await disclaim(run.cluster, live, migration.field_owners)


def _has_arrived(run: Run, source: Json | None, destination: Json, total: int) -> bool:
    is_empty = source is None or _is_empty(source)
    # Undoing must end even if the old pods were never all ready.
    is_up = run.migration.undoing or run.migration.kind.is_rolled_out(destination)
    return is_empty and is_up and obj.replicas(destination) == total


def _check_unchanged(run: Run, source: Json | None) -> None:
    if source and not run.migration.undoing and not has_template(source, run.migration.change.old_template):
        raise Undo(f"somebody updated {obj.title(source)} meanwhile, and the rename would lose that update")


async def _destination(run: Run) -> Json:
    migration, cluster = run.migration, run.cluster
    live = await cluster.reread(migration.destination)
    if live is None:
        if run.snapshot.created and not migration.undoing:
            raise Undo(f"somebody deleted {obj.title(migration.destination)}")
        manifest = rename.successor(migration)
        labels, holds = obj.pod_labels(manifest), await holding.holds_in(cluster, run.namespace)
        manifest = obj.with_pod_labels(manifest, labels | bridges_for(labels, holds))
        # The label tells it from a stranger's until its UID is stored.
        mine = {names.CREATED_BY: obj.uid(run.record.plan)}
        live = await cluster.create(obj.with_metadata(manifest, labels=obj.labels(manifest) | mine))
    if not run.is_own(live):
        cause = f"{obj.title(live)} was created or is being deleted by somebody else"
        raise Changed(cause) if migration.undoing else Undo(cause)
    if names.CREATED_BY in obj.labels(live):
        await run.remember(created=sorted({*run.snapshot.created, obj.uid(live)}))
        live = await cluster.patch(live, {"metadata": {"labels": {names.CREATED_BY: None}}})
    if names.PAUSED in obj.labels(live):
        await templates.set_bridges(run, live, await holding.holds_in(cluster, run.namespace))
    return live


async def retire_source(run: Run) -> None:
    cluster, kind = run.cluster, run.migration.kind
    destination = await run.own(run.migration.destination)
    if destination is None:
        raise Overtaken(f"somebody deleted {obj.title(run.migration.destination)}")
    await release_services(run)
    if source := await run.own(run.migration.source):
        _check_unchanged(run, source)
        if not _is_empty(source):
            emptying = obj.merged(pauses.resumption(source), {"spec": {"replicas": 0}})
            source = await cluster.patch(source, emptying, unchanged=True)
            source = await run.wait_on(source, lambda now: obj.replicas(now) or _is_empty(now))
        if obj.replicas(source):
            raise Changed(f"{obj.title(source)} was scaled up")
        # Paused, it makes no ReplicaSet in place of those that are deleted below.
        source = await run.wait_on(await pausing.pause(cluster, source, unchanged=True), kind.has_caught_up)
        children, owned = await together([replica_sets.of(cluster, source), survey.owned(cluster, source)])
        await run.remember(owned=list({obj.uid(each): each for each in (*run.snapshot.owned, *owned)}.values()))
        # Left as orphans, they could be adopted by the destination, which would roll back to an equal template.
        await together(cluster.delete(child, unchanged=True) for child in children)
        source = await run.wait_on(source, kind.has_caught_up)
        if obj.replicas(source):
            raise Changed(f"{obj.title(source)} was scaled up")
        _check_unchanged(run, source)
        await cluster.delete(source, orphan=True, unchanged=True)
    view = View.of(cluster, run.migration.source)
    await until(lambda: not any("orphan" in obj.finalizers(each) for each in view.items), view)
    await together(give_back(run, dependent, destination) for dependent in run.snapshot.owned)


def _is_empty(workload: Json) -> bool:
    return obj.is_observed(workload) and not obj.replicas(workload) and not obj.dig(workload, "status", "replicas")
