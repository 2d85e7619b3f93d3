"""Stops the workload's controller by keeping the workload terminating.

Its name stays taken, so no deployer creates it again, and the garbage collector detaches whatever it owns.
"""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json
from kubemolt.api.plan import StepName
from kubemolt.detect.templates import has_template, unbridged_template
from kubemolt.engine import custody, pausing, steering, survey
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.evidence import await_controller
from kubemolt.engine.run import Changed, Run, Undo
from kubemolt.planning import ownership, pauses
from kubemolt.planning.migration import as_declared

# Undoing leaves these out if the workload was never deleted.
SWAP = (
    *(StepName.BRIDGE_SERVICES, StepName.MOVE_PODS, StepName.RELABEL_PODS, StepName.REMOVE_PODS),
    *(StepName.REPLACE, StepName.STOP_OLD_PODS, StepName.OUTDATE_PODS),
)


async def freeze(run: Run) -> None:
    await (_freeze_in_place if run.migration.is_in_place else _freeze)(run)


async def _freeze_in_place(run: Run) -> None:
    """Its Deployment's plan has paused it, and resumes it."""
    await run.remember(**await custody.of(run.migration.kind).survey(run.cluster, await run.target()))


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
        if not run.migration.kind.may_be_frozen(live):
            await await_controller(run, live, run.migration.kind.may_be_frozen)
            raise Changed(f"the controller of {obj.title(live)} has caught up")
        live = await _begin_deletion(run, live)
    if run.migration.kind.steers_services:
        # Its controller cleans up when it loses sight of the workload, and now still finds it under its name.
        live = await pausing.pause(cluster, live)
        await steering.protect(run)
    # From here the controller creates and scales nothing, and every dependent has let go of the workload.
    live = await _let_go_of(run, live)
    await checkpoint(run, live, **await custody.of(run.migration.kind).collect(run, live))


async def _let_go_of(run: Run, live: Json) -> Json:
    def is_done(now: Json) -> bool:
        return run.migration.kind.has_caught_up(now) and obj.finalizers(now) == [names.FINALIZER]

    return await await_controller(
        run,
        live,
        is_done,
        f"The controller manager has not let go of {obj.title(live)}, whose pods keep running. It may be down, or "
        "unable to update something that the workload owns: see the garbage collector in its log",
    )


async def _begin_deletion(run: Run, live: Json) -> Json:
    cluster, keeper = run.cluster, custody.of(run.migration.kind)
    children = await keeper.survey(cluster, live)
    is_outdated = obj.uid(live) != obj.uid(run.snapshot.target) or run.migration.kind.dependents
    owned = {
        obj.uid(each): each
        for each in (*run.snapshot.owned, *(await survey.owned(cluster, live) if is_outdated else []))
    }
    await checkpoint(run, live, owned=list(owned.values()), **children)
    if obj.uid(live) == obj.uid(run.snapshot.original) and (blockers := run.migration.blockers_of_kind):
        raise Undo("; ".join(blockers))
    await keeper.reserve(run, live)
    # Other finalizers come off first, or their controllers would clean up after a workload that is staying.
    held = {"finalizers": [names.FINALIZER], "labels": {names.SWAPPING: None}}
    live = await cluster.patch(live, {"metadata": held}, unchanged=True)
    await cluster.delete(live, orphan=True, unchanged=True)
    return live


async def checkpoint(run: Run, live: Json, **others: object) -> None:
    kind, is_original = run.migration.kind, obj.uid(live) == obj.uid(run.snapshot.original)
    # The status of a Job says that this very spec has run.
    state = kind.memory(live) if obj.uid(live) != run.snapshot.intruder and (is_original or not kind.runs_once) else {}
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
    await custody.of(run.migration.kind).unreserve(run)


def _skip_swap(run: Run) -> None:
    status = run.record.status
    status.undo_steps = [step for step in status.undo_steps if step.name not in SWAP]


def _was_removed_by_plan(run: Run) -> bool:
    pending = [step.name for step in run.record.status.steps if step.finished_at is None]
    return pending[:1] == [StepName.REPLACE]
