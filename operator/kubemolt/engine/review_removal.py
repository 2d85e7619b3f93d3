"""Previews a Remove plan that waits, and starts it once a person has approved it. Also starts undoing one."""

from kubemolt import kinds
from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Removal
from kubemolt.detect import leftovers
from kubemolt.detect.change import revision_of
from kubemolt.engine import examine
from kubemolt.engine.approval import APPROVE_AGAIN, Blocked, require_startable, require_target
from kubemolt.engine.context import Context
from kubemolt.engine.preflight import refusal
from kubemolt.engine.record import Record
from kubemolt.planning import findings, messages, removal
from kubemolt.planning.migration import as_declared


async def review_removal(context: Context, record: Record) -> None:
    cluster, status = context.cluster, record.status
    spec, target = plan.spec_of(record.plan), plan.target_of(record.plan)
    await require_startable(context, record)
    live, paths, preamble = await cluster.reread(target), spec.remove or [], ""
    if plan.origin_of(record.plan) == names.LEFTOVERS:
        found = await examine.leftovers_of(context, live, await examine.history_of(context, live)) if live else []
        if not (live and found and findings.asks_the_same(record.plan, findings.removal_plan(live, found))):
            await record.supersede(f"{obj.title(target)} or its manifest has changed")
            return
        status.notes, preamble = [f"{each} {each.cause}" for each in found], f"{findings.described(live, found)}. "
    live = require_target(target, live)
    if spec.approved and status.target_revision not in (None, revision_of(live)):
        raise Blocked("TargetChanged", f"{obj.title(target)} changed after the plan was made. {APPROVE_AGAIN}")
    current = leftovers.scheduling(live)
    if absent := [path for path in paths if leftovers.without(current, [path]) == current]:
        raise Blocked("NothingToRemove", f"The pod template of {obj.title(live)} has no {', '.join(absent)}")
    snapshot = Removal(original=as_declared(live), scheduling=leftovers.without(current, paths))
    if error := await refusal(cluster.try_update(removal.scheduled(live, snapshot.scheduling))):
        raise error if error.is_transient else Blocked("Unsafe", f"Changing {obj.title(live)} is refused: {error}")

    status.change, status.target_revision = f"remove {', '.join(paths)}", revision_of(live)
    status.restarts, status.steps = kinds.of(live).size(live), removal.steps(paths)
    if spec.approved:
        status.snapshot = snapshot.encode()
        await record.start("Started", f"{preamble}Changing {obj.title(live)}: {status.change}")
    else:
        waiting = messages.needs_approval(record.plan, ["that may be deliberate"] if preamble else [])
        await record.report(Phase.AWAITING_APPROVAL, "AwaitingApproval", preamble + waiting, unchanged=True)


async def begin_putting_back(context: Context, record: Record) -> None:
    snapshot = Removal.decode(record.status.snapshot or "")
    live = await context.cluster.reread(snapshot.original)
    if await context.mode_of(obj.namespace(record.plan)) is None:
        await record.refuse_undoing("the namespace has not opted in")
    elif live is None or obj.is_ignored(live) or leftovers.scheduling(live) != snapshot.scheduling:
        await record.refuse_undoing(f"{obj.title(snapshot.original)} has changed since, and that change would be lost")
    else:
        await record.start_undoing(removal.undo_steps())
