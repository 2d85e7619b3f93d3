"""The migrations that faults are injected into: one for each strategy and each way of starting it."""

from dataclasses import dataclass

from harness.manifests import NEW, OLD, V1, V2, autoscaler, budget, deployment, migration_plan, rename_plan, service
from kubemolt.api import objects as obj

REPLICAS = 2


@dataclass(frozen=True)
class Scenario:
    old: dict
    new: dict
    sent: tuple
    """Applied one by one, each until it passes."""
    beside: tuple = ()
    finished_first: dict | None = None
    name: str = "web"
    image: str = "web:1"
    added_pods: int = 0
    replicas: int = REPLICAS
    stops_pods: bool = False
    phase: str = "Succeeded"

    def prepare(self, ns):
        # The manifests leave the count alone, as they do under an autoscaler.
        ns.apply(service(self.old), deployment(self.old, replicas=None), *self.beside)
        scale = f"/apis/apps/v1/namespaces/{ns.name}/deployments/web/scale"
        merging = {"Content-Type": "application/merge-patch+json"}
        ns.call("request", "PATCH", scale, {"fieldManager": "scaler"}, {"spec": {"replicas": self.replicas}}, merging)
        ns.rolled_out()
        if self.finished_first:
            ns.apply(self.finished_first)
            ns.finished()
        return ns.watch()

    def check(self, ns, trace):
        ns.reaches(self.phase)
        ns.rolled_out()
        ns.assert_tidy()
        [live] = ns.find("Deployment")
        assert (obj.name(live), obj.selector(live)) == (self.name, {"matchLabels": self.new})
        assert obj.selector(ns.get("Service")) == self.new
        assert all(obj.selector(each) == {"matchLabels": self.new} for each in ns.find("PodDisruptionBudget"))
        assert all(each["spec"]["scaleTargetRef"]["name"] == self.name for each in ns.find("HorizontalPodAutoscaler"))
        assert ns.images() == [self.image] * self.replicas
        assert len(trace.added_pods()) == self.added_pods
        assert trace.fewest_endpoints() == (0 if self.stops_pods else self.replicas)


SCENARIOS = {
    "update-of-labels": Scenario(OLD, NEW, (service(NEW), deployment(NEW, replicas=None))),
    "update-with-image": Scenario(
        V1, V2, (deployment(V2, replicas=None, image="web:2"), service(V2)), image="web:2", added_pods=2
    ),
    "recreate": Scenario(OLD, NEW, (migration_plan(NEW, approved=True),), (budget(OLD),)),
    "replace-pods": Scenario(
        OLD, NEW, (migration_plan(NEW, pods="Replace", approved=True),), added_pods=2, stops_pods=True
    ),
    "rename": Scenario(OLD, NEW, (rename_plan(NEW),), (budget(OLD), autoscaler()), name="shop", added_pods=2),
    "undo": Scenario(
        OLD,
        OLD,
        (migration_plan(NEW, approved=True, undo=True),),
        finished_first=migration_plan(NEW, approved=True),
        phase="RolledBack",
    ),
}
