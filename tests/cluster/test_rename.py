"""Hand-written plans that move the replicas to a workload of another name."""

import time

import pytest

from harness.manifests import NEW, OLD, V1, V2, autoscaler, budget, deployment, rename_plan, replica_set, service
from harness.waiting import eventually
from kubemolt.api import objects as obj


def limits(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


def most_pods(trace):
    return max(sum(map(obj.is_active, pods)) for pods in trace.states("Pod"))


@pytest.mark.parametrize("labels", [(OLD, NEW), (V1, V2), (OLD, OLD)], ids=["renamed", "value", "same-labels"])
def test_replicas_services_budgets_and_autoscalers_move_and_the_old_one_goes(ns, labels):
    old, new = labels
    trace = ns.deploy(deployment(old, start=0.2), service(old), budget(old), autoscaler())
    ns.apply(
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "child", "ownerReferences": [obj.controller_reference(ns.get("Deployment"))]},
        }
    )
    # Creation times are in seconds, and the controller prefers the oldest of two equal revisions.
    time.sleep(1.1 if old == new else 0)
    ns.apply(rename_plan(new))
    ns.finished()
    assert [obj.name(each).split("-")[0] for each in ns.find("ReplicaSet")] == ["shop"]
    [renamed] = ns.find("Deployment")
    assert (obj.name(renamed), obj.replicas(renamed), obj.pod_labels(renamed)) == ("shop", 3, new)
    assert obj.selector(ns.get("Service")) == obj.selector(ns.get("PodDisruptionBudget"))["matchLabels"] == new
    assert ns.get("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["name"] == "shop"
    assert obj.owners(ns.get("ConfigMap", "child")) == [obj.controller_reference(renamed)]
    trace.assert_one_rollout(3)
    assert (trace.fewest_endpoints(), most_pods(trace)) == (3, 4)
    ns.assert_tidy()


def test_without_a_selector_only_the_name_changes(ns):
    ns.deploy(deployment(OLD, replicas=0))
    ns.apply(obj.with_spec(rename_plan(OLD), selector=None))
    ns.finished()
    assert [(obj.name(each), obj.pod_labels(each)) for each in ns.find("Deployment")] == [("shop", OLD)]
    ns.assert_tidy()


def test_without_a_surge_the_budget_sets_the_pace(ns):
    trace = ns.deploy(
        deployment(OLD, replicas=4, start=0.2, strategy=limits(0, 3)), service(OLD), budget(OLD, minAvailable=3)
    )
    eventually(lambda: ns.get("PodDisruptionBudget")["status"]["disruptionsAllowed"] == 1)
    ns.apply(rename_plan(NEW))
    ns.finished()
    assert (trace.fewest_endpoints(), most_pods(trace)) == (3, 4)


CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
PORT = {"containers": [{"name": "web", "image": "web:1", "ports": [{"containerPort": 80, "hostPort": 8098}]}]}
OBSTACLES = {
    "the name shop is taken": [deployment(OLD), deployment({"app": "shop"}, name="shop")],
    "cannot share host port 8098": [deployment(OLD, pod=PORT, replicas=1)],
    "which is ReadWriteOnce": [
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": CLAIM},
        deployment(
            OLD, replicas=0, pod={"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
        ),
    ],
    "would adopt ReplicaSet by-hand": [
        deployment(OLD),
        replica_set(NEW),
    ],
    "Recreate strategy forbids": [deployment(OLD, strategy={"type": "Recreate"})],
    "allows no pod to stop": [deployment(OLD, strategy=limits(0, 1)), budget(OLD, minAvailable=3)],
    "Argo CD manages it": [deployment(OLD, meta={"annotations": {"argocd.argoproj.io/tracking-id": "shop"}})],
    "Flux manages it": [deployment(OLD, meta={"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}})],
}


@pytest.mark.parametrize("reason", OBSTACLES)
def test_a_rename_that_cannot_work_is_blocked_with_the_reason(ns, reason):
    ns.deploy(*OBSTACLES[reason])
    before = obj.as_manifest(ns.get("Deployment"))
    ns.apply(rename_plan(NEW))
    assert reason in ns.reaches("Blocked")
    assert obj.as_manifest(ns.get("Deployment")) == before
    assert "startedAt" not in ns.plans()[0]["status"]


def test_a_helm_release_is_not_renamed(ns):
    ns.release(4, deployment(OLD))
    ns.apply(rename_plan(NEW))
    assert "Helm manages it and would bring the old name back" in ns.reaches("Blocked")
