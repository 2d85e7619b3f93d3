"""The migrations that faults are injected into: one for each strategy and each way of starting it."""

from dataclasses import dataclass

from harness import orphans, releases, storage
from harness.argo import rollouts
from harness.manifests import (
    BLUE_GREEN,
    MAY_RECREATE,
    NEW,
    OLD,
    V1,
    V2,
    autoscaler,
    borrowing_rollout,
    budget,
    claim_template,
    daemon_set,
    deployment,
    headless,
    job,
    migration_plan,
    plan_for,
    removal_plan,
    rename_plan,
    rollout,
    service,
    stateful_set,
)
from harness.storage import DELETE_CLAIMS
from harness.waiting import eventually
from kubemolt.api import argo
from kubemolt.api import objects as obj

REPLICAS = 2


class Sends:
    def updates(self, ns):
        """Applied one by one, each until it passes."""
        return self.sent


@dataclass(frozen=True)
class Scenario(Sends):
    old: dict
    new: dict
    sent: tuple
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


@dataclass(frozen=True)
class RolloutScenario(Sends):
    old: dict
    new: dict
    image: str = "web:1"
    borrows: bool = False

    def _release(self, labels, image):
        strategy = {"blueGreen": BLUE_GREEN["blueGreen"] | {"scaleDownDelaySeconds": 1}}
        if self.borrows:
            workloads = deployment(labels, image=image, replicas=0), borrowing_rollout(strategy=strategy)
        else:
            workloads = (rollout(labels, image=image, strategy=strategy),)
        return *rollouts.services(labels), *workloads

    @property
    def sent(self):
        return self._release(self.new, self.image)

    def prepare(self, ns):
        return rollouts.deploy(ns, *self._release(self.old, "web:1"))

    def check(self, ns, trace):
        [stable] = {obj.labels(pod)[argo.HASH] for pod in trace.first_pods.values()}
        if self.image != "web:1":
            assert rollouts.pauses(ns)["stableRS"] == stable
            rollouts.assert_always_steered(trace, stable)
            rollouts.promote(ns)
        eventually(lambda: ns.phases().count("Succeeded") == 1 + self.borrows)
        ns.rolled_out()
        ns.assert_tidy()
        assert [obj.without(obj.labels(pod), argo.HASH) for pod in ns.pods()] == [self.new] * REPLICAS
        assert ns.images() == [self.image] * REPLICAS
        assert len(trace.added_pods()) == REPLICAS * (self.image != "web:1")
        assert trace.fewest_endpoints() == REPLICAS
        rollouts.assert_always_steered(trace, stable, rollouts.status(ns)["stableRS"])


@dataclass(frozen=True)
class RetireScenario(Sends):
    leave: object
    is_undone: bool = False
    sent = ()

    def prepare(self, ns):
        self.leave(ns, service(OLD), budget(OLD))
        orphans.succeed(ns)
        ns.rolled_out()
        eventually(lambda: ns.plans() and "once that has stood" in ns.reaches("AwaitingApproval"))
        if self.is_undone:
            ns.approve()
            ns.finished()
        return ns.watch()

    def check(self, ns, trace):
        ns.patch("migrationplan", obj.name(ns.plans()[0]), {"spec": {"approved": True, "undo": self.is_undone}})
        ns.reaches("RolledBack" if self.is_undone else "Succeeded")
        eventually(lambda: ns.images() == ["web:1"] * REPLICAS * self.is_undone + ["web:2"] * REPLICAS)
        assert len(ns.find("ReplicaSet")) == 1 + self.is_undone
        assert len(trace.added_pods()) == REPLICAS * self.is_undone
        assert trace.fewest_endpoints() == REPLICAS
        eventually(lambda: not ns.find("Lease") and not obj.finalizers(*ns.plans()))


@dataclass(frozen=True)
class OwnPodsScenario:
    """A StatefulSet's claims would be deleted with it, and they grow."""

    kind: str
    is_undone: bool = False

    def _manifest(self, ns, labels):
        if self.kind == "DaemonSet":
            return daemon_set(labels)
        templates = [claim_template(ns.name, "2Gi" if labels == NEW and not self.is_undone else "1Gi")]
        name = "peers" if labels == NEW and not self.is_undone else "web"
        return stateful_set(labels, replicas=3, serviceName=name, volumeClaimTemplates=templates, **DELETE_CLAIMS)

    def prepare(self, ns):
        if self.kind == "StatefulSet":
            storage.provide(ns)
        trace = ns.deploy(service(OLD), self._manifest(ns, OLD))
        if self.kind == "StatefulSet":
            storage.are_owned_by(ns, ns.get(self.kind))
        if self.is_undone:
            ns.apply(plan_for(self._manifest(ns, OLD), selector={"matchLabels": NEW}, approved=True))
            ns.finished()
        trace.claims = storage.claims(ns)
        return trace

    def updates(self, ns):
        if self.is_undone:
            return [plan_for(self._manifest(ns, OLD), selector={"matchLabels": NEW}, approved=True, undo=True)]
        return service(NEW), self._manifest(ns, NEW)

    def check(self, ns, trace):
        grows, labels = self.kind == "StatefulSet" and not self.is_undone, OLD if self.is_undone else NEW
        if grows:
            eventually(lambda: storage.sizes(ns) == ["2Gi"] * 3)
            for claim in ns.find(storage.CLAIM):
                storage.grow(ns, claim)
        ns.reaches("RolledBack" if self.is_undone else "Succeeded")
        ns.rolled_out()
        ns.assert_tidy()
        assert obj.pod_labels(ns.get(self.kind)) == obj.selector(ns.get("Service")) == labels
        assert storage.claims(ns) == trace.claims
        if trace.claims:
            storage.are_owned_by(ns, ns.get(self.kind))
        assert len(trace.added_pods()) == 3 * grows
        assert trace.fewest_endpoints() == 3 - grows


@dataclass(frozen=True)
class JobScenario(Sends):
    sent: tuple

    def prepare(self, ns):
        ns.apply(job(run=0.1, meta=MAY_RECREATE))
        eventually(lambda: obj.dig(ns.get("Job"), "status", "completionTime"))
        return ns.watch()

    def check(self, ns, trace):
        ns.reaches("Succeeded")
        eventually(lambda: obj.dig(ns.get("Job"), "status", "completionTime"))
        assert [pod["spec"]["containers"][0]["image"] for pod in trace.added_pods().values()] == ["job:2"]
        assert len(ns.find("Pod")) == 1
        ns.assert_tidy()


class HeadlessScenario(Sends):
    sent = (headless(service(OLD, meta=MAY_RECREATE)),)

    def prepare(self, ns):
        return ns.deploy(service(OLD), deployment(OLD, replicas=REPLICAS))

    def check(self, ns, trace):
        ns.reaches("Succeeded")
        assert ns.get("Service")["spec"]["clusterIP"] == "None"
        assert trace.fewest_endpoints() == REPLICAS
        ns.assert_tidy()


class StuckScenario(Sends):
    sent = ()

    def prepare(self, ns):
        ns.opt_out()
        releases.get_stuck(ns, replicas=REPLICAS)
        return ns.watch()

    def check(self, ns, trace):
        ns.opt_in()
        ns.reaches("Succeeded")
        eventually(lambda: ns.endpoints() == REPLICAS)
        trace.assert_pods_kept()
        ns.assert_tidy()


class RemoveScenario(Sends):
    sent = (removal_plan("tolerations", approved=True),)

    def prepare(self, ns):
        tolerant = deployment(OLD, replicas=REPLICAS, pod={"tolerations": [{"operator": "Exists"}]})
        ns.kubectl("create", objects=[service(OLD), tolerant])
        ns.rolled_out()
        return ns.watch()

    def check(self, ns, trace):
        ns.reaches("Succeeded")
        assert "tolerations" not in obj.pod_spec(ns.get("Deployment"))
        trace.assert_one_rollout(REPLICAS)
        assert trace.fewest_endpoints() == REPLICAS
        ns.assert_tidy()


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
    "rollout-with-image": RolloutScenario(V1, V2, image="web:2"),
    "rollout-borrowing": RolloutScenario(OLD, NEW, borrows=True),
    "retire": RetireScenario(orphans.leave_replica_set),
    "retire-pods": RetireScenario(orphans.leave_pods),
    "restore": RetireScenario(orphans.leave_replica_set, is_undone=True),
    "stateful-set": OwnPodsScenario("StatefulSet"),
    "stateful-set-undo": OwnPodsScenario("StatefulSet", is_undone=True),
    "daemon-set": OwnPodsScenario("DaemonSet"),
    "job": JobScenario((job("job:2", run=0.1, meta=MAY_RECREATE),)),
    "job-by-plan": JobScenario(
        (plan_for(job(), fields={"template": obj.template(job("job:2", run=0.1))}, approved=True),)
    ),
    "headless": HeadlessScenario(),
    "stuck-release": StuckScenario(),
    "remove": RemoveScenario(),
}
