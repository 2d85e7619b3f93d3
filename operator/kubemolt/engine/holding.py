"""Puts a hold on a Service, moves it on, and ends it."""

import asyncio
from contextlib import suppress
from datetime import datetime

import structlog

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import ENDPOINT_SLICES, PLANS, SERVICES
from kubemolt.cluster import events
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View, until
from kubemolt.deployers import helm
from kubemolt.detect import holds
from kubemolt.engine import evidence, pods, slices, unfinished
from kubemolt.engine.context import Context, together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.releases import Releases
from kubemolt.planning import ownership, services

NUDGE_SECONDS = 3

log = structlog.get_logger()


async def holds_in(cluster: Cluster, namespace: str) -> list[Hold]:
    return list(filter(None, map(Hold.of, await cluster.find(SERVICES, namespace, names.HELD))))


async def pods_for(cluster: Cluster, service: Json, hold: Hold) -> list[Json]:
    return await pods.matching(cluster, obj.namespace(service), hold.selectors)


async def write(cluster: Cluster, service: Json, hold: Hold) -> Json:
    """Give the Service this hold, and wait until its endpoints are built from the hold's selector."""
    patience = NUDGE_SECONDS
    while True:
        changes = {
            "metadata": {"annotations": {names.BRIDGE: None} | hold.annotations(), "labels": {names.HELD: hold.label}},
            "spec": {"selector": obj.replacing(selectors.of_service(service), hold.serving)},
        }
        service = await disclaim(cluster, await cluster.patch(service, changes, unchanged=True), hold.owners)
        with suppress(TimeoutError):
            await asyncio.wait_for(_until_built(cluster, service, hold), patience)
            return service
        # After a few errors the controller backs off for minutes, unless the Service changes.
        hold, patience = hold.model_copy(update={"nudges": hold.nudges + 1}), patience * 2


async def _until_built(cluster: Cluster, service: Json, hold: Hold) -> None:
    if not hold.serving or service["spec"].get("type") == "ExternalName":
        return
    built = View(cluster, ENDPOINT_SLICES, obj.namespace(service), labels=slices.query(service))
    live = View.of(cluster, service)

    def is_built() -> bool:
        overtaken = not any(obj.labels(each).get(names.HELD) == hold.label for each in live.items)
        return overtaken or all(obj.labels(each).get(names.HELD) == hold.label for each in built.items)

    await until(is_built, built, live)


async def clear_bridge(cluster: Cluster, namespace: str, service_name: str) -> None:
    key = names.bridge_label(service_name)
    found = await pods.matching(cluster, namespace, [{key: "true"}], metadata_only=True)
    # A plan may have been stopped while it waited for evidence of this label.
    await together(evidence.clear(cluster, pod) for pod in found)
    await pods.label(cluster, found, {key: None})


async def switch(cluster: Cluster, service: Json, hold: Hold, selector: Labels) -> None:
    """Leave the bridge for a plain selector. If that is the declared one, the hold ends."""
    hold = hold.model_copy(update={"serving": selector})
    service = await write(cluster, service, hold)
    if hold.follows:
        await clear_bridge(cluster, obj.namespace(service), obj.name(service))
    if selector == hold.declared:
        ended = {"annotations": {names.HOLD: None, names.BRIDGE: None}, "labels": {names.HELD: None}}
        await cluster.patch(service, {"metadata": ended}, unchanged=True)
        message = f"{obj.title(service)} is released with the selector {selectors.as_query(selector)}"
        log.info(message)
        await events.post(cluster, service, "Released", message)


async def let_go(cluster: Cluster, service: Json, hold: Hold) -> None:
    """End the hold now, on the plain selector that has the most ready pods. The declared one wins a tie."""
    ready = list(map(obj.labels, filter(obj.is_ready, await pods_for(cluster, service, hold))))
    plain = [each for each in hold.selectors if not selectors.bridges(each)]
    best = max(plain, key=lambda selector: sum(selectors.selects(selector, labels) for labels in ready))
    await switch(cluster, service, hold.model_copy(update={"declared": best}), best)
    if best != hold.declared:
        message = (
            f"kubemolt has left, and {obj.title(service)} keeps the selector {selectors.as_query(best)}: "
            f"its declared one, {selectors.as_query(hold.declared)}, would lose pods. Make them agree"
        )
        await events.post(cluster, service, "SelectorKept", message, warning=True)


def current_hold(service: Json) -> Hold | None:
    """The hold, taking in any change that was made to the selector while kubemolt was down."""
    hold = Hold.of(service)
    if hold is None or selectors.of_service(service) == hold.serving:
        return hold
    declared = services.declared_by(service, hold, "", is_noop=False)
    serving = hold.serving if selectors.bridges(selectors.of_service(service)) else declared
    return hold.model_copy(
        update={"declared": declared, "serving": serving, "owners": services.selector_owners(service)}
    )


def decide(
    service: Json, hold: Hold, found: list[Json], migrations: holds.Migrations, timer: holds.Timer, now: datetime
) -> Hold:
    if not hold.pinned and migrations.refused_update_for(hold):
        hold = hold.model_copy(update={"pinned": True})
    moving, expired = migrations.are_moving(service, hold), migrations.has_expired(hold, timer, now)
    selector = holds.next_selector(hold, holds.within_reach(service, found), moving=moving, expired=expired)
    is_final = hold.moves and not selectors.bridges(selector)
    return hold.model_copy(update={"serving": selector} | ({"declared": selector} if is_final else {}))


async def decide_afresh(
    cluster: Cluster, service: Json, hold: Hold, timer: holds.Timer, *, apart_from: str = ""
) -> tuple[Hold, list[Json]]:
    """The hold as it should be now, and the pods that it concerns."""
    namespace, now = obj.namespace(service), obj.now()
    # A finished plan can only make the timer last longer, so it matters only once that would have ended.
    needs_finished = holds.Migrations([]).has_expired(hold, timer, now)
    reading = cluster.find(PLANS, namespace) if needs_finished else unfinished.plans(cluster, namespace).read()
    found, plans = await together([pods_for(cluster, service, hold), reading])
    migrations = holds.Migrations([each for each in plans if obj.name(each) != apart_from])
    return decide(service, hold, found, migrations, timer, now), found


def is_settled(service: Json, hold: Hold) -> bool:
    in_place = (
        hold == Hold.of(service) and hold.serving == selectors.of_service(service) and not ownership.is_claimed(service)
    )
    return in_place and hold.serving != hold.declared


async def settle(context: Context, namespace: str, name: str, *, apart_from: str = "") -> None:
    """Bring one Service's hold up to date. A plan that has moved its pods names itself in `apart_from`."""
    cluster, timer = context.cluster, context.hold_timers.of(namespace)
    service = await cluster.get(SERVICES, namespace, name)
    if service is None or (hold := current_hold(service)) is None:
        return
    wanted, found = await decide_afresh(cluster, service, hold, timer, apart_from=apart_from)
    if wanted.is_bridged:
        if not is_settled(service, wanted):
            await write(cluster, service, wanted)
        await _populate_bridge(cluster, service, wanted, found)
    elif not is_settled(service, wanted):
        would_empty = holds.has_ready_pod(hold.serving, found) and not holds.has_ready_pod(wanted.serving, found)
        if would_empty and await _helm_went_back(context.releases, service):
            wanted = wanted.model_copy(update={"declared": hold.serving, "serving": hold.serving})
        await switch(cluster, service, wanted, wanted.serving)


async def _populate_bridge(cluster: Cluster, service: Json, hold: Hold, found: list[Json]) -> None:
    key = names.bridge_label(obj.name(service))
    misplaced = holds.misplaced(hold, found)
    # Read after the pods: if the bridge still stands, their missing labels were not removed on purpose.
    if misplaced and (live := await cluster.reread(service)) and selectors.of_service(live) == hold.serving:
        await together(
            pods.label(cluster, [pod], {key: None if key in obj.labels(pod) else "true"}) for pod in misplaced
        )


async def _helm_went_back(releases: Releases, service: Json) -> bool:
    """Helm 3 sends nothing when it rolls back to a selector that a hold has kept in place."""
    history = await releases.history(obj.namespace(service), helm.local_release_of(service))
    newest = await releases.read(history[0]) if history else None
    return bool(obj.dig(newest and newest.manifest_of(service), "spec", "selector") == selectors.of_service(service))
