"""Previews a migration that waits, and starts it once it is approved."""

import asyncio

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Snapshot
from kubemolt.api.values import are_same
from kubemolt.deployers import olm
from kubemolt.detect.change import revision_of
from kubemolt.engine.approval import APPROVE_AGAIN, Blocked, require_covered, require_startable, require_target
from kubemolt.engine.context import Context
from kubemolt.engine.defaults import defaulted
from kubemolt.engine.preflight import NO_POLICY
from kubemolt.engine.proposal import Wanted, propose, store
from kubemolt.engine.record import Draft, Record
from kubemolt.planning.migration import as_declared

OLM_RETRY_SECONDS = 3


async def review(context: Context, record: Record) -> None:
    cluster, spec, target = context.cluster, plan.spec_of(record.plan), plan.target_of(record.plan)
    live, status = await cluster.reread(target), record.status
    previewed = Snapshot.decode(status.snapshot) if status.snapshot else None
    request = previewed.request if previewed else None
    revision = revision_of(live) if live else None
    if not (status.target_revision and (request or spec.approved)):
        status.target_revision = revision
    await require_startable(context, record)
    if status.target_revision != revision:
        message = f"{obj.title(target)} changed after the plan was made"
        if request:
            await record.supersede(f"{message}. Run the upgrade again")
            return
        raise Blocked("TargetChanged", f"{message}. {APPROVE_AGAIN}")
    live = require_target(target, live)
    if request and spec.approved and olm.owner_of(live):
        # Its retry starts the plan. Without the new owner, OLM would put the old annotations back and roll twice.
        await asyncio.sleep(OLM_RETRY_SECONDS)
    kind = kinds.of(live)
    if (lender := kind.lender(live)) and not obj.selector(live):
        raise Blocked("Borrowed", f"{obj.title(live)} has the selector of Deployment {lender}: write a plan for that")
    selector = spec.selector.to_terms() if spec.selector else kind.selector(live)
    fields = await defaulted(cluster, live, selector, spec.fields or {})
    if not (
        spec.new_name
        or kind.changes(live, obj.with_spec(live, **fields | ({"selector": selector} if selector else {})))
    ):
        if not all(
            are_same(as_declared(live)["spec"].get(key), fields[key])
            for key in fields.keys() - set(kind.immutable_fields)
        ):
            raise Blocked("NothingImmutable", f"The plan changes no immutable field: update {obj.title(live)} itself")
        message = f"{obj.title(live)} has these fields already"
        await record.report(Phase.SUCCEEDED, "AlreadyDone", message, unchanged=True)
        return
    wanted = Wanted(selector, fields, spec.new_name, replaces_pods=spec.pods == "Replace")
    proposal = await propose(cluster, live, wanted, request, awaits_request=False)
    if isinstance(record, Draft):  # The policies are installed once the caller has seen it and agreed.
        proposal.assessment.blockers = [each for each in proposal.assessment.blockers if not each.endswith(NO_POLICY)]
    if not proposal.obstacles:
        require_covered(record, proposal.touches, kind.resource.plural)
    await store(record, proposal, approved=spec.approved)
