"""The steps for pods that a workload owns itself."""

from collections.abc import Awaitable, Callable

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CONTROLLER_REVISIONS, PODS
from kubemolt.cluster.view import View, until
from kubemolt.engine import evidence, pods
from kubemolt.engine.context import together
from kubemolt.engine.custody.direct import reserved
from kubemolt.engine.preflight import refusal
from kubemolt.engine.run import Run
from kubemolt.engine.steps.bridge import release_services
from kubemolt.planning.readoption import OUTDATED, Readoption, reservation_of

STALL_SECONDS = 300


def _readoption(run: Run) -> Readoption:
    assert isinstance(run.migration, Readoption)
    return run.migration


async def relabel_pods(run: Run) -> None:
    cluster, migration, target = run.cluster, _readoption(run), run.snapshot.target
    decoy, *_ = await together(map(cluster.apply, migration.decoys))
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
    await together(evidence.until_seen(run, each) for each in (decoy, *list(filter(obj.is_active, own))[:1]))
    await release_services(run)


async def _own(run: Run, live: Json) -> list[Json]:
    return pods.owned_by(live, await run.cluster.find(PODS, run.namespace, selectors.describe(obj.selector(live))))


async def mark_outdated(run: Run, *, only_unready: bool = False) -> None:
    """Its controller then replaces them by its own strategy."""
    migration, key = _readoption(run), run.migration.kind.hash_label
    due = [pod for pod in await _own(run, await run.target()) if migration.is_outdated(pod)]
    due = [pod for pod in due if obj.labels(pod).get(key) != OUTDATED and not (only_unready and obj.is_ready(pod))]
    if not migration.undoing:
        await run.remember(hashes=run.snapshot.hashes | {obj.uid(pod): obj.labels(pod).get(key, "") for pod in due})
    # From the highest ordinal down. A StatefulSet's controller waits only for pods above the one that it replaces.
    for pod in sorted(due, key=lambda pod: (len(obj.name(pod)), obj.name(pod)), reverse=True):
        await pods.label(run.cluster, [pod], {key: OUTDATED})


async def outdate_pods(run: Run) -> None:
    """For the same reason, no pod that serves is marked while another is down."""
    await mark_outdated(run, only_unready=True)
    await await_pods(run, replaced=False)
    await mark_outdated(run)


async def await_pods(run: Run, *, replaced: bool) -> None:
    """The workload's status may be from before the marks, and say that the rollout is over."""
    live, kind = await run.target(), run.migration.kind
    selected = View(run.cluster, PODS, run.namespace, labels=selectors.describe(obj.selector(live)))
    workload = View.of(run.cluster, live)

    def is_done(now: Json) -> bool:
        own = pods.owned_by(now, selected.items)
        is_due = any(obj.labels(pod).get(kind.hash_label) == OUTDATED and kind.replaces(now, pod) for pod in own)
        return not (replaced and is_due) and sum(map(obj.is_ready, own)) >= min(kind.size(now), run.snapshot.available)

    await _patiently(run, lambda: until(lambda: all(map(is_done, workload.items)), selected, workload))


async def _patiently(run: Run, wait: Callable[[], Awaitable[None]]) -> None:
    message = (
        f"The pods of {obj.title(run.migration.destination)} are taking long. See: kubectl -n {run.namespace} get pods"
    )
    await run.patiently(wait, STALL_SECONDS, "AwaitingPods", message)


async def remove_pods(run: Run) -> None:
    query = selectors.as_query({names.RESERVED: reservation_of(run.snapshot.target)})
    left = [pod for pod in await run.cluster.find(PODS, run.namespace, query) if not obj.is_deleting(pod)]
    if run.migration.undoing:
        # A pod that will not go may be why the plan turned back.
        await together(refusal(run.cluster.evict(pod)) for pod in left)
        return
    await together(map(run.cluster.evict, left))
    view = View(run.cluster, PODS, run.namespace, labels=query)
    await _patiently(run, lambda: until(lambda: not view.items, view))
