"""Stops the workload's controller by keeping the workload terminating.

Its name stays taken, so no deployer creates it again, and the garbage collector detaches whatever it owns.
"""

import asyncio
from contextlib import suppress

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json
from kubemolt.api.plan import StepName
from kubemolt.detect.revisions import children_of, is_free, reservation
from kubemolt.detect.templates import has_template, unbridged_template
from kubemolt.engine import pausing, pods, steering, survey
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Run, Undo
from kubemolt.planning import ownership, pauses
from kubemolt.planning.migration import as_declared, as_recorded, state_of

STALL_SECONDS = 20
SWAP = (StepName.FREEZE, StepName.BRIDGE_SERVICES, StepName.MOVE_PODS, StepName.REPLACE, StepName.STOP_OLD_PODS)


async def freeze(run: Run) -> None:
    await (_freeze_in_place if run.migration.is_in_place else _freeze)(run)


async def _freeze_in_place(run: Run) -> None:
    """Its Deployment's plan has paused it, and resumes it."""
    await run.remember(children=list(map(as_recorded, await survey.children(run.cluster, await run.target()))))


async def _freeze(run: Run) -> None:
    cluster, undoing = run.cluster, run.migration.undoing
    live = await cluster.reread(run.snapshot.target)
    if live is None and undoing and _was_removed_by_plan(run):
        return
    if live is None or (obj.is_deleting(live) and not obj.is_frozen(live)):
        raise run.target_gone()
    if not undoing and obj.uid(live) != obj.uid(run.snapshot.target):
        raise run.target_gone()
    if not obj.is_deleting(live):
        if undoing and obj.uid(live) == obj.uid(run.snapshot.original):
            await thaw(run, live)
            _skip_swap(run)
            return
        if not undoing and not has_template(live, unbridged_template(run.snapshot.target)):
            raise Undo(f"the pod template of {obj.title(live)} changed before the plan began")
        live = await _begin_deletion(run, live)
    if run.migration.kind.is_stateful:
        # Its controller cleans up when it loses sight of the workload, and now still finds it under its name.
        live = await pausing.pause(cluster, live)
        await steering.protect(run)
    # From here the controller creates and scales nothing, and every dependent has let go of the workload.
    live = await _let_go_of(run, live)
    found = await cluster.find(run.migration.kind.children, run.namespace)
    current = [*children_of(live, found), *(each for each in found if _was_created_late(run, live, each))]
    by_name = {obj.name(each): as_recorded(each) for each in (*run.snapshot.children, *current)}
    await checkpoint(run, live, children=list(by_name.values()))


async def _let_go_of(run: Run, live: Json) -> Json:
    def is_done(now: Json) -> bool:
        return run.migration.kind.has_caught_up(now) and obj.finalizers(now) == [names.FINALIZER]

    with suppress(TimeoutError):
        return await asyncio.wait_for(run.wait_on(live, is_done), STALL_SECONDS)
    await run.stall(
        "AwaitingControllers",
        f"The controller manager has not let go of {obj.title(live)}, whose pods keep running. It may be down, or "
        "unable to update something that the workload owns: see the garbage collector in its log",
    )
    return await run.wait_on(live, is_done)


async def _begin_deletion(run: Run, live: Json) -> Json:
    cluster = run.cluster
    children = await survey.children(cluster, live)
    is_outdated = obj.uid(live) != obj.uid(run.snapshot.target) or run.migration.kind.dependents
    owned = {
        obj.uid(each): each
        for each in (*run.snapshot.owned, *(await survey.owned(cluster, live) if is_outdated else []))
    }
    await checkpoint(run, live, children=list(map(as_recorded, children)), owned=list(owned.values()))
    if obj.uid(live) == obj.uid(run.snapshot.original) and (blockers := run.migration.blockers_of_kind):
        raise Undo("; ".join(blockers))
    reserved = {"annotations": {names.RESERVED_FOR: reservation(live)}}
    await together(pods.patch_metadata(cluster, child, reserved) for child in children)
    # Other finalizers come off first, or their controllers would clean up after a workload that is staying.
    held = {"finalizers": [names.FINALIZER], "labels": {names.SWAPPING: None}}
    live = await cluster.patch(live, {"metadata": held}, unchanged=True)
    await cluster.delete(live, orphan=True, unchanged=True)
    return live


async def checkpoint(run: Run, live: Json, **others: list[Json]) -> None:
    state = state_of(live) if obj.uid(live) != run.snapshot.intruder else {}
    await run.remember(target=_untouched(run, live), state=state or run.snapshot.state, **others)


def _untouched(run: Run, live: Json) -> Json:
    """The workload as it would be had kubemolt not touched it."""
    declared, earlier = as_declared(live), run.snapshot.target
    if names.FINALIZER in obj.finalizers(live):
        added = [] if obj.is_deleting(live) else obj.others_finalizers(live)
        declared = obj.with_metadata(
            declared,
            finalizers=list(dict.fromkeys([*obj.finalizers(earlier), *added])),
            managedFields=ownership.graft(ownership.of(live), ownership.of(earlier), ownership.FINALIZERS),
        )
    same = obj.uid(declared) == obj.uid(earlier) and obj.as_manifest(declared) == obj.as_manifest(earlier)
    return earlier if same else declared


async def thaw(run: Run, live: Json | None) -> None:
    """Take back the preparations for a deletion that never began."""
    cluster, target = run.cluster, run.snapshot.target
    if live and not obj.is_deleting(live) and obj.uid(live) == obj.uid(target):
        if names.FINALIZER in obj.finalizers(live):
            finalizers = obj.finalizers(_untouched(run, live))
            live = await cluster.patch(live, {"metadata": {"finalizers": finalizers}}, unchanged=True)
        if awaiting := Awaiting.of(live):  # Left by the plan that this one took over from.
            live = await pausing.write(cluster, live, pauses.end_of_wait(live, awaiting))
        await disclaim(cluster, live, ownership.only(ownership.of(target), ownership.FINALIZERS))
    await steering.unprotect(run)
    reserved = [each for each in await survey.children(cluster, target) if names.RESERVED_FOR in obj.annotations(each)]
    await together(pods.patch_metadata(cluster, each, {"annotations": {names.RESERVED_FOR: None}}) for each in reserved)


def _skip_swap(run: Run) -> None:
    status = run.record.status
    status.undo_steps = [step for step in status.undo_steps if step.name not in SWAP[1:]]


def _was_removed_by_plan(run: Run) -> bool:
    pending = [step.name for step in run.record.status.steps if step.finished_at is None]
    return pending[:1] == [StepName.REPLACE]


def _was_created_late(run: Run, workload: Json, replica_set: Json) -> bool:
    """A ReplicaSet that the controller made between the reservations and the deletion."""
    free = is_free(replica_set)
    name = f"{obj.name(workload)}-{obj.labels(replica_set).get(run.migration.kind.hash_label)}"
    return free and obj.name(replica_set) == name and selectors.matches(obj.selector(workload), obj.labels(replica_set))
