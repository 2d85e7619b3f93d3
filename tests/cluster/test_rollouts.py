"""A Rollout's selector changes on the first try, and its controller goes on as if it never had."""

import pytest

from harness.argo import rollouts
from harness.manifests import (
    BLUE_GREEN,
    CANARY,
    NEW,
    OLD,
    STEERED_CANARY,
    V1,
    V2,
    autoscaler,
    deployment,
    destination_rule,
    migration_plan,
    rename_plan,
    rollout,
    rollout_plan,
    service,
)
from harness.waiting import eventually
from kubemolt.api import argo, names, resources
from kubemolt.api import objects as obj

pytestmark = pytest.mark.usefixtures("argo")

DEPLOYERS = {
    "apply": lambda ns, *objects: ns.apply(*objects),
    "server-side": lambda ns, *objects: ns.apply(*objects, flags=["--server-side", "--force-conflicts"]),
    "helm-3": lambda ns, *objects: ns.release(3, *objects),
    "helm-3-force": lambda ns, *objects: ns.release(3, *objects, flags=["--force"]),
    "helm-4": lambda ns, *objects: ns.release(4, *objects, flags=["--force-conflicts"]),
}
# The controller writes this back in another spelling.
RESPELLED = {"containers": [{"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 0.5}}, "env": []}]}


def assert_migrated(ns, labels):
    ns.rolled_out()
    ns.assert_tidy()
    assert obj.selector(ns.get("Rollout")) == {"matchLabels": labels}
    assert all(obj.without(obj.selector(each), argo.HASH) == labels for each in ns.find("Service"))


@pytest.mark.parametrize("deployer", DEPLOYERS)
def test_new_labels_keep_the_pods_the_stable_revision_and_the_hash_in_services(ns, deployer):
    def release(labels):
        DEPLOYERS[deployer](ns, *rollouts.services(labels), rollout(labels, strategy=BLUE_GREEN, pod=RESPELLED))

    release(OLD)
    trace, stable = rollouts.watch(ns), rollouts.status(ns)["stableRS"]
    release(NEW)
    ns.finished()
    assert_migrated(ns, NEW)
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 2
    assert rollouts.status(ns)["stableRS"] == rollouts.status(ns)["currentPodHash"] == stable
    rollouts.assert_always_steered(trace, stable)


def test_where_the_selector_is_mutable_nothing_is_stranded_and_no_step_is_skipped(ns, mutable_selector):
    trace = rollouts.deploy(ns, service(OLD), rollout(OLD))
    ns.apply(service(NEW), rollout(NEW, image="web:2"))
    rollouts.pauses(ns)
    assert ns.images() == ["web:1", "web:2"]
    rollouts.promote(ns)
    ns.finished()
    assert_migrated(ns, NEW)
    trace.assert_one_rollout(2)
    assert trace.fewest_endpoints() == 2


@pytest.mark.parametrize("strategy", [STEERED_CANARY, BLUE_GREEN], ids=["canary", "blue-green"])
def test_a_new_image_waits_for_its_promotion(ns, strategy):
    trace = rollouts.deploy(ns, *rollouts.services(V1), rollout(V1, strategy=strategy))
    stable = rollouts.status(ns)["stableRS"]
    ns.apply(*rollouts.services(V2), rollout(V2, strategy=strategy, image="web:2"))
    paused = rollouts.pauses(ns)
    assert paused["stableRS"] == stable != paused["currentPodHash"]
    eventually(lambda: rollouts.steered_to(ns, "preview") == paused["currentPodHash"])
    assert "kubectl argo rollouts promote web" in ns.stalls()
    rollouts.assert_always_steered(trace, stable)
    assert trace.fewest_endpoints() == (2 if strategy is BLUE_GREEN else 1)
    rollouts.promote(ns)
    ns.finished()
    assert_migrated(ns, V2)
    trace.assert_one_rollout(2)
    trace.assert_old_pods_kept_their_labels()
    rollouts.assert_always_steered(trace, stable, paused["currentPodHash"])
    assert sorted(rollouts.revisions(ns).values()) == ["1", "2"]


def test_an_aborted_release_is_rolled_back(ns):
    ns.release(3, service(V1), rollout(V1))
    trace, stable = rollouts.watch(ns), rollouts.status(ns)["stableRS"]
    ns.release(3, service(V2), rollout(V2, image="web:2"))
    rollouts.pauses(ns)
    rollouts.abort(ns)
    ns.helm(3, "rollback", "shop")
    ns.finished("Superseded", "Succeeded")
    assert_migrated(ns, V1)
    assert (rollouts.status(ns)["stableRS"], ns.images()) == (stable, ["web:1"] * 2)
    assert trace.fewest_endpoints() == 2


def test_in_mid_canary_it_is_neither_advanced_nor_aborted(ns):
    strategy = {"canary": CANARY["canary"] | {"stableMetadata": {"labels": {"role": "stable"}}}}
    rollouts.deploy(ns, service(OLD), rollout(OLD, strategy=strategy))
    ns.apply(rollout(OLD, strategy=strategy, image="web:2"))
    before = rollouts.pauses(ns)
    eventually(lambda: len(ns.find("Pod")) == 2)
    trace, revisions = ns.watch(), rollouts.revisions(ns)
    ns.apply(service(NEW), rollout(NEW, strategy=strategy, image="web:2"))
    ns.finished()
    after = rollouts.pauses(ns)
    decisions = ("stableRS", "currentPodHash", "currentStepIndex", "pauseConditions", "abort")
    assert [after.get(key) for key in decisions] == [before.get(key) for key in decisions]
    trace.assert_pods_kept()
    assert rollouts.revisions(ns) == revisions
    assert [obj.pod_labels(each).get("role") for each in ns.find("ReplicaSet")].count("stable") == 1
    rollouts.promote(ns)
    assert_migrated(ns, NEW)
    assert ns.images() == ["web:2"] * 2


def test_it_keeps_its_analysis_runs_and_its_controller_instance(ns):
    rollouts.deploy(ns, rollout(OLD))
    own = {"labels": {argo.INSTANCE: "blue"}}
    ns.apply(rollout(OLD, meta=own), flags=["--server-side", "--force-conflicts"])
    metadata = {"name": "web", "ownerReferences": [obj.controller_reference(ns.get("Rollout"))]}
    ns.apply(resources.ANALYSIS_RUNS.type_meta | {"metadata": metadata, "spec": {"metrics": []}})
    ns.apply(rollout(NEW, meta=own), flags=["--server-side", "--force-conflicts"])
    ns.finished()
    ns.assert_tidy()
    assert obj.labels(ns.get("Rollout")) == own["labels"]
    assert obj.controller_uid(ns.get("AnalysisRun")) == obj.uid(ns.get("Rollout"))


def test_what_its_controller_would_get_wrong_is_refused(ns, argo):
    rollouts.deploy(ns, rollout(OLD))
    with argo.stopped():
        running = {"canary": {"currentStepAnalysisRunStatus": {"name": "web", "status": "Running"}}}
        ns.patch("rollout", "web", {"status": running}, "--subresource=status")
        before = ns.versions()
        assert "an analysis or experiment is running" in ns.apply(rollout(NEW), ok=False).stderr
        ns.apply(rollout_plan(migration_plan(NEW, pods="Replace", approved=True)))
        eventually(lambda: "restartAt" in str(ns.get("MigrationPlan", "web-labels").get("status")))
        spread = {"antiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {}}}
        assert ns.versions() == before
        ns.patch("rollout", "web", {"spec": {"strategy": {"canary": spread}}})
        assert "antiAffinity" in ns.apply(rollout(NEW, image="web:2"), ok=False).stderr


def test_an_istio_subset_that_would_lose_the_pods_blocks_a_plan_and_warns_a_deployer(ns):
    rollouts.deploy(ns, rollout(OLD), destination_rule(OLD))
    ns.apply(rollout_plan(migration_plan(NEW)))
    cause = "a subset of DestinationRule web selects these pods by labels that they lose"
    assert cause in ns.reaches("Blocked")
    assert cause in ns.apply(rollout(NEW)).stderr


def test_a_service_is_not_released_to_pods_that_its_hash_excludes(ns):
    trace = rollouts.deploy(ns, *rollouts.services(OLD), rollout(OLD, strategy=BLUE_GREEN))
    ns.apply(rollout(V2, selector={"matchLabels": OLD}, strategy=BLUE_GREEN))
    rollouts.pauses(ns)
    assert "keeps Service web" in ns.apply(service(V2)).stderr
    rollouts.promote(ns)
    eventually(lambda: obj.selector(ns.get("Service")) == V2 | {argo.HASH: rollouts.status(ns)["currentPodHash"]})
    assert trace.fewest_endpoints() == 2


def test_in_plan_mode_it_waits_for_approval(new_namespace):
    ns = new_namespace(names.PLAN)
    trace = rollouts.deploy(ns, service(OLD), rollout(OLD))
    assert "waits for approval" in ns.apply(service(NEW), rollout(NEW), ok=False).stderr
    ns.approve()
    ns.finished()
    ns.apply(service(NEW), rollout(NEW))
    assert_migrated(ns, NEW)
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 2


def test_a_plan_is_undone_in_the_middle_of_its_canary(ns):
    trace = rollouts.deploy(ns, *rollouts.services(V1), rollout(V1, strategy=BLUE_GREEN))
    stable, template = rollouts.status(ns)["stableRS"], obj.template(rollout(V2, image="web:2"))
    ns.apply(rollout_plan(migration_plan(V2, fields={"template": template}, approved=True)))
    rollouts.pauses(ns)
    ns.patch("migrationplan", "web-labels", {"spec": {"undo": True}})
    ns.finished("RolledBack")
    assert_migrated(ns, V1)
    assert ns.pod_uids() == trace.first_pods.keys()
    assert trace.fewest_endpoints() == 2
    rollouts.assert_always_steered(trace, stable)


def test_rename(ns):
    scaler = autoscaler()
    scaler["spec"]["scaleTargetRef"] |= resources.ROLLOUTS.type_meta
    trace = rollouts.deploy(ns, service(OLD), rollout(OLD), scaler)
    ns.apply(rollout_plan(rename_plan(NEW)))
    ns.finished()
    ns.rolled_out()
    ns.assert_tidy()
    assert list(map(obj.name, ns.find("Rollout"))) == ["shop"]
    assert ns.get("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["name"] == "shop"
    assert obj.selector(ns.get("Service")) == NEW
    trace.assert_one_rollout(2)
    assert trace.fewest_endpoints() == 2


def test_rename_is_blocked_by_traffic_routing(ns):
    rollouts.deploy(ns, *rollouts.services(OLD), rollout(OLD, strategy=BLUE_GREEN))
    ns.apply(rollout_plan(rename_plan(NEW)))
    assert "routes traffic by activeService and previewService" in ns.reaches("Blocked")


def test_the_crd_is_removed_and_installed_again(ns, argo):
    argo.uninstall()
    trace = ns.deploy(deployment(OLD, name="plain"))
    ns.apply(deployment(NEW, name="plain"))
    ns.finished()
    trace.assert_pods_kept()
    argo.install()
    trace = rollouts.deploy(ns, rollout(V1))
    ns.apply(rollout(V2))
    ns.finished("Succeeded", "Succeeded")
    trace.assert_pods_kept()
