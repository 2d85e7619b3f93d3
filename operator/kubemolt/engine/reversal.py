"""Starts undoing a plan that has succeeded."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.snapshot import Snapshot
from kubemolt.engine.context import Context
from kubemolt.engine.proposal import Wanted, propose
from kubemolt.engine.record import Record
from kubemolt.planning.families import migration_of
from kubemolt.planning.migration import Migration
from kubemolt.planning.steps import steps_of

_READ_AFRESH = (
    "target",
    "children",
    "history",
    "owned",
    "pace",
    "replicas",
    "available",
    "awaits_request",
    "state",
    "borrowers",
)


async def begin_reversal(context: Context, record: Record) -> None:
    cluster, status = context.cluster, record.status
    snapshot = Snapshot.decode(status.snapshot) if status.snapshot and status.started_at else None
    live = await cluster.reread(migration_of(snapshot).destination) if snapshot else None
    if snapshot is None:
        obstacles = "the plan changed nothing"
    elif snapshot.borrowed:
        obstacles = f"{obj.title(snapshot.original)} takes its labels from a Deployment: change those back first"
    elif migration_of(snapshot).kind.runs_once and not snapshot.state:
        obstacles = (
            f"the old {obj.title(snapshot.original)} had not finished, and would run again: write a plan for that"
        )
    elif await context.mode_of(obj.namespace(record.plan)) is None:
        obstacles = "the namespace has not opted in"
    elif live is None or obj.is_ignored(live) or not _is_as_left(live, migration_of(snapshot)):
        obstacles = f"{obj.title(migration_of(snapshot).destination)} has changed since, and that change would be lost"
    else:
        backward = migration_of(snapshot, undoing=True)
        old_name = obj.name(snapshot.original) if snapshot.new_name else None
        wanted = Wanted(backward.change.selector, backward.fields, old_name, snapshot.replaces_pods)
        proposal = await propose(cluster, live, wanted, snapshot.request, awaits_request=False)
        obstacles = proposal.obstacles
        if proposal.assessment.concerns:
            obstacles = obstacles or f"{'; '.join(proposal.assessment.concerns)}: write a plan for the way back"
        if unapproved := sorted(set(proposal.touches) - set(status.touches)):
            obstacles = obstacles or f"it would now change {', '.join(unapproved)} too: write a plan for the way back"
    if obstacles or snapshot is None:
        await record.refuse_undoing(obstacles)
        return
    fresh = proposal.migration.snapshot
    carried = {key: getattr(fresh, key) for key in _READ_AFRESH}
    if proposal.migration.kind.runs_once:
        carried["state"] = snapshot.state
    known = {obj.uid(each.subject) for each in snapshot.followers}
    since = [each for each in fresh.followers if each.after and obj.uid(each.subject) not in known]
    exchanged = [each.model_copy(update={"before": each.after, "after": each.before}) for each in since]
    carried["followers"] = snapshot.followers + exchanged
    backward = migration_of(snapshot.model_copy(update=carried), undoing=True)
    status.snapshot, status.pod_labels = backward.snapshot.encode(), backward.change.labels
    await record.start_undoing(steps_of(backward, status.services))


def _is_as_left(live: Json, migration: Migration) -> bool:
    is_own = not migration.is_rename or obj.uid(live) in migration.snapshot.created
    return is_own and migration.is_as_left(live) and not obj.is_deleting(live)
