"""When a held Service gets which selector."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kubemolt.api import objects as obj
from kubemolt.api import plan, selectors
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.api.plan import StepName


@dataclass(frozen=True)
class Timer:
    duration: timedelta
    not_before: datetime


def _selected(selector: Labels, pods: list[Json]) -> dict[str, Json]:
    return {obj.name(pod): pod for pod in pods if obj.is_active(pod) and selectors.selects(selector, obj.labels(pod))}


def has_ready_pod(selector: Labels, pods: list[Json]) -> bool:
    return any(map(obj.is_ready, _selected(selector, pods).values()))


def within_reach(service: Json, pods: list[Json]) -> list[Json]:
    """The pods of the revision that Argo Rollouts steers the Service to, or all."""
    return [pod for pod in pods if selectors.contains(selectors.steering(service), obj.labels(pod))]


def is_moving(service: Json, hold: Hold, plans: list[Json]) -> bool:
    """Whether a running plan has yet to bring all of its pods to the labels that this Service needs."""
    return any(
        status.has_yet_to(*plan.MOVING)
        and (obj.name(service) in status.services or selectors.selects(hold.declared, status.pod_labels or {}))
        for status in map(plan.status_of, plans)
    )


def depends_on_refused_update(hold: Hold, plans: list[Json]) -> bool:
    def wanted_labels(stored: Json) -> Labels:
        status = plan.status_of(stored)
        if status.phase is None:  # kubemolt stopped before it could answer the update.
            return dict(obj.dig(stored, "spec", "selector", "matchLabels", default={}))
        return (status.pod_labels or {}) if status.phase in plan.WAITING else {}

    return any(selectors.selects(hold.declared, wanted_labels(each)) for each in plans)


def expiry(hold: Hold, plans: list[Json], timer: Timer) -> datetime | None:
    """When the hold's timer ends. It does not run during a migration, and starts again after one."""
    statuses = [plan.status_of(each) for each in plans]
    if any(status.has_yet_to(StepName.REPLACE) for status in statuses):
        return None
    replaced = [
        step.finished_at for status in statuses for step in status.current_steps if step.name == StepName.REPLACE
    ]
    return max([hold.since, timer.not_before, *filter(None, replaced)]) + timer.duration


def next_selector(hold: Hold, pods: list[Json], *, moving: bool, expired: bool) -> Labels:
    """The selector that the Service should have now. The hold ends when this is the declared one."""
    declared, expired = hold.declared, expired and not hold.pinned
    if not declared or declared == hold.serving:
        return declared
    if not hold.expects:
        released = not moving and (has_ready_pod(declared, pods) or expired)
        return declared if released else hold.serving

    served = _selected(hold.serving, pods)
    redeclared = declared != hold.follows[0]
    followed = any(selectors.selects(declared, labels) for labels in hold.expects.values())
    elsewhere = has_ready_pod(declared, pods) and not served.keys() & _selected(declared, pods).keys()
    if redeclared and elsewhere and not followed:
        return declared
    if moving:
        return hold.serving

    needed = [*hold.expects.values(), *map(obj.labels, served.values())]
    if redeclared and followed:
        # The owner chose between the migrated workloads. Those that have not moved get until the timer ends.
        dropped = [labels for labels in hold.expects.values() if not selectors.selects(declared, labels)]
        is_over = expired and (has_ready_pod(declared, pods) or not has_ready_pod(hold.serving, pods))
        needed = [] if is_over else [each for each in needed if not any(selectors.contains(d, each) for d in dropped)]
    if all(selectors.selects(declared, labels) for labels in needed):
        return declared
    if has_ready_pod(declared, pods) and not has_ready_pod(hold.serving, pods):
        return declared
    if hold.is_bridged:
        # A plain selector keeps working for new pods while kubemolt is down, which a bridge does not.
        for plain in (hold.translated, hold.follows[-1]):
            if _selected(plain, pods).keys() == served.keys() and all(
                selectors.selects(plain, each) for each in needed
            ):
                return plain
    return hold.serving


def bridges_for(labels: Labels, holds: list[Hold]) -> Labels:
    """The bridge labels that a pod with these labels needs."""
    following = (hold for hold in holds if any(selectors.selects(selector, labels) for selector in hold.follows))
    return {key: value for hold in following for key, value in selectors.bridges(hold.serving).items()}


def misplaced(hold: Hold, pods: list[Json]) -> list[Json]:
    """Pods that belong on the bridge and are not, or the other way round."""
    if not hold.is_bridged:
        return []
    live = filter(obj.is_active, pods)
    return [
        p for p in live if bool(bridges_for(obj.labels(p), [hold])) != selectors.selects(hold.serving, obj.labels(p))
    ]
