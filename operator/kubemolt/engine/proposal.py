"""Turns a wanted selector and template into a stored plan: blocked, waiting for approval or running."""

import json
from dataclasses import dataclass

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.snapshot import Request, Snapshot
from kubemolt.cluster.access import Right
from kubemolt.cluster.client import Cluster
from kubemolt.detect import impact
from kubemolt.detect.change import revision_of
from kubemolt.engine import pods, survey
from kubemolt.engine.context import together
from kubemolt.engine.preflight import preflight
from kubemolt.engine.record import Record
from kubemolt.planning import messages, rename
from kubemolt.planning.assessment import Assessment
from kubemolt.planning.followers import followers
from kubemolt.planning.migration import Migration, as_declared, as_recorded
from kubemolt.planning.steps import steps_of

# etcd takes 1.5 MiB for an object. The snapshot counts twice, as room for it to grow while the plan runs.
MAX_STORED_BYTES = 1_300_000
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
    restarting: list[str]
    encoded: str
    """Empty if it is too large to store."""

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
    cluster: Cluster, live: Json, wanted: Wanted, request: Request | None, *, awaits_request: bool
) -> Proposal:
    children, owned = await together([survey.children(cluster, live), survey.owned(cluster, live)])
    declared = as_declared(live)
    snapshot = Snapshot(
        original=declared,
        target=declared,
        request=request,
        awaits_request=awaits_request,
        children=list(map(as_recorded, children)),
        owned=owned,
        available=obj.dig(live, "status", "availableReplicas", default=0),
        **vars(wanted),
    )
    around = await survey.surroundings(cluster, Migration(snapshot))
    snapshot.followers = followers(Migration(snapshot), around)
    snapshot.ahead = [obj.name(each) for each in around.services if impact.is_ahead(each, Migration(snapshot).change)]
    if wanted.new_name:
        snapshot.pace = rename.pace(live, around.budgets)
    migration, encoded = Migration(snapshot), snapshot.encode()
    assessment, rights = await preflight(cluster, migration, around)
    if (size := 2 * len(encoded) + len(json.dumps(wanted.fields))) > MAX_STORED_BYTES:
        assessment.blockers.append(f"its plan would take {size:,} bytes, and the limit is {MAX_STORED_BYTES:,}")
        encoded = ""
    restarting = [pod for child in migration.revisions.restarting for pod in pods.owned_by(child, around.pods)]
    return Proposal(migration, assessment, rights, sorted(map(obj.name, filter(obj.is_active, restarting))), encoded)


async def store(record: Record, proposal: Proposal, *, approved: bool) -> None:
    """Write the preview and the snapshot. The write fails if the plan changed since it was read."""
    migration, status = proposal.migration, record.status
    status.change, status.pod_labels = messages.change(migration), migration.change.labels
    status.restarts, status.services = migration.revisions.restarts, proposal.services
    status.target_revision = revision_of(migration.snapshot.original)
    status.restarting, status.touches = proposal.restarting[:MAX_PODS_NAMED], proposal.touches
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
        message = f"Migrating {obj.title(migration.source)}: {status.change}"
        await record.report(Phase.RUNNING, "Started", message, unchanged=True)
