"""In plan mode nothing moves until a person approves exactly what was previewed."""

import shlex
import time

import pytest

from harness.manifests import NEW, OLD, V1, V2, autoscaler, budget, deployment, migration_plan, network_policy, service
from harness.operator import HOLD_SECONDS
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj


@pytest.fixture
def ns(new_namespace):
    return new_namespace(names.PLAN)


def send(ns, tool, *objects, ok=True):
    flags = {"client-side": (), "server-side": ("--server-side",)}
    return ns.apply(*objects, flags=flags[tool], ok=ok) if tool in flags else ns.release(tool, *objects, ok=ok)


@pytest.mark.parametrize("image", ["web:1", "web:2"])
@pytest.mark.parametrize("tool", ["client-side", "server-side", 3, 4])
def test_the_refusal_gives_the_command_that_approves_and_then_the_retry_passes(ns, tool, image):
    send(ns, tool, service(V1), deployment(V1))
    ns.rolled_out()
    trace, wanted = ns.watch(), (service(V2), deployment(V2, image=image))
    for _ in range(3):
        refusal = send(ns, tool, *wanted, ok=False).stderr.splitlines()[-1]
    assert ns.phases() == ["AwaitingApproval"]
    assert "spec.selector" in refusal and f"MigrationPlan {obj.name(ns.plans()[0])}" in refusal
    ns.run(ns.sandbox.binaries.kubectl, *shlex.split(refusal.split("Approve it with: kubectl")[1]))
    ns.finished()
    send(ns, tool, *wanted)
    ns.rolled_out()
    assert obj.selector(ns.get("Service")) == obj.pod_labels(ns.get("Deployment")) == V2
    assert len(trace.added_pods()) == (0 if image == "web:1" else 3)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_the_preview_names_steps_pods_and_everything_affected(ns):
    ns.deploy(deployment(OLD), service(OLD), budget(OLD), network_policy(OLD), autoscaler())
    ns.apply(deployment(NEW, image="web:2"), ok=False)
    status = ns.plans()[0]["status"]
    assert status["steps"] and not any("finishedAt" in step for step in status["steps"])
    assert (status["restarts"], status["restarting"]) == (3, sorted(map(obj.name, ns.pods())))
    assert status["services"] == ["web"]
    for kind in ("PodDisruptionBudget", "NetworkPolicy", "HorizontalPodAutoscaler"):
        assert any(note.startswith(f"{kind} web") for note in status["notes"])


@pytest.mark.parametrize("fate", ["kept", "deleted", "superseded"])
def test_the_service_outlives_the_hold_whatever_becomes_of_the_waiting_plan(ns, fate):
    trace = ns.deploy(service(OLD), deployment(OLD))
    ns.apply(service(NEW), deployment(NEW), ok=False)
    if fate == "deleted":
        ns.kubectl("delete", "migrationplans", "--all")
    if fate == "superseded":
        ns.apply(deployment(V2), ok=False)
        assert sorted(ns.phases()) == ["AwaitingApproval", "Superseded"]
    time.sleep(HOLD_SECONDS + 1)
    assert trace.fewest_endpoints() == 3
    trace.assert_pods_kept()


def test_a_plan_for_an_update_does_not_run_once_its_target_has_changed(ns):
    ns.deploy(deployment(OLD))
    ns.apply(deployment(NEW), ok=False)
    ns.apply(deployment(OLD, image="web:hotfix"))
    ns.approve()
    ns.finished("Superseded")
    assert obj.selector(ns.get("Deployment")) == {"matchLabels": OLD}


def test_a_written_plan_needs_a_new_approval_once_its_target_has_changed(ns, operator):
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW))
    ns.reaches("AwaitingApproval")
    with operator.down():
        ns.approve()
        ns.apply(deployment(OLD, image="web:hotfix"))
    assert "changed after the plan was made" in ns.reaches("Blocked")
    ns.approve(False)
    ns.reaches("AwaitingApproval")
    ns.approve()
    ns.finished()
    assert obj.template(ns.get("Deployment"))["spec"]["containers"][0]["image"] == "web:hotfix"


@pytest.mark.parametrize(
    "change",
    [{"selector": {"matchLabels": V2}}, {"fields": {"template": {"spec": {"hostname": "b"}}}}, {"pods": "Replace"}],
    ids=["selector", "deep-in-fields", "pods"],
)
def test_content_cannot_change_under_an_approval(ns, change):
    ns.apply(migration_plan(NEW, approved=True, fields={"template": {"spec": {"hostname": "a"}}}))
    assert "does not exist" in ns.reaches("Blocked")
    assert "cannot change under an approval" in ns.patch("mplan", "web-labels", {"spec": change}, ok=False).stderr
    ns.patch("mplan", "web-labels", {"spec": change | {"approved": False}})


def test_an_approved_update_whose_pods_fail_is_left_to_its_deployer(ns):
    trace = ns.deploy(service(V1), deployment(V1, progressDeadlineSeconds=1))
    wanted = service(V2), deployment(V2, image="web:broken", progressDeadlineSeconds=1)
    ns.apply(*wanted, ok=False)
    ns.patch("mplan", obj.name(ns.plans()[0]), {"spec": {"approved": True, "timeoutSeconds": 3}})
    eventually(lambda: (ns.condition("Stalled") or {}).get("reason") == "RolloutStalled")
    ns.apply(*wanted)
    time.sleep(3)
    assert ns.phases() == ["Running"] and "undoSteps" not in ns.plans()[0]["status"]
    assert trace.fewest_endpoints() == 3


def test_a_plan_that_was_blocked_from_the_start_does_not_revert_a_later_release(new_namespace):
    ns = new_namespace(None)
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW, fields={"template": obj.template(deployment(NEW))}, approved=True))
    ns.reaches("Blocked")
    ns.deploy(deployment(OLD, image="web:2"))
    ns.kubectl("label", "namespace", ns.name, f"{names.MODE}={names.PLAN}")
    eventually(lambda: "changed after the plan was made" in ns.condition("Ready")["message"])
