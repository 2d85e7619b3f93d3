"""Previews a Retire plan that waits, and starts it once it is approved. Also starts undoing one."""

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PODS, REPLICA_SETS
from kubemolt.api.snapshot import MAX_STORED_BYTES, Remains
from kubemolt.cluster.client import Cluster
from kubemolt.detect import orphans
from kubemolt.detect.orphans import NotAnOrphan, Orphan
from kubemolt.engine.approval import APPROVE_AGAIN, Blocked, is_own, require_covered, require_startable
from kubemolt.engine.context import Context
from kubemolt.engine.preflight import refusal
from kubemolt.engine.record import Record
from kubemolt.planning import messages, retirement


async def review_orphan(context: Context, record: Record) -> None:
    cluster, status, target = context.cluster, record.status, plan.target_of(record.plan)
    approved, mode = plan.spec_of(record.plan).approved, await require_startable(context, record)
    inventory = await context.inventories.read(obj.namespace(target))
    try:
        orphan = orphans.examine(inventory, obj.name(target))
        if approved and status.target_revision not in (None, obj.digest(orphan.identity)):
            raise NotAnOrphan(f"it is not the one that was approved. {APPROVE_AGAIN}")
    except NotAnOrphan as excuse:
        message = f"{obj.title(target)} is not retired, because {excuse}"
        if plan.origin_of(record.plan) != names.ORPHANS:
            raise Blocked("NotAnOrphan", message) from None
        await record.supersede(message, "NotAnOrphan")
        return

    found, remains = retirement.finding(orphan, inventory), retirement.remains_of(orphan)
    doubts = found.doubts + await _doubts_of_restoring(cluster, orphan, remains)
    if approved and is_own(record) and (doubts or mode != names.AUTO):
        record.plan = await cluster.patch(record.plan, {"spec": {"approved": False}}, unchanged=True)
        approved = False
    touches = [(REPLICA_SETS if orphan.replica_set else PODS).plural]
    require_covered(record, touches, REPLICA_SETS.plural)
    if approved and (unseen := [each for each in doubts if each not in status.notes]):
        raise Blocked("ApprovalOutdated", f"The approval does not cover that {'; '.join(unseen)}. {APPROVE_AGAIN}")
    encoded = remains.encode()
    if len(encoded) > MAX_STORED_BYTES:
        raise Blocked(
            "Unsafe", f"Its snapshot would take {len(encoded):,} bytes, and the limit is {MAX_STORED_BYTES:,}"
        )

    status.orphan, status.notes, status.touches = found, doubts, touches
    status.target_revision, status.steps = obj.digest(orphan.identity), retirement.steps_of(remains)
    described = retirement.description(orphan, found)
    if approved:
        status.snapshot = encoded
        await record.start("Started", f"{described}. Retiring it")
        return
    if doubts or mode != names.AUTO or plan.origin_of(record.plan) != names.ORPHANS:
        waiting = messages.needs_approval(record.plan, doubts or _why_in(mode))
    else:
        kept = f"replicaset {orphan.name}" if orphan.replica_set else f"pods -l {orphan.origin.query}"
        waiting = messages.retires_by_itself(record.plan, kept, context.settings.orphan_grace)
    await record.report(Phase.AWAITING_APPROVAL, "AwaitingApproval", f"{described}. {waiting}", unchanged=True)


def _why_in(mode: str) -> list[str]:
    return [f"the namespace is in {mode} mode"] if mode != names.AUTO else []


async def _doubts_of_restoring(cluster: Cluster, orphan: Orphan, remains: Remains) -> list[str]:
    manifest = retirement.restored(remains.replica_set or remains.pods[0], orphan.successor)
    error = await refusal(cluster.create(manifest, dry_run=True))
    if error and error.is_transient:
        raise error
    # Retiring it frees its share of a quota.
    return ["admission control would refuse to restore it"] if error and not error.exceeds_quota else []


async def begin_restoring(context: Context, record: Record) -> None:
    cluster, target = context.cluster, plan.target_of(record.plan)
    if await context.mode_of(obj.namespace(target)) is None:
        await record.refuse_undoing("the namespace has not opted in")
    elif await cluster.reread(target):
        await record.refuse_undoing(f"another {obj.title(target)} exists")
    else:
        await record.start_undoing(retirement.undo_steps())
