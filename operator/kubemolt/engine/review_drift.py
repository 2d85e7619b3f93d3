"""Previews a plan that was made from a deployer's record, and approves it where the cluster bears that out."""

from dataclasses import replace

from kubemolt import kinds
from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.engine import crd_guard, examine
from kubemolt.engine.approval import is_own, require_covered, require_startable
from kubemolt.engine.context import Context
from kubemolt.engine.defaults import defaulted
from kubemolt.engine.proposal import Wanted, propose, store
from kubemolt.engine.record import Record
from kubemolt.planning import findings


async def review_drift(context: Context, record: Record) -> None:
    cluster, target = context.cluster, plan.target_of(record.plan)
    mode, live = await require_startable(context, record), await cluster.reread(target)
    outdated = f"{obj.title(target)} or its deployer's record has changed"
    history = await examine.history_of(context, live) if live else []
    drift = await examine.drift_of(context, live, history) if live else None
    if not (drift and drift.fields and findings.asks_the_same(record.plan, findings.drift_plan(drift))):
        await record.supersede(outdated)
        return
    wanted = Wanted(drift.selector, await defaulted(cluster, drift.live, drift.selector, {}) | drift.fields)
    proposal = await propose(cluster, drift.live, wanted, findings.as_request(drift), awaits_request=False)
    proposal.assessment.concerns += drift.doubts
    proposal.assessment.notes += drift.notes
    approved = plan.spec_of(record.plan).approved
    if approved and not is_own(record):
        require_covered(record, proposal.touches, kinds.of(target).resource.plural)
    elif approved != (is_due := mode == names.AUTO and not proposal.assessment.concerns and not proposal.obstacles):
        record.plan, approved = await cluster.patch(record.plan, {"spec": {"approved": is_due}}, unchanged=True), is_due
    if approved:
        await crd_guard.before_healing(cluster, drift.live)
        # The checks took a while, and Helm may have begun again.
        if (await examine.history_of(context, drift.live))[:1] != history[:1]:
            await record.supersede(outdated)
            return
    await store(record, replace(proposal, preamble=f"{drift.description}. "), approved=approved)
