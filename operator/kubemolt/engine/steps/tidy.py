"""Leaves everything as its owner declared it."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.api.resources import SERVICES
from kubemolt.detect.revisions import Revisions, can_keep_selector, is_running
from kubemolt.engine import holding, replica_sets, templates
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.preflight import refusal
from kubemolt.engine.run import Run
from kubemolt.engine.steps.bridge import release_services
from kubemolt.planning.migration import as_recorded, relabelled_child


async def tidy(run: Run) -> None:
    await release_services(run)
    live = await disclaim(run.cluster, await run.target(), [])
    await _rewrite_history(run, live)
    await templates.set_bridges(run, live, [])
    for name in run.record.status.services:
        service = await run.cluster.get(SERVICES, run.namespace, name)
        if not (service and (hold := Hold.of(service)) and hold.is_bridged):
            await holding.clear_bridge(run.cluster, run.namespace, name)


async def _rewrite_history(run: Run, live: Json) -> None:
    """Give drained revisions the new labels, without which `kubectl rollout undo` to them would be refused."""
    children = await replica_sets.of(run.cluster, live)
    missing = [each for each in run.snapshot.rewriting if obj.name(each) not in map(obj.name, children)]
    revisions = Revisions(run.migration.kind, run.migration.change, [*children, *missing], history_only=True)

    def is_outdated(child: Json) -> bool:
        is_refused = not selectors.matches(run.migration.change.selector, obj.pod_labels(child))
        return obj.name(child) in revisions.duplicates or (is_refused and not is_running(child))

    outdated = list(filter(is_outdated, children))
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
            if not is_duplicate and (error := await refusal(run.cluster.create(wanted, dry_run=True))):
                if error.is_transient:
                    raise error
                message = f"{obj.title(recorded)} keeps its old labels, since creating it again is refused: {error}"
                await run.record.announce("HistoryKept", message, warning=True)
                return
            await replica_sets.remove(run, recorded)
        if not is_duplicate:
            await run.cluster.create(wanted)

    await together(map(rewrite, (*outdated, *missing)))
    await run.remember(rewriting=[])
