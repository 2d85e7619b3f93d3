"""Changes the bridge labels in a live workload's pod template without a rollout."""

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.detect.holds import bridges_for
from kubemolt.engine import replica_sets, survey
from kubemolt.engine.context import together
from kubemolt.engine.run import Run


async def set_bridges(run: Run, live: Json, holds: list[Hold]) -> None:
    """The workload is paused while its template and its ReplicaSets' differ."""
    cluster = run.cluster

    def wanted(workload: Json) -> Labels:
        labels = selectors.unbridged(obj.pod_labels(workload))
        return labels | bridges_for(labels, holds)

    changes = obj.replacing(obj.pod_labels(live), wanted(live))
    if changes:
        if not obj.dig(live, "spec", "paused"):
            live = await cluster.patch(live, {"metadata": {"labels": {names.PAUSED: "true"}}, "spec": {"paused": True}})
        live = await run.wait_on(live, obj.is_observed)

    async def change(child: Json) -> None:
        manifest = obj.with_pod_labels(child, wanted(child))
        manifest = obj.with_metadata(manifest, labels=selectors.unbridged(obj.labels(child)))
        if manifest != child:
            child = await replica_sets.relabel(run, child, manifest)
        await replica_sets.observed(run, child)

    await together(map(change, await survey.children(cluster, live)))
    if changes or names.PAUSED in obj.labels(live):
        spec: Json = {"template": {"metadata": {"labels": changes}}}
        resumed = {"paused": None} if names.PAUSED in obj.labels(live) else {}
        await cluster.patch(live, {"metadata": {"labels": {names.PAUSED: None}}, "spec": spec | resumed})
