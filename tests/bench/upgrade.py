"""Times one label rename, and reads from watches what it did to pods and endpoints."""

import itertools
import statistics
import time
from contextlib import ExitStack
from dataclasses import dataclass

from bench.rig import PATIENCE_SECONDS
from harness.manifests import deployment, service
from harness.waiting import eventually
from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import plan, resources, selectors
from kubemolt.sandbox.observer import ready_endpoints, seconds_without

START_SECONDS = 5
# The controller manager's rate limiters fill up again.
REST_SECONDS = 2
DEFAULT_STRATEGY = {"type": "RollingUpdate"}
COLUMNS = ("Seconds until rolled out", "Seconds without endpoints", "Fewest endpoints", "Pods restarted", "Extra pods")


def rolling(labels, **options):
    return deployment(labels, strategy=DEFAULT_STRATEGY, **options)


@dataclass
class Result:
    seconds: float
    without_endpoints: float
    fewest: int
    restarted: int
    extra: int
    curve: list
    """The first Service's ready endpoints over time."""
    cpu: dict


def medians(results):
    """The fewest endpoints are the worst of all runs."""
    seconds, without, restarted, extra = (
        statistics.median_low(getattr(each, figure) for each in results)
        for figure in ("seconds", "without_endpoints", "restarted", "extra")
    )
    return [seconds, float(without), min(each.fewest for each in results), restarted, extra]


def _latest(sightings):
    last = {obj.uid(each.item): each for each in list(sightings)}
    return [each.item for each in last.values() if not each.gone]


def _peak(pods):
    active, peak = set(), 0
    for each in pods:
        (active.add if obj.is_active(each.item) and not each.gone else active.discard)(obj.uid(each.item))
        peak = max(peak, len(active))
    return peak


class Application:
    """Workloads with a Service each, whose label gets another key in every upgrade."""

    def __init__(self, rig, ns, replicas, count=1, workload=rolling):
        self._rig, self.ns, self._replicas, self._workload = rig, ns, replicas, workload
        self._names = [f"web-{index}" for index in range(count)]
        self._keys = (f"generation-{number}" for number in itertools.count())

    def next_objects(self):
        key, options = next(self._keys), {"replicas": self._replicas, "start": START_SECONDS}
        services = [service({key: name}, name=name) for name in self._names]
        return [*services, *(self._workload({key: name}, name=name, **options) for name in self._names)]

    def upgrade(self, method, *, is_first=False, then=None):
        """`then` is a method that follows, and is not timed."""
        objects, ns = self.next_objects(), self.ns
        watched = (objects[-1]["kind"], "Service", "EndpointSlice", "Pod")
        with ExitStack() as stack:
            seen = [stack.enter_context(ns.observer.recording(resources.of_kind(each), ns.name)) for each in watched]
            before, cpu = {obj.uid(each.item) for each in seen[-1]}, self._rig.cpu_seconds()
            started = time.monotonic()
            method(ns, objects)
            while not self._is_done(obj.selector(objects[0]), *map(_latest, seen[:-1])):
                assert time.monotonic() - started < PATIENCE_SECONDS
                time.sleep(0.01 + (time.monotonic() - started) / 100)
            ended = time.monotonic()
            cpu = {name: used - cpu[name] for name, used in self._rig.cpu_seconds().items()}
            eventually(self._is_quiet, PATIENCE_SECONDS)
            if then:
                then(ns, objects)
            time.sleep(0 if is_first else REST_SECONDS)
        if is_first:
            return None
        curves = [self._since(started, ready_endpoints(seen[2], name)) for name in self._names]
        return Result(
            seconds=ended - started,
            without_endpoints=max(seconds_without(curve, time.monotonic() - started) for curve in curves),
            fewest=min(count for curve in curves for _, count in curve),
            restarted=len(before - ns.pod_uids()),
            extra=_peak(seen[-1]) - len(before),
            curve=curves[0],
            cpu=cpu,
        )

    @staticmethod
    def _since(started, counts):
        earlier = [count for moment, count in counts if moment <= started]
        return [(0.0, earlier[-1]), *((moment - started, count) for moment, count in counts if moment > started)]

    def _is_done(self, selector, workloads, services, slices):
        """Every workload and Service has the new key, and every new replica is available and an endpoint."""
        ready = sum(bool(each["conditions"].get("ready")) for part in slices for each in part.get("endpoints") or [])
        return (
            len(workloads) == len(self._names)
            and all(selectors.keys(obj.selector(each)) == selector.keys() for each in workloads)
            and all(kinds.of(each).is_rolled_out(each) and not obj.is_deleting(each) for each in workloads)
            and all(selectors.of_service(each).keys() == selector.keys() for each in services)
            and ready == self._replicas * len(self._names)
        )

    def _is_quiet(self):
        pods = self.ns.call("find", resources.PODS, self.ns.name, metadata_only=True)
        is_over = all(plan.phase_of(each) in plan.FINISHED for each in self.ns.find("MigrationPlan"))
        return is_over and len(pods) == self._replicas * len(self._names)
