"""Prometheus metrics. Every replica watches every plan, so all report the same gauges."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from datetime import datetime

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kubemolt.api import objects as obj
from kubemolt.api import plan, quantities
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PLANS

_GAUGES = {
    "plans": ("MigrationPlans.", ("namespace", "phase")),
    "plans_stalled": ("Running plans that make no progress.", ("namespace",)),
    "held_services": ("Services whose live selector is not the declared one.", ("namespace",)),
    "orphans": ("Orphans that have been found and not retired.", ("namespace",)),
    "orphan_pods": ("Their pods.", ("namespace",)),
    "orphan_cpu_cores": ("The CPU that those pods request.", ("namespace",)),
    "orphan_memory_bytes": ("The memory that those pods request.", ("namespace",)),
}
type Samples = dict[tuple[str, ...], float]


@dataclass(frozen=True)
class Vitals:
    is_leading: Callable[[], bool]
    certificate_expiry: Callable[[], datetime]


def _samples(stored: Json) -> Samples:
    namespace = obj.namespace(stored)
    if stored["kind"] != PLANS.kind:
        return {("held_services", namespace): 1}
    status = plan.status_of(stored)
    found: Samples = {("plans", namespace, status.phase or "New"): 1}
    if status.phase == Phase.RUNNING and obj.has_condition(stored, "Stalled"):
        found["plans_stalled", namespace] = 1
    if status.orphan and status.phase not in plan.FINISHED:
        cpu, memory = (float(quantities.parse(each) or 0) for each in (status.orphan.cpu, status.orphan.memory))
        amounts = {
            "orphans": 1,
            "orphan_pods": status.orphan.replicas,
            "orphan_cpu_cores": cpu,
            "orphan_memory_bytes": memory,
        }
        found |= {(name, namespace): amount for name, amount in amounts.items()}
    return found


class Metrics(Collector):
    def __init__(self) -> None:
        self.vitals: Vitals | None = None
        self._samples: defaultdict[str, dict[str, Samples]] = defaultdict(dict)
        """By kind and UID."""
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)
        prometheus.ProcessCollector(registry=self._registry)
        self._durations = prometheus.Histogram(
            "kubemolt_plan_duration_seconds",
            "From a plan's start to its end.",
            ("strategy", "kind", "phase"),
            buckets=(0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800),
            registry=self._registry,
        )
        self._latency = prometheus.Histogram(
            "kubemolt_webhook_duration_seconds",
            "The time to answer an admission request.",
            ("webhook", "verdict"),
            buckets=(0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30),
            registry=self._registry,
        )

    def observe(self, stored: Json, is_gone: bool) -> None:
        earlier = self._samples[stored["kind"]].pop(obj.uid(stored), {})
        if not is_gone:
            self._samples[stored["kind"]][obj.uid(stored)] = _samples(stored)
        if ("plans", obj.namespace(stored), Phase.RUNNING) in earlier:
            status, spec = plan.status_of(stored), stored["spec"]
            if status.started_at and status.finished_at:
                histogram = self._durations.labels(spec["strategy"], spec["target"]["kind"], status.phase)
                histogram.observe((status.finished_at - status.started_at).total_seconds())

    def keep_only(self, kind: str, uids: Set[str]) -> None:
        self._samples[kind] = {uid: each for uid, each in self._samples[kind].items() if uid in uids}

    def time_webhook(self, webhook: str, verdict: str, seconds: float) -> None:
        self._latency.labels(webhook, verdict).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"kubemolt_{name}", text, labels=labels) for name, (text, labels) in _GAUGES.items()
        }
        totals: Counter[tuple[str, ...]] = Counter()
        for of_kind in self._samples.values():
            for samples in of_kind.values():
                totals.update(samples)
        for (name, *labels), total in totals.items():
            families[name].add_metric(labels, total)
        yield from families.values()
        if self.vitals:
            yield GaugeMetricFamily("kubemolt_leader", "1 on the replica that leads.", int(self.vitals.is_leading()))
            expiry = self.vitals.certificate_expiry().timestamp()
            yield GaugeMetricFamily("kubemolt_certificate_expiry_seconds", "When its certificate expires.", expiry)

    def render(self) -> bytes:
        return prometheus.generate_latest(self._registry)
