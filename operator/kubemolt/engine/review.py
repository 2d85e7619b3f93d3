"""Previews a migration that waits, and starts it once it is approved."""

import asyncio

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import plan, selectors
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Snapshot
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.deployers import olm
from kubemolt.detect.change import labels_following, revision_of
from kubemolt.engine.approval import APPROVE_AGAIN, Blocked, require_covered, require_startable, require_target
from kubemolt.engine.context import Context
from kubemolt.engine.proposal import Wanted, propose, store
from kubemolt.engine.record import Record
from kubemolt.planning import masking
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
    await require_startable(cluster, record)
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
    if not obj.selector(live):
        lender = kinds.of(live).lender(live)
        raise Blocked("Borrowed", f"{obj.title(live)} has the selector of Deployment {lender}: write a plan for that")
    selector = (
        {key: value for key, value in spec.selector.to_json().items() if value} if spec.selector else obj.selector(live)
    )
    fields = await _defaulted(cluster, live, selector, spec.fields or {})
    if selector == obj.selector(live) and not spec.new_name:
        if not all(as_declared(live)["spec"].get(key) == value for key, value in fields.items()):
            raise Blocked("NothingImmutable", f"The plan changes no immutable field: update {obj.title(live)} itself")
        message = f"{obj.title(live)} has this selector already"
        await record.report(Phase.SUCCEEDED, "AlreadyDone", message, unchanged=True)
        return
    wanted = Wanted(selector, fields, spec.new_name, replaces_pods=spec.pods == "Replace")
    proposal = await propose(cluster, live, wanted, request, awaits_request=False)
    if not proposal.obstacles:
        require_covered(record, proposal.touches, kinds.of(live).resource.plural)
    await store(record, proposal, approved=spec.approved)


async def _defaulted(cluster: Cluster, live: Json, selector: Json, given: Json) -> Json:
    """The wanted fields with the API server's defaults, without which every template would look changed."""
    if "selector" in given:
        raise Blocked("InvalidFields", "spec.fields.selector is not read: use spec.selector")
    borrows = bool(kinds.of(live).lender(live))
    if "workloadRef" in given or (borrows and "template" in given):
        raise Blocked("InvalidFields", f"spec.fields cannot change where {obj.title(live)} takes its template from")
    relabelled = obj.with_metadata(obj.template(live), labels=labels_following(selector, live))
    following = {} if borrows else {"template": relabelled}
    if not given:
        return following
    wanted = obj.with_spec(as_declared(live), **following | given)
    try:
        defaulted = await cluster.try_update(masking.with_old_selector(wanted, live))
    except (ApiError, TypeError, ValueError) as error:
        if isinstance(error, ApiError) and (error.is_transient or error.is_conflict):
            raise
        raise Blocked("InvalidFields", f"spec.fields is refused: {error}") from error
    template = obj.with_metadata(obj.template(defaulted), labels=selectors.unbridged(obj.pod_labels(wanted)))
    return {key: defaulted["spec"].get(key) for key in given} | ({} if borrows else {"template": template})
