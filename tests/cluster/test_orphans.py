"""What a workload left behind is found and reported, and retired only where nothing needs it."""

import time

import pytest

from harness import orphans
from harness.argo import rollouts
from harness.manifests import (
    BLUE_GREEN,
    NEW,
    OLD,
    autoscaler,
    budget,
    deployment,
    destination_rule,
    replica_set,
    retire_plan,
    rollout,
    service,
)
from harness.orphans import AFTER, BEFORE, GRACE
from harness.waiting import eventually
from kubemolt.api import argo as argo_names
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.api.plan import status_of

HUNGRY = {"containers": [{"name": "web", "image": "web:1", "resources": {"requests": {"cpu": 0.25, "memory": "1Gi"}}}]}
AS_ARGO = "--field-manager=rollouts-controller"
OPTIONS = (GRACE, "--max-retiring=2")


@pytest.fixture(scope="module", autouse=True)
def short_grace(operator):
    with operator.running_with(*OPTIONS):
        yield


def stays_waiting(ns, cause):
    """For longer than the grace."""
    message, before = orphans.waits_because(ns, cause), ns.pod_uids()
    time.sleep(2)
    assert ns.phases()[-1] == "AwaitingApproval"
    assert ns.pod_uids() >= before
    return message


def test_a_replica_set_is_reported_retired_and_restored(ns):
    name = orphans.leave_replica_set(ns, service(OLD), pod=HUNGRY)
    message = stays_waiting(ns, "Deployment web is gone, and nothing has taken its name")
    assert "2 replicas, requesting 500m CPU and 2Gi of memory" in message
    owned = {"name": "data", "ownerReferences": [obj.controller_reference(ns.get("ReplicaSet", name))]}
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    ns.apply(resources.CLAIMS.type_meta | {"metadata": owned, "spec": spec})
    trace = ns.watch()
    orphans.succeed(ns)
    [plan] = ns.finished()
    assert not obj.owners(ns.get("PersistentVolumeClaim", "data"))
    assert plan["spec"]["target"]["name"] == name
    assert plan["status"]["orphan"] == {
        "formerOwner": "Deployment web",
        "replicas": 2,
        "cpu": "500m",
        "memory": "2Gi",
        "doubts": [],
    }
    assert (ns.get("ReplicaSet", name), ns.images()) == (None, ["web:2"] * 2)
    assert trace.fewest_endpoints() == 2
    ns.assert_tidy()

    ns.patch("migrationplan", obj.name(plan), {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    eventually(lambda: ns.images() == ["web:1", "web:1", "web:2", "web:2"])
    assert obj.is_ignored(ns.get("ReplicaSet", name))


def test_the_grace_runs_from_when_the_last_doubt_went(ns, operator):
    with operator.running_with("--orphan-grace=4s"):
        orphans.leave_replica_set(ns)
        orphans.waits_because(ns, "is gone")
        time.sleep(1)
        healed = obj.now()
        orphans.succeed(ns)
        eventually(lambda: "once that has stood for 4s" in ns.reaches("AwaitingApproval"))
        [plan] = ns.finished()
    assert (status_of(plan).started_at - healed).total_seconds() >= 4


def test_history_left_at_zero_is_retired(ns):
    ns.deploy(deployment(BEFORE, image="web:0"))
    ns.deploy(deployment(BEFORE, replicas=1))
    ns.kubectl("delete", "deployment/web", "--cascade=orphan")
    orphans.succeed(ns)
    plans = ns.finished("Succeeded", "Succeeded")
    assert sorted(each["status"]["orphan"]["replicas"] for each in plans) == [0, 1]
    assert len(ns.find("ReplicaSet")) == 1


def test_loose_pods_are_evicted_and_restored(ns):
    orphans.leave_pods(ns, service(OLD), pod=HUNGRY)
    trace = ns.watch()
    orphans.succeed(ns)
    [plan] = ns.finished()
    assert (plan["status"]["orphan"]["replicas"], plan["status"]["orphan"]["cpu"]) == (2, "500m")
    assert ns.images() == ["web:2"] * 2
    assert trace.fewest_endpoints() == 2
    ns.patch("migrationplan", obj.name(plan), {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    assert set(map(obj.name, trace.first_pods.values())) < set(map(obj.name, ns.pods()))


def test_every_doubt_waits_for_approval_and_is_named(ns, new_namespace, argo):
    new_namespace(mode=None).apply(destination_rule({"version": "v1"}, f"web.{ns.name}.svc.cluster.local"))
    name = orphans.leave_replica_set(ns, service(BEFORE), budget(BEFORE))
    scaler = autoscaler(name)
    scaler["spec"]["scaleTargetRef"]["kind"] = "ReplicaSet"
    ns.apply(scaler)
    ns.kubectl("label", "replicaset", name, "keep=maybe")
    orphans.succeed(ns, replicas=1, image="web:broken")
    stays_waiting(ns, "Deployment web is not fully healthy")
    assert ns.plans()[0]["status"]["notes"] == [
        "Deployment web is not fully healthy",
        "Deployment web has fewer replicas",
        "Service web depends on its pods",
        "a subset of DestinationRule web depends on its pods",
        "kubectl-label has scaled or labelled it",
        "HorizontalPodAutoscaler web scales it",
        "PodDisruptionBudget web does not let all of its pods stop",
    ]
    ns.kubectl("delete", "pdb/web")
    ns.approve()
    ns.finished()
    assert ns.images() == ["web:broken"]


def test_in_plan_mode_it_waits_and_an_approval_covers_only_what_was_shown(new_namespace, operator):
    ns = new_namespace(names.PLAN)
    orphans.leave_replica_set(ns)
    orphans.succeed(ns)
    stays_waiting(ns, "the namespace is in plan mode")
    with operator.down():
        ns.approve()
        ns.apply(service(BEFORE))
    assert "does not cover that Service web depends on its pods" in ns.reaches("Blocked")
    ns.kubectl("delete", "service/web")
    ns.finished()


def test_approving_needs_the_right_to_do_it_by_hand(new_namespace):
    ns = new_namespace(names.PLAN)
    orphans.leave_pods(ns)
    ns.reaches("AwaitingApproval")
    approval = ("migrationplan", obj.name(ns.plans()[0]), {"spec": {"approved": True}})
    plans = ("get,patch", "migrationplans")
    assert "right to delete its ReplicaSet" in ns.patch(*approval, *ns.user("viewer", plans), ok=False).stderr
    labeller = ns.user("labeller", plans, ("create,delete", "replicasets"), ("patch", "pods"))
    assert "right to delete or evict pods" in ns.patch(*approval, *labeller, ok=False).stderr


@pytest.mark.parametrize("leave", [orphans.leave_replica_set, orphans.leave_pods])
def test_a_budget_paces_it(ns, leave):
    leave(ns, budget(OLD, minAvailable=4), replicas=3)
    orphans.succeed(ns, replicas=3)
    eventually(lambda: ns.reaches("AwaitingApproval") and len(ns.plans()[0]["status"]["notes"]) == 1)
    trace = ns.watch()
    ns.approve()
    eventually(lambda: len(ns.pods()) == 4)
    assert "budget" in ns.stalls().lower()
    assert min(sum(map(obj.is_ready, pods)) for pods in trace.states("Pod")[6:]) == 4
    ns.patch("pdb", "web", {"spec": {"minAvailable": 3}})
    ns.finished()
    assert ns.images() == ["web:2"] * 3


def test_a_doubt_that_comes_up_half_way_undoes_it(ns):
    name = orphans.leave_replica_set(ns, budget(OLD, minAvailable=3))
    orphans.succeed(ns)
    orphans.waits_because(ns, "PodDisruptionBudget")
    eventually(lambda: len(ns.plans()[0]["status"]["notes"]) == 1)
    ns.approve()
    eventually(lambda: len(ns.pods()) == 3)
    ns.apply(service(BEFORE))
    eventually(lambda: "RolledBack" in ns.phases())
    assert obj.replicas(ns.get("ReplicaSet", name)) == 2
    ns.kubectl("delete", "service/web", "pdb/web")
    stays_waiting(ns, "an earlier plan to retire it was undone")


@pytest.mark.parametrize("how", ["opting out", "spec.undo"])
def test_it_is_stopped_half_way(ns, how):
    name = orphans.leave_replica_set(ns, budget(OLD, minAvailable=3))
    orphans.succeed(ns)
    eventually(lambda: ns.reaches("AwaitingApproval") and len(ns.plans()[0]["status"]["notes"]) == 1)
    ns.approve()
    eventually(lambda: len(ns.pods()) == 3)
    if how == "opting out":
        ns.opt_out()
    else:
        ns.patch("migrationplan", obj.name(ns.plans()[0]), {"spec": {"undo": True}})
    ns.finished("RolledBack")
    left = ns.get("ReplicaSet", name)
    assert (obj.replicas(left), obj.is_ignored(left)) == (2, how == "spec.undo")


def test_two_plans_do_not_spend_the_same_budget(ns):
    orphans.leave_pods(ns, budget({"version": "v1"}, minAvailable=2), name="a")
    orphans.leave_replica_set(ns, name="b")
    eventually(lambda: ns.phases() == ["AwaitingApproval"] * 2)
    trace = ns.watch()
    ns.kubectl("patch", "--type=merge", "-p", '{"spec":{"approved":true}}', objects=ns.plans())
    eventually(lambda: {"Succeeded", "RolledBack"} <= set(ns.phases()))
    assert min(sum(map(obj.is_ready, pods)) for pods in trace.states("Pod")[4:]) == 2


def test_only_so_many_run_at_once(new_namespace):
    ns, workloads = new_namespace(names.PLAN), ("a", "b", "c")
    ns.apply(budget({"version": "v1"}, minAvailable=3))
    for name in workloads:
        orphans.leave_replica_set(ns, name=name, replicas=1)
    eventually(lambda: ns.phases() == ["AwaitingApproval"] * 3)
    trace = ns.watch()
    for plan in ns.plans():
        ns.patch("migrationplan", obj.name(plan), {"spec": {"approved": True}})
    eventually(lambda: ns.phases().count("Running") == 2)
    ns.kubectl("delete", "pdb/web")
    ns.finished(*["Succeeded"] * 3)
    running = [[each["status"]["phase"] for each in plans].count("Running") for plans in trace.states("MigrationPlan")]
    assert max(running) == 2


def test_an_orphan_that_is_adopted_again_loses_its_plan(ns):
    orphans.leave_replica_set(ns)
    ns.reaches("AwaitingApproval")
    trace = ns.deploy(deployment(BEFORE, replicas=2))
    assert "belongs to Deployment web" in ns.reaches("Superseded")
    trace.assert_pods_kept()


def test_what_is_no_orphan_gets_no_plan_and_blocks_one(ns, new_namespace):
    plain = new_namespace(mode=None)
    orphans.leave_replica_set(plain)
    orphans.succeed(plain)
    ignored = orphans.leave_replica_set(ns, name="kept", replicas=1, meta={"annotations": {names.IGNORE: "true"}})
    ns.deploy(deployment(AFTER, image="web:0", replicas=1))
    ns.deploy(deployment(AFTER, replicas=1))
    history, current = sorted((e for e in ns.find("ReplicaSet") if obj.owners(e)), key=obj.replicas)
    copy = obj.with_metadata(obj.as_manifest(current), ownerReferences=None, name="old-abc")
    labels = {"app": "old", "pod-template-hash": "abc"}
    copy = obj.with_spec(
        obj.with_pod_labels(obj.with_metadata(copy, labels=labels), labels), selector={"matchLabels": labels}
    )
    ns.kubectl("create", objects=[copy, replica_set({"app": "by-hand"})])
    [quarantined] = [pod for pod in ns.pods() if obj.controller_uid(pod) == obj.uid(current)]
    ns.kubectl("label", "pod", obj.name(quarantined), "version-")
    # This one shows that the namespace has been searched.
    orphans.leave_replica_set(ns, name="real", replicas=0)
    ns.reaches("AwaitingApproval")
    assert [each["status"]["orphan"]["formerOwner"] for each in ns.plans()] == ["Deployment real"]
    assert (plain.plans(), len(plain.pods())) == ([], 4)
    before = ns.versions()
    excuses = {
        ignored: "is annotated kubemolt.dev/ignore",
        obj.name(history): "belongs to Deployment web",
        "old-abc": "no Deployment or Rollout made it",
        "by-hand": "no Deployment or Rollout made it",
        "missing": "does not exist",
    }
    ns.apply(*(obj.with_metadata(retire_plan(name, approved=True), name=name) for name in excuses))
    for name, excuse in excuses.items():
        eventually(lambda name=name, excuse=excuse: excuse in str(ns.get("MigrationPlan", name).get("status")))
    assert ns.versions() == before


def test_a_selector_that_drifted_while_kubemolt_was_down(ns, operator, mutable_selector):
    rollouts.deploy(ns, rollout(OLD))
    with operator.down():
        ns.apply(rollout(NEW))
        eventually(lambda: len(ns.pods()) == 4)
    [plan] = ns.finished()
    assert plan["status"]["orphan"]["formerOwner"] == "Rollout web"
    assert [obj.without(obj.labels(pod), argo_names.HASH) for pod in ns.pods()] == [NEW] * 2
    events = [each for each in ns.find("Event") if each["reason"] == "OrphanFound"]
    assert [each["involvedObject"]["kind"] for each in events] == ["Rollout"]
    assert "whose selector no longer matches it" in events[0]["message"]


def test_an_owned_replica_set_is_retired_only_if_it_runs_for_no_reason(ns, argo):
    strategy = {"blueGreen": BLUE_GREEN["blueGreen"] | {"autoPromotionEnabled": True, "scaleDownDelaySeconds": 3600}}
    rollouts.deploy(ns, *rollouts.services(OLD), rollout(OLD, strategy=strategy))
    [old] = ns.find("ReplicaSet")
    name, value = obj.name(old), obj.labels(old)[argo_names.HASH]
    ns.apply(rollout(OLD, strategy=strategy, image="web:2"))
    eventually(lambda: argo_names.SCALE_DOWN_DEADLINE in obj.annotations(ns.get("ReplicaSet", name)))
    eventually(lambda: rollouts.status(ns)["phase"] == "Healthy" and rollouts.status(ns)["availableReplicas"] >= 2)

    def is_excused(cause):
        ns.apply(retire_plan(name, approved=True))
        assert cause in ns.reaches("Blocked")
        assert len(ns.plans()) == 1
        ns.kubectl("delete", "migrationplan/by-hand")

    # Only 1.7.1 blanks the deadline, and later versions would set it again.
    with argo.stopped():
        is_excused("its scale-down-deadline lies ahead")
        ns.apply(service({argo_names.HASH: value}, name="pinned"))
        ns.kubectl("annotate", "replicaset", name, "--overwrite", f"{argo_names.SCALE_DOWN_DEADLINE}=", AS_ARGO)
        is_excused("Service pinned selects its revision")
        ns.patch("rollout", "web", {"status": {"abort": True}}, "--subresource=status")
        ns.kubectl("delete", "service/pinned")
        is_excused("a pause, an abort or an analysis")
        ns.patch("rollout", "web", {"status": {"abort": None}}, "--subresource=status")
        assert "is retired" in ns.reaches("Succeeded")
    assert ns.images() == ["web:2"] * 2
