"""Changes the bridge labels in a live workload's pod template without a rollout."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.detect.holds import bridges_for
from kubemolt.engine import pausing, replica_sets
from kubemolt.engine.context import together
from kubemolt.engine.run import Run
from kubemolt.planning import pauses


async def set_bridges(run: Run, live: Json, holds: list[Hold]) -> None:
    """The workload is paused while its template and its ReplicaSets' differ."""
    cluster, kind = run.cluster, run.migration.kind

    def wanted(workload: Json) -> Labels:
        labels = selectors.unbridged(obj.pod_labels(workload))
        return labels | bridges_for(labels, holds)

    changes = obj.replacing(obj.pod_labels(live), wanted(live))
    if changes:
        if not kind.is_paused(live):
            live = await pausing.pause(cluster, live)
        live = await run.wait_on(live, kind.has_caught_up)

    async def change(child: Json) -> None:
        manifest = obj.with_pod_labels(child, wanted(child))
        manifest = obj.with_metadata(manifest, labels=selectors.unbridged(obj.labels(child)))
        if manifest != child:
            child = await replica_sets.relabel(run, child, manifest)
        await replica_sets.observed(run, child)

    await together(map(change, await replica_sets.of(cluster, live)))
    relabelling = {"spec": {"template": {"metadata": {"labels": changes}}}} if changes else {}
    await pausing.write(cluster, live, obj.merged(relabelling, pauses.resumption(live)))
