"""Previews a plan that waits, and starts it once it is approved."""

from kubemolt import kinds
from kubemolt.api import names, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Snapshot
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.detect.change import labels_following, revision_of
from kubemolt.engine.context import mode_of
from kubemolt.engine.proposal import Wanted, propose, store
from kubemolt.engine.record import Record
from kubemolt.planning import masking
from kubemolt.planning.migration import as_declared

_APPROVE_AGAIN = "Set spec.approved to false for a new preview, then approve that"


class Blocked(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def review(cluster: Cluster, record: Record) -> None:
    try:
        await _review(cluster, record)
    except Blocked as cause:
        # Where a namespace has not opted in, nothing is written but the plan's status.
        quiet = cause.reason == "NotOptedIn"
        await record.report(Phase.BLOCKED, cause.reason, str(cause), unchanged=True, quiet=quiet)


async def _review(cluster: Cluster, record: Record) -> None:
    spec, target, namespace = plan.spec_of(record.plan), plan.target_of(record.plan), obj.namespace(record.plan)
    live, status = await cluster.reread(target), record.status
    previewed = Snapshot.decode(status.snapshot) if status.snapshot else None
    request = previewed.request if previewed else None
    revision = revision_of(live) if live else None
    if not (status.target_revision and (request or spec.approved)):
        status.target_revision = revision
    if await mode_of(cluster, namespace) is None:
        command = f"kubectl label namespace {namespace} {names.MODE}={names.PLAN}"
        raise Blocked("NotOptedIn", f"Namespace {namespace} has not opted in. Run: {command}")
    if status.target_revision != revision:
        message = f"{obj.title(target)} changed after the plan was made"
        if request:
            await record.report(Phase.SUPERSEDED, "TargetChanged", f"{message}. Run the upgrade again", unchanged=True)
            return
        raise Blocked("TargetChanged", f"{message}. {_APPROVE_AGAIN}")
    if live is None or obj.is_deleting(live):
        raise Blocked("TargetMissing", f"{obj.title(target)} does not exist, or is being deleted")
    if obj.is_ignored(live):
        raise Blocked("Ignored", f"{obj.title(live)} is annotated {names.IGNORE}")

    if spec.undo:
        raise Blocked("NothingToUndo", "spec.undo is set, and the plan has not run")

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
    # The API server checked the approver's rights over these.
    checked = record.status.touches or [*plan.PRESUMED_TOUCHES[spec.strategy], kinds.of(live).resource.plural]
    if spec.approved and (unchecked := sorted(set(proposal.touches) - set(checked))):
        raise Blocked("ApprovalOutdated", f"The plan would change {', '.join(unchecked)} too. {_APPROVE_AGAIN}")
    if spec.approved and not proposal.obstacles:
        await record.protect()
    await store(record, proposal, approved=spec.approved)


async def _defaulted(cluster: Cluster, live: Json, selector: Json, given: Json) -> Json:
    """The wanted fields with the API server's defaults, without which every template would look changed."""
    following = obj.with_metadata(obj.template(live), labels=labels_following(selector, live))
    if not given:
        return {"template": following}
    if "selector" in given:
        raise Blocked("InvalidFields", "spec.fields.selector is not read: use spec.selector")
    wanted = obj.with_spec(
        obj.with_metadata(as_declared(live), resourceVersion=None), **{"template": following} | given
    )
    try:
        defaulted = await cluster.update(masking.with_old_selector(wanted, live), dry_run=True)
    except (ApiError, TypeError, ValueError) as error:
        if isinstance(error, ApiError) and (error.is_transient or error.is_conflict):
            raise
        raise Blocked("InvalidFields", f"spec.fields is refused: {error}") from error
    template = obj.with_metadata(obj.template(defaulted), labels=selectors.unbridged(obj.pod_labels(wanted)))
    return {key: defaulted["spec"].get(key) for key in given} | {"template": template}
