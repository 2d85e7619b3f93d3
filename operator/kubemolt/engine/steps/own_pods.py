"""The steps for pods that a workload owns itself."""

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CONTROLLER_REVISIONS, PODS
from kubemolt.cluster.view import View, until
from kubemolt.engine import custody, evidence, pods
from kubemolt.engine.context import together
from kubemolt.engine.custody.direct import reserved
from kubemolt.engine.run import Run
from kubemolt.engine.steps.bridge import release_services
from kubemolt.planning.readoption import OUTDATED, Readoption, reservation_of


def _readoption(run: Run) -> Readoption:
    assert isinstance(run.migration, Readoption)
    return run.migration


async def relabel_pods(run: Run) -> None:
    cluster, migration, target = run.cluster, _readoption(run), run.snapshot.target
    decoy = await cluster.apply(migration.decoy)
    found = {obj.name(each): each for each in await reserved(cluster, CONTROLLER_REVISIONS, target)}

    async def rewrite(recorded: Json) -> None:
        wanted, live = migration.revision(recorded), found.get(obj.name(recorded))
        if live and live["data"] == wanted["data"]:
            return
        if live:
            await cluster.delete(live)
        # An apply passes through the API server's own encoder, and so has the bytes that the controller expects.
        await cluster.apply(wanted)

    await together(map(rewrite, run.snapshot.history))
    own = await reserved(cluster, PODS, target)
    await together(pods.label(cluster, [pod], migration.pod_label_changes(pod)) for pod in own)
    await together([evidence.until_seen(run, decoy), custody.of(migration.kind).await_labels(run)])
    await release_services(run)


async def outdate_pods(run: Run) -> None:
    """Its controller then replaces them by its own strategy."""
    migration, live = _readoption(run), await run.target()
    query, kind = selectors.describe(obj.selector(live)), migration.kind
    due = [
        pod
        for pod in pods.owned_by(live, await run.cluster.find(PODS, run.namespace, query))
        if migration.is_outdated(pod)
    ]
    # From the highest ordinal down. A StatefulSet's controller waits only for pods above the one that it replaces.
    for pod in sorted(due, key=lambda pod: (len(obj.name(pod)), obj.name(pod)), reverse=True):
        await pods.label(run.cluster, [pod], {kind.hash_label: OUTDATED})


async def await_outdated(run: Run) -> None:
    """The workload's status may be from before the marks, and say that the rollout is over."""
    live, kind = await run.target(), run.migration.kind
    selected = View(run.cluster, PODS, run.namespace, labels=selectors.describe(obj.selector(live)))
    workload = View.of(run.cluster, live)

    def is_done(now: Json) -> bool:
        own = pods.owned_by(now, selected.items)
        is_due = any(obj.labels(pod).get(kind.hash_label) == OUTDATED and kind.replaces(now, pod) for pod in own)
        return not is_due and sum(map(obj.is_ready, own)) >= min(kind.size(now), run.snapshot.available)

    await until(lambda: all(map(is_done, workload.items)), selected, workload)


async def remove_pods(run: Run) -> None:
    query = selectors.as_query({names.RESERVED: reservation_of(run.snapshot.target)})
    left = await run.cluster.find(PODS, run.namespace, query)
    await together(run.cluster.evict(pod) for pod in left if not obj.is_deleting(pod))
    view = View(run.cluster, PODS, run.namespace, labels=query)
    await until(lambda: not view.items, view)
