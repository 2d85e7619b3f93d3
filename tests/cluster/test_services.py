"""A Service keeps its endpoints whether it is sent first, second or not at all."""

import time

import pytest

from harness import guards
from harness.manifests import NEW, OLD, V1, V2, budget, deployment, migration_plan, network_policy, service
from harness.operator import HOLD_SECONDS
from harness.waiting import eventually
from kubemolt.api import names, plan
from kubemolt.api import objects as obj

CHANGES = {
    "renamed": (OLD, NEW, "web:1"),
    "value": (V1, V2, "web:1"),
    "renamed-with-image": (OLD, NEW, "web:2"),
    "value-with-image": (V1, V2, "web:2"),
}
APPLY = {"client-side": (), "server-side": ("--server-side",)}


def is_released(ns, selector):
    live = ns.get("Service")
    return obj.selector(live) == selector and names.HOLD not in obj.annotations(live)


@pytest.mark.parametrize("way", APPLY)
@pytest.mark.parametrize("change", CHANGES)
def test_service_second(ns, change, way):
    old, new, image = CHANGES[change]
    trace = ns.deploy(deployment(old), service(old), flags=APPLY[way])
    ns.apply(deployment(new, image=image), service(new), flags=APPLY[way])
    ns.finished()
    assert is_released(ns, new)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize("change", CHANGES)
def test_a_service_that_is_not_sent_stays_on_the_pods_and_stalls_the_plan(ns, change):
    old, new, image = CHANGES[change]
    trace = ns.deploy(deployment(old), service(old))
    assert "Service web still asks for the old labels" in ns.apply(deployment(new, image=image)).stderr
    assert "Service web" in eventually(lambda: ns.condition("Stalled"))["message"]
    assert obj.pod_labels(ns.get("Deployment")) == new
    ns.patch("service", "web", {"spec": {"selector": dict.fromkeys(old) | new}})
    ns.finished()
    assert is_released(ns, new)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize("way", APPLY)
def test_neither_time_nor_applying_the_old_service_again_takes_it_off_the_pods(ns, operator, way):
    trace = ns.deploy(deployment(OLD), service(OLD), flags=APPLY[way])
    ns.apply(deployment(NEW), flags=APPLY[way])
    ns.apply(service(OLD), flags=APPLY[way])
    for _ in range(2):
        ns.kubectl("annotate", "--overwrite", "service/web", "note=unrelated")
    time.sleep(HOLD_SECONDS + 1)
    assert ns.phases() == ["Running"]
    with operator.down():
        ns.kubectl("rollout", "restart", "deployment/web")
        ns.rolled_out()
        assert trace.fewest_endpoints() == 3
    ns.kubectl("delete", "service/web")
    ns.finished()
    ns.assert_tidy()


def test_a_rollout_stays_served_while_kubemolt_is_down(ns, operator):
    trace = ns.deploy(service(V1), deployment(V1))
    ns.apply(service(V2), deployment(V2, image="web:2", start=0.5))
    with operator.down():
        assert ns.phases() == ["Running"]
        ns.rolled_out()
        assert trace.fewest_endpoints() == 3
    ns.finished()
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize("way", APPLY)
def test_a_hold_that_no_pod_comes_to_match_ends_on_time_however_often_it_is_applied(ns, way):
    ns.deploy(deployment(OLD), service(OLD), flags=APPLY[way])
    started = time.monotonic()
    assert "kubemolt keeps Service web" in ns.apply(service(NEW), flags=APPLY[way]).stderr
    assert obj.selector(ns.get("Service")) == OLD
    eventually(lambda: ns.apply(service(NEW), flags=APPLY[way]) and is_released(ns, NEW), 20)
    assert time.monotonic() - started >= HOLD_SECONDS
    ns.apply(service(V1), flags=APPLY[way])
    assert is_released(ns, V1)


def test_a_plan_that_has_finished_starts_a_holds_timer_again(ns):
    ns.deploy(deployment(OLD), service(OLD), deployment({"app": "other"}, name="other"))
    ns.apply(service(NEW), migration_plan({"app": "another"}, target="other", approved=True))
    [finished] = ns.finished()
    eventually(lambda: ns.apply(service(NEW)) and is_released(ns, NEW), 20)
    [replaced] = (step.finished_at for step in plan.status_of(finished).steps if step.name == "Replace")
    assert (obj.now() - replaced).total_seconds() >= HOLD_SECONDS


def test_a_hold_ends_as_soon_as_pods_match(ns, operator):
    with operator.running_with("--service-hold=1h"):
        ns.deploy(deployment(OLD), service(OLD))
        ns.apply(service(NEW))
        ns.apply(deployment(NEW, name="green"))
        eventually(lambda: is_released(ns, NEW))


@pytest.mark.parametrize("way", APPLY)
def test_going_back_to_the_old_selector_cancels_the_hold(ns, way):
    ns.deploy(deployment(V1), service(V1), flags=APPLY[way])
    ns.apply(service(V2), flags=APPLY[way])
    ns.apply(service(V1), flags=APPLY[way])
    assert is_released(ns, V1)


@pytest.mark.parametrize("labels", [(V1, V2), (OLD, NEW)], ids=["value", "renamed"])
@pytest.mark.parametrize("major", [3, 4])
def test_a_helm_rollback_cancels_the_hold(ns, major, labels):
    old, new = labels
    ns.release(major, service(old), deployment(old))
    ns.rolled_out()
    trace = ns.watch()
    ns.release(major, service(new), deployment(new, replicas=-1), ok=False)
    ns.helm(major, "rollback", "shop", "1")
    eventually(lambda: names.HOLD not in obj.annotations(ns.get("Service")))
    assert is_released(ns, old)
    assert trace.fewest_endpoints() == 3


def test_a_switch_to_pods_that_are_ready_is_not_held(ns):
    ns.deploy(deployment(OLD), deployment(NEW, name="green"), service(OLD))
    assert not ns.apply(service(NEW)).stderr
    assert is_released(ns, NEW)


def test_argo_rollouts_may_steer_a_service(ns):
    ns.deploy(deployment(OLD), service(OLD))
    steered = OLD | {"rollouts-pod-template-hash": "abc"}
    ns.patch("service", "web", {"spec": {"selector": steered}})
    assert is_released(ns, steered)


def test_an_invalid_selector_is_left_for_the_api_server_to_refuse(ns):
    ns.deploy(deployment(OLD), service(OLD))
    assert "spec.selector: Invalid value" in ns.apply(service({"app": "a,b=c"}), ok=False).stderr
    assert is_released(ns, OLD)


def test_a_service_that_is_narrowed_during_the_rollout_waits_for_its_end(ns):
    trace = ns.deploy(deployment(V1), service(OLD))
    ns.apply(deployment(V2, image="web:2", start=0.5), service(V2))
    ns.finished()
    eventually(lambda: is_released(ns, V2))
    assert trace.fewest_endpoints() == 3


@pytest.mark.parametrize("image", ["web:1", "web:2"])
@pytest.mark.parametrize("service_first", [True, False])
def test_a_service_over_two_deployments_keeps_both(ns, service_first, image):
    def workloads(labels, image):
        return [
            deployment(labels | {"track": name}, name=name, image=image, replicas=2) for name in ("stable", "canary")
        ]

    trace = ns.deploy(service(OLD), *workloads(OLD, "web:1"))
    objects = [service(NEW), *workloads(NEW, image)]
    ns.apply(*(objects if service_first else objects[::-1]))
    ns.finished("Succeeded", "Succeeded")
    assert is_released(ns, NEW)
    assert trace.fewest_endpoints() == 4
    ns.assert_tidy()


def test_a_service_gets_its_bridge_only_once_the_controllers_have_seen_a_siblings_pods_on_it(ns):
    def idle(labels):
        return deployment(labels | {"track": "idle"}, name="idle", replicas=0)

    trace = ns.deploy(service(OLD), idle(OLD), deployment(OLD | {"track": "busy"}))
    ns.apply(idle(NEW))
    ns.stalls()
    bridge = names.bridge_label("web")
    switched = min(int(obj.version(each)) for each in trace.every("Service") if bridge in obj.selector(each))
    earlier = [pod for pod in trace.every("Pod") if int(obj.version(pod)) < switched and bridge in obj.labels(pod)]
    # Three are labelled. One is then given a probe, which the garbage collector removes.
    assert [len(obj.owners(pod)) for pod in earlier] == [1, 1, 1, 3, 2, 1]
    ns.apply(service(NEW), deployment(NEW | {"track": "busy"}))
    ns.finished("Succeeded", "Succeeded")
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_a_service_that_selects_one_pod_keeps_that_one(ns):
    ns.deploy(deployment(OLD))
    leader = obj.name(ns.pods()[0])
    ns.kubectl("label", "pod", leader, "role=leader")
    trace = ns.deploy(service(OLD | {"role": "leader"}))
    ns.apply(service(NEW | {"role": "leader"}), deployment(NEW))
    ns.finished()
    assert trace.fewest_endpoints() == 1
    listed = {each["targetRef"]["name"] for found in trace.every("EndpointSlice") for each in found["endpoints"] or []}
    assert listed == {leader}


def test_the_plan_names_budgets_and_policies_that_stop_matching(ns):
    ns.deploy(deployment(OLD), budget(OLD), network_policy(OLD), network_policy({}, name="everyone"))
    warnings = ns.apply(deployment(NEW)).stderr
    notes = ns.finished()[0]["status"]["notes"]
    assert [note.split(" stops matching")[0] for note in notes] == ["NetworkPolicy web", "PodDisruptionBudget web"]
    assert all(note in warnings for note in notes)


def test_leaving_every_network_policy_needs_approval(ns):
    trace = ns.deploy(deployment(OLD), network_policy(OLD))
    assert "no NetworkPolicy would restrict" in ns.apply(deployment(NEW), ok=False).stderr
    assert ns.phases() == ["AwaitingApproval"]
    ns.apply(network_policy(NEW), deployment(NEW))
    ns.finished()
    trace.assert_pods_kept()


def test_a_service_that_is_ignored_is_not_emptied_without_approval(ns):
    ns.deploy(deployment(OLD), service(OLD, meta={"annotations": {names.IGNORE: "true"}}))
    before = ns.versions()
    assert "Service web is annotated" in ns.apply(deployment(NEW), ok=False).stderr
    assert ns.versions() == before


def test_a_patch_of_one_key_during_the_rollout_keeps_the_others(ns):
    trace = ns.deploy(deployment(V1), service(V1))
    ns.apply(deployment(V2, image="web:2", start=0.5))
    ns.patch("service", "web", {"spec": {"selector": {"version": "v2"}}})
    ns.finished()
    assert is_released(ns, V2)
    assert trace.fewest_endpoints() == 3


def test_replacing_the_deployment_again_during_the_rollout_starts_no_other(ns):
    trace = ns.deploy(deployment(V1), service(V1))
    for _ in range(2):
        wanted = [service(V2), deployment(V2, image="web:2", start=0.5)]
        eventually(lambda wanted=wanted: ns.kubectl("replace", objects=wanted, ok=None).returncode == 0)
    ns.finished()
    ns.rolled_out()
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 3


def test_a_shared_service_stays_on_a_deployment_whose_update_waits_for_approval(ns):
    def workloads(labels):
        return [deployment(labels | {"track": name}, name=name, replicas=2) for name in ("stable", "canary")]

    trace = ns.deploy(service(OLD), *workloads(OLD), network_policy(OLD | {"track": "stable"}))
    ns.apply(service(NEW), *workloads(NEW), ok=False)
    time.sleep(HOLD_SECONDS + 1)
    assert set(ns.phases()) == {"Running", "AwaitingApproval"}
    assert trace.fewest_endpoints() == 4


def test_a_hold_does_not_end_under_an_update_that_is_being_checked(ns):
    def is_slow(request):
        if request["userInfo"]["username"].endswith(":kubemolt"):
            time.sleep(max(0, deadline - time.monotonic()))
        return True

    trace = ns.deploy(service(OLD), deployment(OLD))
    guards.webhook(ns, is_slow)
    ns.apply(service(NEW))
    deadline = time.monotonic() + HOLD_SECONDS + 0.5
    time.sleep(HOLD_SECONDS / 2)
    ns.apply(deployment(NEW))
    ns.finished()
    assert trace.fewest_endpoints() == 3
