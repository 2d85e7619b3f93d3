"""Takes along the Rollouts that borrow a Deployment's template.

Their controller is paused throughout the swap. It would release their ReplicaSets while the Deployment is absent or has
its new selector, and roll out the template that the Deployment has in between.
"""

import asyncio

from kubemolt import kinds
from kubemolt.api import names, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PLANS, ROLLOUTS
from kubemolt.cluster.client import Cluster
from kubemolt.detect.borrowing import follows
from kubemolt.engine import pausing, unfinished
from kubemolt.engine.context import together
from kubemolt.engine.proposal import propose_following, store
from kubemolt.engine.record import Record
from kubemolt.engine.run import Changed, Run
from kubemolt.engine.steps.bridge import release_services
from kubemolt.planning.migration import Migration
from kubemolt.planning.pauses import LENDERS_PLAN, OWN_PLAN, cause_of, label, resumption
from kubemolt.planning.plans import plan_for, plan_name

QUIET_SECONDS = 0.25


async def _borrowers(run: Run) -> list[Json]:
    found = await together(run.cluster.get(ROLLOUTS, run.namespace, name) for name in run.snapshot.borrowers)
    return [each for each in found if each and not obj.is_deleting(each)]


async def pause_rollouts(run: Run) -> None:
    rollouts, plans = await together([_borrowers(run), unfinished.plans(run.cluster, run.namespace).read()])
    swapping = [each for each in plans if plan.status_of(each).has_yet_to(*plan.SWAPPING)]
    for rollout in rollouts:
        if cause_of(rollout) == OWN_PLAN or any(plan.is_for(each, rollout) for each in swapping):
            raise Changed(f"another plan is migrating {obj.title(rollout)}")
    await together(_pause(run.cluster, rollout) for rollout in rollouts if cause_of(rollout) is None)


async def _pause(cluster: Cluster, rollout: Json) -> None:
    """The controller puts whatever it has written back into its cache, and would go on acting on that.

    It gives no sign of having let go, so the pause must have no write of the controller's on either side.
    """
    await asyncio.sleep(QUIET_SECONDS)
    paused = await pausing.pause(cluster, rollout, LENDERS_PLAN, unchanged=True)
    await asyncio.sleep(QUIET_SECONDS)
    if (live := await cluster.refresh(paused)) and obj.version(live) != obj.version(paused):
        await pausing.write(cluster, live, resumption(live, LENDERS_PLAN))
        raise Changed(f"{obj.title(live)} changed while it was being paused")


async def move_rollouts(run: Run) -> None:
    name, moves_services = obj.name(run.snapshot.original), bool(run.record.status.services)
    await together(
        _follow(run, rollout)
        for rollout in await _borrowers(run)
        if kinds.ROLLOUT.lender(rollout) == name
        and follows(rollout, run.migration.change, moves_services=moves_services)
    )
    # A Rollout's new pods would reach a bridge late, and its controller rejects a Service that is on one.
    if not run.migration.revisions.lingering:
        await release_services(run)
    await resume_rollouts(run)


async def resume_rollouts(run: Run) -> None:
    for rollout in await _borrowers(run):
        await pausing.write(run.cluster, rollout, resumption(rollout, LENDERS_PLAN), unchanged=True)


async def _follow(run: Run, rollout: Json) -> None:
    """Run a plan for the Rollout, until its pods have moved. This plan's approval covers that one."""
    cluster, name = run.cluster, plan_name(rollout, obj.uid(run.record.plan), run.migration.undoing)
    stored = await cluster.get(PLANS, run.namespace, name)
    if stored and plan.status_of(stored).phase == Phase.FAILED:
        await cluster.delete(stored)
        raise Changed(f"MigrationPlan {name} never started")
    if stored is None or plan.status_of(stored).phase is None:
        # The status is as old as the pause, so it must not block.
        proposal = await propose_following(cluster, run.migration, obj.without(rollout, "status"))
        if stored is None and not _is_behind(proposal.migration):
            return
        if proposal.obstacles:
            raise Changed(f"{obj.title(rollout)} cannot follow: {proposal.obstacles}")
        spec = {"selector": run.migration.change.selector, "approved": True}
        manifest = plan_for(rollout, name, names.ADMISSION, spec)
        manifest = obj.patched(manifest, label(names.ATTENDED, obj.labels(run.record.plan).get(names.ATTENDED)))
        record = Record(cluster, stored or await cluster.create(manifest))
        await store(record, proposal, approved=True)
        stored = record.plan
    await run.wait_on(stored, lambda now: not plan.status_of(now).has_yet_to(*plan.MOVING))


def _is_behind(migration: Migration) -> bool:
    change, children = migration.change, migration.snapshot.children
    is_selected = all(selectors.matches(change.selector, obj.labels(child)) for child in children)
    return not is_selected or change.template != change.old_template
