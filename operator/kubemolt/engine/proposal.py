"""Turns a wanted selector and template into a stored plan: blocked, waiting for approval or running."""

from dataclasses import dataclass

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Request, Snapshot
from kubemolt.cluster.access import Right
from kubemolt.cluster.client import Cluster
from kubemolt.engine import survey
from kubemolt.engine.context import together
from kubemolt.engine.preflight import preflight
from kubemolt.engine.record import Record
from kubemolt.planning import messages
from kubemolt.planning.assessment import Assessment
from kubemolt.planning.migration import Migration, as_declared, as_recorded
from kubemolt.planning.steps import steps_of

# etcd takes 1.5 MiB for an object. The rest is room for the plan's other fields and for the snapshot to grow.
MAX_STORED_BYTES = 1_000_000


@dataclass(frozen=True)
class Proposal:
    migration: Migration
    assessment: Assessment
    rights: list[Right]
    encoded: str

    @property
    def services(self) -> list[str]:
        return sorted(map(obj.name, self.assessment.services))

    @property
    def obstacles(self) -> str:
        return "; ".join(self.assessment.blockers)


async def propose(
    cluster: Cluster, live: Json, selector: Json, template: Json, request: Request | None, *, awaits_request: bool
) -> Proposal:
    children, owned = await together([survey.children(cluster, live), survey.owned(cluster, live)])
    declared = as_declared(live)
    snapshot = Snapshot(
        original=declared,
        target=declared,
        selector=selector,
        template=template,
        request=request,
        awaits_request=awaits_request,
        children=list(map(as_recorded, children)),
        owned=owned,
    )
    migration, encoded = Migration(snapshot), snapshot.encode()
    assessment, rights = await preflight(cluster, migration)
    if len(encoded) > MAX_STORED_BYTES:
        assessment.blockers.append(f"its snapshot takes {len(encoded):,} bytes, and a plan holds {MAX_STORED_BYTES:,}")
        encoded = ""
    return Proposal(migration, assessment, rights, encoded)


async def store(record: Record, proposal: Proposal, *, approved: bool) -> None:
    """Write the preview and the snapshot. The write fails if the plan changed since it was read."""
    migration, status = proposal.migration, record.status
    status.change, status.pod_labels = str(migration.change), migration.change.labels
    status.restarts, status.services = migration.revisions.restarts, proposal.services
    status.notes = proposal.assessment.concerns + proposal.assessment.notes
    status.steps, status.snapshot = steps_of(migration, proposal.services), proposal.encoded or None
    if proposal.obstacles:
        message = f"{obj.title(migration.snapshot.target)} cannot be migrated safely: {proposal.obstacles}"
        await record.report(Phase.BLOCKED, "Unsafe", message, unchanged=True)
    elif not approved:
        message = messages.needs_approval(record.plan, proposal.assessment.concerns)
        await record.report(Phase.AWAITING_APPROVAL, "AwaitingApproval", message, unchanged=True)
    else:
        status.started_at = obj.now()
        message = f"Changing the selector of {obj.title(migration.snapshot.target)}: {migration.change}"
        await record.report(Phase.RUNNING, "Started", message, unchanged=True)
