"""When a held Service gets which selector."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from kubemolt.api import objects as obj
from kubemolt.api import plan, selectors
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.api.plan import Phase, Status, StepName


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


class Migrations:
    """What holds need to know of a namespace's plans."""

    def __init__(self, plans: list[Json]) -> None:
        self._moving: list[Status] = []
        self._refused: list[Labels] = []
        self._replaced: list[datetime] = []
        self._swapping: list[Status] = []
        for stored in plans:
            self._add(stored)

    def _add(self, stored: Json) -> None:
        steps = obj.dig(stored, "status", "undoSteps") or obj.dig(stored, "status", "steps", default=[])
        times = (step.get("finishedAt") for step in steps if step["name"] == StepName.REPLACE)
        self._replaced += map(datetime.fromisoformat, filter(None, times))
        phase = plan.phase_of(stored)
        if phase is None:  # kubemolt stopped before it could answer the update.
            self._refused.append(obj.dig(stored, "spec", "selector", "matchLabels", default={}))
        elif phase in plan.WAITING:
            self._refused.append(obj.dig(stored, "status", "podLabels", default={}))
        elif phase == Phase.RUNNING:
            status = plan.status_of(stored)
            self._moving += [status] * status.has_yet_to(*plan.MOVING)
            self._swapping += [status] * status.has_yet_to(StepName.REPLACE)

    def are_moving(self, service: Json, hold: Hold) -> bool:
        """Whether a running plan has yet to bring all of its pods to the labels that this Service needs."""
        return any(
            obj.name(service) in status.services or selectors.selects(hold.declared, status.pod_labels or {})
            for status in self._moving
        )

    def refused_update_for(self, hold: Hold) -> bool:
        return any(selectors.selects(hold.declared, labels) for labels in self._refused)

    def expiry(self, hold: Hold, timer: Timer) -> datetime | None:
        """When the hold's timer ends. It does not run during a migration, and starts again after one."""
        return None if self._swapping else max([hold.since, timer.not_before, *self._replaced]) + timer.duration

    def has_expired(self, hold: Hold, timer: Timer, now: datetime) -> bool:
        expiry = self.expiry(hold, timer)
        return expiry is not None and expiry <= now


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
