"""Sees the old pods out, where the change needs new ones."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PODS
from kubemolt.cluster.view import View, until
from kubemolt.detect.revisions import is_closed
from kubemolt.detect.templates import has_template
from kubemolt.engine import pods, replica_sets, survey
from kubemolt.engine.context import together
from kubemolt.engine.run import Run
from kubemolt.kinds.kind import available
from kubemolt.planning import messages


async def stop_old_pods(run: Run) -> None:
    """The controller does nothing while it is refused a ReplicaSet, so no new pod starts until these are attached."""
    live = await run.target()
    closed = list(filter(is_closed, await survey.children(run.cluster, live)))

    async def stop(child: Json) -> None:
        await replica_sets.observed(run, await run.cluster.patch(child, {"spec": {"replicas": 0}}))
        view = View(run.cluster, PODS, run.namespace, labels=selectors.as_query(run.migration.revisions.hash_of(child)))
        await until(lambda: all(map(obj.has_finished, pods.owned_by(child, view.items))), view)

    await together(map(stop, closed))
    await together(replica_sets.attach(run, child, live) for child in closed)


async def drain(run: Run) -> None:
    migration, kind = run.migration, run.migration.kind
    brings_template = migration.change.rolls and not run.snapshot.awaits_request and not migration.ends_paused
    if not (migration.revisions.lingering or brings_template):
        return

    def is_done(now: Json) -> bool:
        # Undoing asks for no more available pods than there were.
        is_restored = migration.undoing and kind.is_replaced(now) and available(now) >= run.snapshot.available
        return kind.is_rolled_out(now) or is_restored

    def has_news(now: Json) -> bool:
        return is_done(now) or kind.hindrance(now) != reported or obj.template(now) != obj.template(live)

    live, reported = await run.target(), ""
    while not is_done(live):
        if not migration.revisions.lingering and not has_template(live, migration.template):
            return  # The rollout that is under way is somebody else's.
        if kind.hindrance(live) != reported:
            if reported := kind.hindrance(live):
                await run.stall(reported, messages.rollout_waiting(live, paused=reported == "Paused"))
            else:
                await run.record.report(Phase.RUNNING, "Drain", f"{obj.title(live)} is rolling out")
        live = await run.wait_on(live, has_news)
