"""Keeps Services on the pods while their labels change."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.api.resources import SERVICES
from kubemolt.cluster.view import View, following
from kubemolt.detect import holds, impact
from kubemolt.detect.revisions import is_running
from kubemolt.engine import custody, evidence, holding, pods, replica_sets, repoint, templates
from kubemolt.engine.context import together
from kubemolt.engine.run import Run
from kubemolt.planning import messages, services
from kubemolt.planning.migration import as_recorded

# A deployer that sends the Service second needs a moment, which is no stall.
STALL_SECONDS = 2


async def bridge_services(run: Run) -> None:
    if run.migration.is_rename:
        source = await run.own(run.migration.source)
        if source is None and not run.migration.undoing:
            raise run.target_gone()
        await run.remember(
            children=list(map(as_recorded, await replica_sets.of(run.cluster, source) if source else []))
        )
    cluster, migration, status = run.cluster, run.migration, run.record.status
    own_pods, found = await together(
        [
            custody.of(migration.kind).pods(cluster, migration),
            cluster.find(SERVICES, run.namespace),
        ]
    )
    moves = migration.moves(own_pods)
    bridged = [
        (service, _hold_for(run, service, move))
        for service in found
        if not obj.is_ignored(service)
        and not (migration.undoing and obj.name(service) in run.snapshot.ahead)
        and (move := impact.move_losing(service, moves))
    ]
    if not bridged:
        return
    status.services = sorted({*status.services, *(obj.name(service) for service, _ in bridged)})
    await run.record.save()
    with _moving(run):
        await _label_pods(run, [hold for _, hold in bridged], own_pods)
        await together(holding.write(cluster, service, hold) for service, hold in bridged)


@contextmanager
def _moving(run: Run) -> Iterator[None]:
    own = Counter((run.namespace, name) for name in run.record.status.services)
    run.context.moving_services += own
    try:
        yield
    finally:
        run.context.moving_services -= own


def _hold_for(run: Run, service: Json, move: impact.Move) -> Hold:
    hold = services.bridge(service, obj.name(run.snapshot.original), run.migration.change, move)
    for follower in run.snapshot.followers:
        if obj.uid(follower.subject) == obj.uid(service):
            restored = run.migration.undoing and not selectors.bridges(follower.before)
            return hold.model_copy(
                update={"moves": True} | ({"declared": selectors.unsteered(follower.before)} if restored else {})
            )
    return hold


async def _label_pods(run: Run, wanted: list[Hold], own_pods: list[Json]) -> None:
    cluster, workloads = run.cluster, [run.snapshot.target]
    if run.migration.is_rename:
        workloads = list(filter(None, await together(map(run.own, (run.migration.source, run.migration.destination)))))
        await together(templates.set_bridges(run, workload, wanted) for workload in workloads)
    running = [child for each in workloads for child in await replica_sets.of(cluster, each) if is_running(child)]

    async def label_template(child: Json) -> Json:
        labels = obj.pod_labels(child) | holds.bridges_for(obj.pod_labels(child), wanted)
        return await replica_sets.set_pod_labels(run, child, labels)

    running = await together(map(label_template, running))
    found = await pods.matching(
        cluster, run.namespace, (selector for hold in wanted for selector in hold.follows), metadata_only=True
    )
    await together(pods.label(cluster, [pod], dict(holds.bridges_for(obj.labels(pod), wanted))) for pod in found)
    await together(replica_sets.wait_until_pods_are_seen(run, child) for child in running)
    # Those counts say nothing of the pods of another workload, or of one without ReplicaSets.
    counted, own = set(map(obj.uid, running)), set(map(obj.uid, own_pods))
    staying = [pod for pod in found if not obj.is_deleting(pod)]
    if any(obj.controller_uid(pod) not in counted for pod in staying):
        await evidence.until_seen(run, min(staying, key=lambda pod: (obj.uid(pod) not in own, obj.name(pod))))


async def release_services(run: Run) -> None:
    await repoint.repoint(run)
    with _moving(run):
        await together(
            holding.settle(run.context, run.namespace, name, apart_from=run.record.name)
            for name in run.record.status.services
        )


async def await_services(run: Run) -> None:
    workload = obj.name(run.snapshot.original)
    view, target = (
        View(run.cluster, SERVICES, run.namespace, labels=names.HELD),
        View.of(run.cluster, run.migration.destination),
    )
    if not run.record.status.services:
        return
    patient, itself = True, View.of(run.cluster, run.record.plan)
    async with following(view, target, itself) as changed:
        while held := {obj.name(s): hold for s in view.items if (hold := Hold.of(s)) and workload in hold.expects}:
            if any(map(obj.is_deleting, itself.items)):
                return  # The holds carry on without the plan.
            if not target.items:
                raise run.target_gone()
            behind = [
                name for name, hold in held.items() if not selectors.selects(hold.declared, hold.expects[workload])
            ]
            if behind and not patient:
                await run.stall("ServiceNotUpdated", messages.services_behind(sorted(behind), run.migration))
            try:
                await asyncio.wait_for(changed.wait(), STALL_SECONDS if patient else None)
            except TimeoutError:
                patient = False
            changed.clear()


async def forget_services(run: Run) -> None:
    """The workload is gone, so no Service has to stay on its pods."""
    workload = obj.name(run.snapshot.original)
    for service in await run.cluster.find(SERVICES, run.namespace, names.HELD):
        if (hold := holding.current_hold(service)) and workload in hold.expects:
            hold = hold.model_copy(update={"expects": obj.without(hold.expects, workload)})
            if hold.expects or holds.has_ready_pod(hold.serving, await holding.pods_for(run.cluster, service, hold)):
                await holding.write(run.cluster, service, hold)
            else:
                await holding.switch(run.cluster, service, hold, hold.declared)
