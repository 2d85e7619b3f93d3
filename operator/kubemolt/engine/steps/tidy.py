"""Leaves everything as its owner declared it."""

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.api.resources import SERVICES
from kubemolt.detect.revisions import Revisions, can_keep_selector, is_running
from kubemolt.engine import holding, replica_sets, survey
from kubemolt.engine.context import together
from kubemolt.engine.run import Run
from kubemolt.engine.steps.bridge import release_services
from kubemolt.planning.migration import as_recorded, relabelled_child


async def tidy(run: Run) -> None:
    await release_services(run)
    live = await run.target()
    await _rewrite_history(run, live)
    await _unbridge_templates(run, live)
    for name in run.record.status.services:
        service = await run.cluster.get(SERVICES, run.namespace, name)
        if not (service and (hold := Hold.of(service)) and hold.is_bridged):
            await holding.clear_bridge(run.cluster, run.namespace, name)


async def _rewrite_history(run: Run, live: Json) -> None:
    """Give drained revisions the new labels, without which `kubectl rollout undo` to them would be refused."""
    children = await survey.children(run.cluster, live)
    missing = [each for each in run.snapshot.rewriting if obj.name(each) not in map(obj.name, children)]
    revisions = Revisions(run.migration.kind, run.migration.change, [*children, *missing], history_only=True)
    outdated = [
        child
        for child in children
        if not is_running(child)
        and not revisions.is_current(child, live)
        and (
            obj.name(child) in revisions.duplicates or not selectors.matches(obj.selector(live), obj.pod_labels(child))
        )
    ]
    if not outdated and not missing:
        return
    await run.remember(rewriting=[as_recorded(each) for each in (*outdated, *missing)])

    async def rewrite(recorded: Json) -> None:
        wanted = relabelled_child(revisions, recorded)
        wanted = obj.with_metadata(wanted, ownerReferences=[*obj.owners(wanted), obj.controller_reference(live)])
        is_duplicate = obj.name(recorded) in revisions.duplicates
        if recorded in outdated:
            if not is_duplicate and can_keep_selector(recorded, obj.pod_labels(wanted)):
                await replica_sets.relabel(run, recorded, wanted)
                return
            await replica_sets.remove(run, recorded)
        if not is_duplicate:
            await run.cluster.create(wanted)

    await together(map(rewrite, (*outdated, *missing)))
    await run.remember(rewriting=[])


async def _unbridge_templates(run: Run, live: Json) -> None:
    """Take the bridges out of the workload's template and its ReplicaSets' at once, so that no pod restarts."""
    cluster = run.cluster
    bridges = selectors.bridges(obj.pod_labels(live))
    if bridges:
        if not obj.dig(live, "spec", "paused"):
            live = await cluster.patch(live, {"metadata": {"labels": {names.PAUSED: "true"}}, "spec": {"paused": True}})
        live = await run.wait_on(live, obj.is_observed)

    async def unbridge(child: Json) -> None:
        if selectors.bridges(obj.labels(child) | obj.pod_labels(child)):
            wanted = obj.with_pod_labels(child, selectors.unbridged(obj.pod_labels(child)))
            wanted = obj.with_metadata(wanted, labels=selectors.unbridged(obj.labels(child)))
            child = await replica_sets.relabel(run, child, wanted)
        await replica_sets.observed(run, child)

    await together(map(unbridge, await survey.children(cluster, live)))
    if bridges or names.PAUSED in obj.labels(live):
        spec: Json = {"template": {"metadata": {"labels": dict.fromkeys(bridges)}}}
        resumed = {"paused": None} if names.PAUSED in obj.labels(live) else {}
        await cluster.patch(live, {"metadata": {"labels": {names.PAUSED: None}}, "spec": spec | resumed})
