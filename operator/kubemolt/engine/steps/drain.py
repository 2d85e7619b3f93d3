"""Sees the old pods out, where the change needs new ones."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.resources import PODS
from kubemolt.cluster.view import View, until
from kubemolt.detect.revisions import is_closed
from kubemolt.detect.templates import has_template
from kubemolt.engine import pods, replica_sets
from kubemolt.engine.context import together
from kubemolt.engine.rollout import await_rollout
from kubemolt.engine.run import Run
from kubemolt.engine.steps.own_pods import await_pods


async def stop_old_pods(run: Run) -> None:
    """The controller does nothing while it is refused a ReplicaSet, so no new pod starts until these are attached."""
    live = await run.target()
    closed = list(filter(is_closed, await replica_sets.of(run.cluster, live)))

    async def stop(child: Json) -> None:
        await replica_sets.observed(run, await run.cluster.patch(child, {"spec": {"replicas": 0}}))
        view = View(run.cluster, PODS, run.namespace, labels=selectors.as_query(run.migration.revisions.hash_of(child)))
        await until(lambda: all(map(obj.has_finished, pods.owned_by(child, view.items))), view)

    await together(map(stop, closed))
    await together(replica_sets.attach(run, child, live) for child in closed)


async def drain(run: Run) -> None:
    migration, kind = run.migration, run.migration.kind
    brings_template = migration.change.rolls and not run.snapshot.awaits_request and not migration.ends_paused
    if not (migration.revisions.lingering or brings_template or migration.outdates_pods):
        return

    expected = migration.change.template if run.snapshot.awaits_request else migration.template

    def is_done(now: Json) -> bool:
        # Undoing asks for no more available pods than there were.
        is_restored = migration.undoing and kind.is_replaced(now) and kind.available(now) >= run.snapshot.available
        is_somebody_elses = not migration.revisions.lingering and not has_template(now, expected)
        return kind.is_rolled_out(now) or is_restored or is_somebody_elses

    if migration.outdates_pods:
        await await_pods(run, replaced=True)
    await await_rollout(run, await run.target(), is_done)
