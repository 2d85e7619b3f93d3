"""Previews a plan that waits, and starts it once it is approved."""

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Snapshot
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.detect.change import labels_following, unbridged_template
from kubemolt.engine.context import mode_of
from kubemolt.engine.proposal import propose, store
from kubemolt.engine.record import Record
from kubemolt.planning import masking
from kubemolt.planning.migration import as_declared


class Blocked(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def review(cluster: Cluster, record: Record) -> None:
    try:
        await _review(cluster, record)
    except Blocked as cause:
        await record.report(Phase.BLOCKED, cause.reason, str(cause), unchanged=True)


async def _review(cluster: Cluster, record: Record) -> None:
    spec, target, namespace = plan.spec_of(record.plan), plan.target_of(record.plan), obj.namespace(record.plan)
    if await mode_of(cluster, namespace) is None:
        command = f"kubectl label namespace {namespace} {names.MODE}={names.PLAN}"
        raise Blocked("NotOptedIn", f"Namespace {namespace} has not opted in. Run: {command}")
    live = await cluster.reread(target)
    previewed = Snapshot.decode(record.status.snapshot) if record.status.snapshot else None
    if previewed and (previewed.request or spec.approved) and not _is_as_previewed(live, previewed):
        message = f"{obj.title(target)} changed after the plan was made"
        if previewed.request:
            await record.report(Phase.SUPERSEDED, "TargetChanged", f"{message}. Run the upgrade again", unchanged=True)
            return
        raise Blocked("TargetChanged", f"{message}. Set spec.approved to false for a new preview, then approve that")
    if live is None or obj.is_deleting(live):
        raise Blocked("TargetMissing", f"{obj.title(target)} does not exist, or is being deleted")
    if obj.is_ignored(live):
        raise Blocked("Ignored", f"{obj.title(live)} is annotated {names.IGNORE}")

    selector = {key: value for key, value in spec.selector.to_json().items() if value}
    template = await _wanted_template(cluster, live, selector, spec.template)
    if selector == obj.selector(live):
        if template != unbridged_template(live):
            raise Blocked("NothingImmutable", f"The plan changes no immutable field: update {obj.title(live)} itself")
        await record.report(
            Phase.SUCCEEDED, "AlreadyDone", f"{obj.title(live)} has this selector already", unchanged=True
        )
        return
    request = previewed.request if previewed else None
    proposal = await propose(cluster, live, selector, template, request, awaits_request=False)
    if spec.approved and not proposal.obstacles:
        await record.protect(True)
        if plan.spec_of(record.plan) != spec:
            return
    await store(record, proposal, approved=spec.approved)


def _is_as_previewed(live: Json | None, previewed: Snapshot) -> bool:
    def essence(workload: Json) -> tuple[str, Json]:
        return obj.uid(workload), unbridged_template(workload)

    return live is not None and essence(live) == essence(previewed.original)


async def _wanted_template(cluster: Cluster, live: Json, selector: Json, given: Json | None) -> Json:
    if given is None:
        return obj.with_metadata(obj.template(live), labels=labels_following(selector, live))
    # The API server fills in the defaults, without which every template would look changed.
    wanted = obj.with_spec(obj.with_metadata(as_declared(live), resourceVersion=None), template=given)
    try:
        defaulted = await cluster.update(masking.with_old_selector(wanted, live), dry_run=True)
    except (ApiError, TypeError, ValueError) as error:
        if isinstance(error, ApiError) and error.is_transient:
            raise
        raise Blocked("InvalidTemplate", f"spec.template is refused: {error}") from error
    return obj.with_metadata(obj.template(defaulted), labels=obj.pod_labels(wanted))
