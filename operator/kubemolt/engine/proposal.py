"""Turns a wanted selector and template into a stored plan: blocked, waiting for approval or running."""

import asyncio
import json
from dataclasses import dataclass, replace

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import ROLLOUTS
from kubemolt.api.snapshot import MAX_STORED_BYTES, Request, Snapshot
from kubemolt.cluster.access import Right
from kubemolt.cluster.client import Cluster
from kubemolt.detect import borrowing, impact
from kubemolt.detect.borrowing import Lender
from kubemolt.detect.change import revision_of
from kubemolt.detect.templates import unbridged_template
from kubemolt.engine import custody, survey
from kubemolt.engine.preflight import preflight
from kubemolt.engine.record import Record
from kubemolt.planning import messages, rename
from kubemolt.planning.assessment import Assessment
from kubemolt.planning.families import migration_of
from kubemolt.planning.followers import followers
from kubemolt.planning.migration import Migration, as_declared
from kubemolt.planning.steps import steps_of

MAX_PODS_NAMED = 100


@dataclass(frozen=True)
class Wanted:
    selector: Json
    fields: Json
    new_name: str | None = None
    replaces_pods: bool = False


@dataclass(frozen=True)
class Proposal:
    migration: Migration
    assessment: Assessment
    rights: list[Right]
    restarts: int
    restarting: list[str]
    encoded: str
    """Empty if it is too large to store."""
    preamble: str = ""
    """Why the plan was made, where its target does not say."""

    @property
    def services(self) -> list[str]:
        return sorted(map(obj.name, self.assessment.services))

    @property
    def touches(self) -> list[str]:
        return sorted({self.migration.kind.resource.plural, *(right.resource.plural for right in self.rights)})

    @property
    def obstacles(self) -> str:
        return "; ".join(self.assessment.blockers)


async def propose(
    cluster: Cluster,
    live: Json,
    wanted: Wanted,
    request: Request | None,
    *,
    awaits_request: bool,
    lender: Lender | None = None,
    tries: bool = True,
) -> Proposal:
    """Without `tries` nothing is sent but reads, so a write that would be refused is not found."""
    kind = kinds.of(live)
    recorded, owned, borrowers = await asyncio.gather(
        custody.of(kind).survey(cluster, live), survey.owned(cluster, live), survey.borrowers(cluster, live)
    )
    declared, loan = as_declared(live), None
    if kind.lender(live):
        lender = lender or Lender({}, unbridged_template(await survey.lender(cluster, live) or {}))
        loan = borrowing.loan(live, recorded["children"], lender, wanted.selector)
        wanted = replace(wanted, fields=wanted.fields | {"template": loan.template})
    snapshot = Snapshot(
        original=declared,
        target=declared,
        request=request,
        awaits_request=awaits_request,
        owned=owned,
        available=kind.available(live),
        state=kind.memory(live),
        borrowed=loan.borrowed if loan else {},
        borrowers=sorted(map(obj.name, borrowers)),
        **vars(wanted) | recorded,
    )
    migration = migration_of(snapshot)
    around = await survey.surroundings(cluster, migration)
    if migration.outdates_pods:
        snapshot.pods = list(map(obj.uid, around.pods))
    snapshot.followers = followers(migration, around)
    snapshot.ahead = [obj.name(each) for each in around.services if impact.is_ahead(each, migration.change)]
    if wanted.new_name:
        snapshot.pace = rename.pace(live, around.budgets)
    encoded = snapshot.encode()
    assessment, rights = await preflight(cluster, migration, around, tries=tries)
    if loan:
        assessment.concerns += loan.concerns
        if not (loan.has_arrived or request):
            assessment.blockers.append("its Deployment's pod labels do not match the new selector: change those first")
    for rollout in borrowers:
        rights += await _include(cluster, migration, rollout, assessment, tries=tries)
    # The snapshot counts twice, as room for it to grow while the plan runs.
    if (size := 2 * len(encoded) + len(json.dumps(wanted.fields))) > MAX_STORED_BYTES:
        assessment.blockers.append(f"its plan would take {size:,} bytes, and the limit is {MAX_STORED_BYTES:,}")
        encoded = ""
    restarting = sorted(map(obj.name, migration.restarting(around.pods)))
    return Proposal(migration, assessment, rights, migration.restarts(around.pods), restarting, encoded)


async def propose_following(cluster: Cluster, migration: Migration, rollout: Json, *, tries: bool = True) -> Proposal:
    """For a Rollout whose pods follow this migration of its Deployment."""
    change = migration.change
    wanted, lender = Wanted(change.selector, {}), Lender(change.old_selector, change.template)
    return await propose(
        cluster, rollout, wanted, migration.snapshot.request, awaits_request=False, lender=lender, tries=tries
    )


async def _include(
    cluster: Cluster, migration: Migration, rollout: Json, assessment: Assessment, *, tries: bool
) -> list[Right]:
    """Add what the migration means for a Rollout that borrows from its target, and return the rights for that."""
    namespace, name = obj.namespace(rollout), obj.name(rollout)
    rights = [Right("patch", ROLLOUTS, namespace, name)]
    if obj.is_ignored(rollout):
        assessment.blockers.append(f"{obj.title(rollout)} takes its template from it, and is annotated {names.IGNORE}")
    if migration.is_rename or not borrowing.follows(
        rollout, migration.change, moves_services=bool(assessment.services)
    ):
        return rights
    own = await propose_following(cluster, migration, rollout, tries=tries)
    assessment.blockers += [f"{obj.title(rollout)} has to follow it, and {each}" for each in own.assessment.blockers]
    assessment.concerns += [each for each in own.assessment.concerns if each not in assessment.concerns]
    assessment.notes += [each for each in own.assessment.notes if each not in assessment.notes]
    return [*rights, Right("delete", ROLLOUTS, namespace, name), Right("create", ROLLOUTS, namespace), *own.rights]


async def store(record: Record, proposal: Proposal, *, approved: bool) -> None:
    """Write the preview and the snapshot. The write fails if the plan changed since it was read."""
    migration, status = proposal.migration, record.status
    status.change, status.pod_labels = messages.change(migration), migration.change.labels or None
    status.restarts, status.services = proposal.restarts, proposal.services
    status.target_revision = revision_of(migration.snapshot.original)
    status.restarting, status.touches = proposal.restarting[:MAX_PODS_NAMED], proposal.touches
    status.notes = proposal.assessment.concerns + proposal.assessment.notes
    status.steps = steps_of(migration, proposal.services, expands=bool(proposal.assessment.expansions))
    status.snapshot = proposal.encoded or None
    if proposal.obstacles:
        message = f"{obj.title(migration.snapshot.target)} cannot be migrated safely: {proposal.obstacles}"
        await record.report(Phase.BLOCKED, "Unsafe", proposal.preamble + message, unchanged=True)
    elif not approved:
        message = messages.needs_approval(record.plan, proposal.assessment.concerns)
        await record.report(Phase.AWAITING_APPROVAL, "AwaitingApproval", proposal.preamble + message, unchanged=True)
    else:
        await record.start("Started", f"{proposal.preamble}Migrating {obj.title(migration.source)}: {status.change}")
