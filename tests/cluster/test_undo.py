"""A plan that fails, or that somebody takes back, restores its snapshot."""

import pytest

from harness import guards
from harness.manifests import (
    NEW,
    OLD,
    V1,
    V2,
    autoscaler,
    budget,
    deployment,
    migration_plan,
    network_policy,
    rename_plan,
    service,
)
from harness.releases import has_been_searched
from harness.waiting import eventually
from kubemolt.api import objects as obj

BROKEN = {"template": obj.template(deployment(V2, image="web:broken"))}
NEWER = {"template": obj.template(deployment(V2, image="web:2"))}


def specs(ns):
    kinds = ("Deployment", "Service", "PodDisruptionBudget", "HorizontalPodAutoscaler")
    return {obj.title(each): each["spec"] for kind in kinds for each in ns.find(kind)}


@pytest.fixture
def shop(ns):
    trace = ns.deploy(deployment(V1), service(V1), budget(V1), autoscaler())
    return trace, specs(ns)


def assert_restored(ns, shop, *, endpoints=3):
    trace, before = shop
    ns.finished("RolledBack")
    ns.rolled_out()
    assert specs(ns) == before
    assert ns.images() == ["web:1"] * 3
    assert trace.fewest_endpoints() == endpoints
    ns.assert_tidy()


FAILING = {
    "recreate": migration_plan(V2, fields=BROKEN, approved=True),
    "rename": rename_plan(V2, fields=BROKEN),
}


@pytest.mark.parametrize("strategy", FAILING)
def test_a_plan_that_misses_its_deadline(ns, shop, strategy):
    ns.apply(obj.with_spec(FAILING[strategy], timeoutSeconds=3))
    assert_restored(ns, shop)
    assert "did not finish within 3 s" in ns.condition("Ready")["message"]
    assert ns.pod_uids() == shop[0].first_pods.keys()


def test_a_plan_that_stopped_the_pods_starts_them_again(ns, shop):
    ns.apply(migration_plan(V2, fields=BROKEN, pods="Replace", approved=True, timeoutSeconds=3))
    assert_restored(ns, shop, endpoints=0)


@pytest.mark.parametrize("refused", ["replicasets", "deployments", "pods"])
def test_a_write_that_is_refused_although_its_dry_run_passed(ns, shop, refused):
    def allows(request):
        return request["dryRun"] or obj.labels(request["object"]).get("version") != "v2" != obj.pod_labels(
            request["object"]
        ).get("version")

    guards.webhook(ns, allows, resource=refused, operations=("UPDATE",) if refused == "pods" else ("CREATE",))
    ns.apply(migration_plan(V2, approved=True))
    assert_restored(ns, shop)
    assert "house rules" in ns.condition("Ready")["message"]
    shop[0].assert_pods_kept()


@pytest.mark.parametrize("strategy", FAILING)
def test_a_running_plan_can_be_taken_back(ns, shop, strategy):
    ns.apply(FAILING[strategy])
    eventually(lambda: "web:broken" in ns.images())
    ns.patch("mplan", "web-labels", {"spec": {"undo": True}})
    assert_restored(ns, shop)


FINISHING = {
    "labels": migration_plan(V2, approved=True),
    "template": migration_plan(V2, fields=NEWER | {"revisionHistoryLimit": 2}, approved=True),
    "rename": rename_plan(V2, fields={"replicas": 4}),
}


@pytest.mark.parametrize("change", FINISHING)
def test_a_finished_plan_can_be_undone(ns, shop, change):
    ns.apply(FINISHING[change])
    ns.finished()
    ns.patch("mplan", "web-labels", {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    assert_restored(ns, shop)
    assert len(shop[0].added_pods()) == {"labels": 0, "template": 6, "rename": 7}[change]


def test_a_healed_update_can_be_undone_and_its_service_stays_served(ns):
    trace = ns.deploy(service(V1), deployment(V1))
    ns.apply(service(V2), deployment(V2, image="web:2"))
    ns.patch("mplan", obj.name(ns.finished()[0]), {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    assert ns.images() == ["web:1"] * 3
    ns.apply(service(V1), deployment(V1))
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_undoing_never_reverts_a_later_update(ns):
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW, approved=True))
    ns.finished()
    ns.deploy(deployment(NEW, image="web:2"))
    ns.patch("mplan", "web-labels", {"spec": {"undo": True}})
    eventually(lambda: "has changed since" in ns.condition("Ready")["message"])
    assert (ns.phases(), ns.images()) == (["Succeeded"], ["web:2"] * 3)


@pytest.mark.parametrize("strategy", ["Recreate", "Rename"])
def test_deleting_a_running_plan_lets_it_finish(ns, strategy):
    trace = ns.deploy(deployment(V1), service(V1))
    slow = {"template": obj.template(deployment(V2, image="web:2", start=0.5))}
    ns.apply(rename_plan(V2, fields=slow) if strategy == "Rename" else migration_plan(V2, fields=slow, approved=True))
    ns.reaches("Running")
    ns.kubectl("delete", "mplan/web-labels", "--timeout=60s")
    assert ns.images() == ["web:2"] * 3
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_finished_plans_are_pruned_by_count_and_by_age_unless_they_would_be_made_again(new_namespace, operator):
    ns, stuck = new_namespace(), new_namespace(None)
    stuck.release(3, deployment(OLD))
    stuck.release(3, deployment(NEW), ok=False)
    stuck.opt_in()
    stuck.reaches("AwaitingApproval")
    stuck.approve()
    [undone] = stuck.finished()
    stuck.patch("migrationplan", obj.name(undone), {"spec": {"undo": True}})
    stuck.reaches("RolledBack")
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW, name="waiting"))
    with operator.running_with("--keep-plans=2"):
        for name in "abc":
            ns.apply(migration_plan(OLD, name=name))
            ns.kubectl("wait", "--for=condition=Ready", f"mplan/{name}")
        eventually(lambda: set(map(obj.name, ns.plans())) == {"b", "c", "waiting"})
    with operator.running_with("--keep-plans-for=3s"):
        eventually(lambda: set(map(obj.name, ns.plans())) == {"waiting"})
        has_been_searched(stuck)
        assert (stuck.phases(), obj.selector(stuck.get("Deployment"))) == (["RolledBack"], {"matchLabels": OLD})
        stuck.kubectl("delete", "deployment/web")
        eventually(lambda: not stuck.plans())


def test_a_rename_is_undone_although_the_old_pods_never_were_all_ready(ns):
    ns.deploy(deployment(V1), service(V1))
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    ns.patch("pod", obj.name(ns.pods()[0]), unready, "--subresource=status")
    eventually(lambda: ns.get("Deployment")["status"]["availableReplicas"] == 2)
    ns.apply(rename_plan(V2, fields=BROKEN, timeoutSeconds=2))
    ns.finished("RolledBack")
    ns.assert_tidy()


def test_undoing_leaves_alone_a_service_that_selected_the_new_labels_before(ns):
    ns.deploy(deployment(V1), service(V2))
    before = obj.version(ns.get("Service"))
    ns.apply(migration_plan(V2, fields=BROKEN, approved=True, timeoutSeconds=2))
    ns.finished("RolledBack")
    assert obj.version(ns.get("Service")) == before


def test_a_plan_that_never_ran_has_nothing_to_undo(ns):
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW))
    ns.reaches("AwaitingApproval")
    ns.kubectl("delete", "deployment/web")
    ns.deploy(deployment(NEW))
    ns.patch("mplan", "web-labels", {"spec": {"timeoutSeconds": 5}})
    ns.finished()
    ns.patch("mplan", "web-labels", {"spec": {"undo": True}})
    eventually(lambda: "changed nothing" in ns.condition("Ready")["message"])
    assert obj.pod_labels(ns.get("Deployment")) == NEW


def test_undoing_does_not_take_the_pods_out_of_their_network_policy(ns):
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW, approved=True))
    ns.finished()
    ns.apply(network_policy(NEW))
    ns.patch("mplan", "web-labels", {"spec": {"undo": True}})
    eventually(lambda: "no NetworkPolicy would restrict" in ns.condition("Ready")["message"])
