"""The validating pass: migrates the workload while its update waits in admission.

Returning admits the update. That is only safe once the workload has changed, since the API server then runs the
update again on the new object. Otherwise it would store the marker and keep the old selector.
"""

import asyncio
from contextlib import nullcontext, suppress
from functools import partial

from kubemolt import kinds
from kubemolt.api import names, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, StepName
from kubemolt.api.resources import PLANS
from kubemolt.api.snapshot import Request
from kubemolt.cluster.access import Right, missing_rights
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, until
from kubemolt.engine import crd_guard, signature, unfinished
from kubemolt.engine.admission import INVALID, REFUSED, TRY_AGAIN, Refused, Update
from kubemolt.engine.context import mode_of, together
from kubemolt.engine.preflight import refusal
from kubemolt.engine.proposal import Proposal, Wanted, propose, store
from kubemolt.engine.record import Record
from kubemolt.engine.supervisor import Supervisor
from kubemolt.planning import masking, messages, ownership
from kubemolt.planning.migration import as_declared
from kubemolt.planning.plans import fields_of, plan_for, plan_name


async def heal(supervisor: Supervisor, update: Update) -> None:
    wanted = masking.unmask(update.wanted, partial(signature.of, update)) if update.live else None
    if wanted is None or not kinds.of(wanted).changes(update.live, wanted):
        raise Refused(f"The annotation {names.MARKER} is kubemolt's own and cannot be stored. Remove it")
    seconds = min(supervisor.context.settings.answer_within.total_seconds(), update.seconds_left)
    try:
        with nullcontext() if update.dry_run else supervisor.context.visits.waiting(update.live, seconds):
            async with asyncio.timeout(seconds):
                await _heal(supervisor, update, wanted)
    except TimeoutError:
        raise Refused(
            f"kubemolt is still migrating {obj.title(wanted)} with MigrationPlan {_plan_name(update.live, wanted)}. "
            "The plan goes on: run the upgrade again",
            TRY_AGAIN,
        ) from None


async def _heal(supervisor: Supervisor, update: Update, wanted: Json) -> None:
    context, namespace, kind = supervisor.context, obj.namespace(update.live), kinds.of(wanted)
    cluster = context.cluster
    if not update.dry_run:
        context.hold_timers.restart(namespace)
        if not context.leadership.is_held:
            await context.grants.tell_leader_of_update(namespace)
    own = [Right("delete", kind.resource, namespace, obj.name(wanted)), Right("create", kind.resource, namespace)]
    mode, _ = await asyncio.gather(mode_of(cluster, namespace), _require(cluster, update, wanted, own))
    if mode is None:
        raise Refused(f"{messages.in_place(update.live, wanted)}, and namespace {namespace} has not opted in", INVALID)
    plans = await _wait_until_free(cluster, update.live, _plan_name(update.live, wanted))
    live = await cluster.refresh(update.live)
    if live is None or obj.as_manifest(live) != obj.as_manifest(update.live):
        return
    await _ask_others(cluster, update, wanted)

    request = Request(
        username=update.username,
        resource_version=obj.version(update.live),
        managed_fields=ownership.of(wanted),
        paused=kind.is_paused(as_declared(wanted)),
        stops_pods_first=kind.stops_pods_first(wanted),
    )
    change = Wanted(kind.selector(wanted), fields_of(live, wanted))
    is_granted = any(_has_approval(each, _plan_name(live, wanted)) for each in plans)
    proposal = await propose(cluster, live, change, request, awaits_request=is_granted or mode == names.AUTO)
    proposal.assessment.concerns += kind.needs_consent(live, wanted)
    await _require(cluster, update, wanted, proposal.rights)
    approved = (is_granted or (mode == names.AUTO and not proposal.assessment.concerns)) and not proposal.obstacles
    if update.dry_run or not proposal.encoded:
        _preview(update, proposal, approved=approved)
        return

    await crd_guard.before_healing(cluster, live)
    record = await _record_for(cluster, live, wanted, plans, approved=approved)
    if not approved:
        if record.status.phase != Phase.RUNNING and not plan.spec_of(record.plan).approved:
            await store(record, proposal, approved=False)
        raise Refused(f"{messages.immutable(proposal.migration)}. {_why_waiting(record)}")
    answered = supervisor.claim(record.plan)
    try:
        await store(record, proposal, approved=True)
        supervisor.wake(record.plan)
        await _wait_until_replaced(cluster, record, live)
        answered.set_result(True)
    finally:
        if not answered.done():
            answered.set_result(False)
    update.warnings.extend(
        [messages.migrated(record.plan, proposal.migration, proposal.restarts), *_side_effects(proposal)]
    )


def _has_approval(stored: Json, name: str) -> bool:
    return obj.name(stored) == name and plan.phase_of(stored) in plan.WAITING and plan.spec_of(stored).approved


async def _require(cluster: Cluster, update: Update, wanted: Json, rights: list[Right]) -> None:
    if missing := await missing_rights(cluster, update.user, rights):
        raise Refused(
            f"{messages.in_place(update.live, wanted)}. kubemolt changes it only for somebody who "
            f"could do so by hand, and {update.username} may not {' or '.join(missing)}"
        )


async def _wait_until_free(cluster: Cluster, workload: Json, name: str) -> list[Json]:
    """Wait out another plan's swap. Returns the workload's unfinished plans, and the one of this name."""
    view = unfinished.plans(cluster, obj.namespace(workload))

    def its_own(plans: list[Json]) -> list[Json]:
        return [each for each in plans if plan.is_for(each, workload)]

    await until(lambda: not any(plan.status_of(each).has_yet_to(*plan.SWAPPING) for each in its_own(view.items)), view)
    named = await cluster.get(PLANS, obj.namespace(workload), name)
    return its_own([*(each for each in view.items if obj.name(each) != name), *filter(None, [named])])


async def _ask_others(cluster: Cluster, update: Update, wanted: Json) -> None:
    """Other validating webhooks run beside this one, so their answer would come after the migration."""
    rest = masking.without_marker(update.wanted)
    asked = [cluster.create(kinds.of(wanted).as_new(wanted), dry_run=True), cluster.try_update(rest)]
    for error in await together(map(refusal, asked)):
        # A full quota is a matter of the migration, and is reported with its plan.
        if error and not error.exceeds_quota:
            raise Refused(str(error), error.code if error.code == INVALID else REFUSED)


def _preview(update: Update, proposal: Proposal, *, approved: bool) -> None:
    subject = messages.immutable(proposal.migration)
    if proposal.obstacles:
        raise Refused(f"{subject}, and kubemolt cannot migrate it safely: {proposal.obstacles}")
    would = "migrate it" if approved else "make a MigrationPlan and wait for approval"
    update.warnings.extend(
        [
            f"{subject}. kubemolt would {would}; "
            f"{messages.outcome(proposal.migration.snapshot.selector, proposal.restarts)}"
        ]
    )
    update.warnings.extend(proposal.assessment.concerns + proposal.assessment.notes)


def _plan_name(live: Json, wanted: Json) -> str:
    """The same for the same change, so a deployer that retries in a loop makes one plan."""
    return plan_name(live, obj.uid(live), obj.template(live), kinds.of(live).selector(wanted), fields_of(live, wanted))


async def _record_for(cluster: Cluster, live: Json, wanted: Json, plans: list[Json], *, approved: bool) -> Record:
    name, existing = _plan_name(live, wanted), None
    for each in plans:
        phase = plan.status_of(each).phase
        if obj.name(each) == name and phase in plan.FINISHED:
            await Record(cluster, each).unprotect()
            await cluster.delete(each)
        elif obj.name(each) == name:
            existing = each
        elif phase in plan.WAITING and plan.origin_of(each) == names.ADMISSION:
            with suppress(ApiError):
                await Record(cluster, each).supersede(f"A later update made MigrationPlan {name}", "Superseded")
    running: Json = {"metadata": {"finalizers": [names.FINALIZER]}, "spec": {"approved": True}}
    if existing:
        return Record(cluster, await cluster.patch(existing, running, unchanged=True) if approved else existing)
    spec = {"selector": kinds.of(live).selector(wanted), "approved": approved, "fields": fields_of(live, wanted)}
    return Record(cluster, await cluster.create(plan_for(live, name, names.ADMISSION, spec)))


def _why_waiting(record: Record) -> str:
    if record.status.phase == Phase.AWAITING_APPROVAL:
        return record.message
    return f"MigrationPlan {record.name} is {record.status.phase}: {record.message}"


async def _wait_until_replaced(cluster: Cluster, record: Record, live: Json) -> None:
    view = View.of(cluster, record.plan)

    def is_decided() -> bool:
        return not any(s.has_yet_to(StepName.REPLACE) and not s.undo_steps for s in map(plan.status_of, view.items))

    await until(is_decided, view)
    for status in map(plan.status_of, view.items):
        if any(step.name == StepName.REPLACE and step.finished_at for step in status.steps):
            return
        if status.undo_cause:
            raise Refused(f"MigrationPlan {record.name} is undone, because {status.undo_cause}")
    raise Refused(f"{obj.title(live)} changed while MigrationPlan {record.name} began. Try again", TRY_AGAIN)


def _side_effects(proposal: Proposal) -> list[str]:
    labels = proposal.migration.change.labels
    declared = {
        obj.name(s): hold.declared if (hold := Hold.of(s)) else selectors.of_service(s)
        for s in proposal.assessment.services
    }
    behind = sorted(name for name, selector in declared.items() if not selectors.selects(selector, labels))
    return [*([messages.services_behind(behind, proposal.migration)] if behind else []), *proposal.assessment.notes]
