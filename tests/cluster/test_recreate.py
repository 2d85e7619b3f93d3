"""Hand-written plans that keep the workload's name."""

import pytest

from harness.manifests import NEW, OLD, V1, V2, budget, deployment, migration_plan, service
from harness.waiting import eventually
from kubemolt.api import objects as obj


@pytest.mark.parametrize("labels", [(OLD, NEW), (V1, V2), (V1, OLD)], ids=["renamed", "value", "removed"])
def test_the_short_form_keeps_the_pods_and_takes_services_and_budgets_along(ns, labels):
    old, new = labels
    trace = ns.deploy(deployment(old), service(old), budget(old), flags=["--server-side"])
    ns.apply(migration_plan(new, approved=True))
    ns.kubectl("wait", "--for=condition=Ready", "migrationplan/web-labels", "--timeout=60s")
    assert obj.pod_labels(ns.get("Deployment")) == obj.selector(ns.get("Service")) == new
    assert obj.selector(ns.get("PodDisruptionBudget")) == {"matchLabels": new}
    ns.assert_tidy()
    ns.apply(deployment(new), service(new), budget(new), flags=["--server-side"])
    assert "kubemolt" not in str(ns.get("PodDisruptionBudget"))
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3


def test_a_service_and_a_budget_that_cover_other_pods_too_stay_on_those(ns):
    both = [deployment(OLD | {"track": name}, name=name, replicas=2) for name in ("web", "canary")]
    trace = ns.deploy(*both, service(OLD), budget(OLD))
    ns.apply(migration_plan(NEW | {"track": "web"}))
    ns.reaches("AwaitingApproval")
    ns.approve()
    assert "Service web" in ns.stalls()
    assert obj.selector(ns.get("PodDisruptionBudget")) == {"matchLabels": OLD}
    ns.apply(migration_plan(NEW | {"track": "canary"}, name="canary", target="canary"))
    ns.reaches("AwaitingApproval")
    ns.approve()
    ns.finished("Succeeded", "Succeeded")
    assert obj.selector(ns.get("Service")) == NEW
    assert trace.fewest_endpoints() == 4


def test_the_long_form_carries_other_fields(ns):
    trace = ns.deploy(deployment(V1), service(V1))
    fields = {"template": obj.template(deployment(V2, image="web:2")), "revisionHistoryLimit": 3}
    ns.apply(migration_plan(V2, fields=fields, approved=True))
    ns.finished()
    assert ns.get("Deployment")["spec"]["revisionHistoryLimit"] == 3
    assert ns.images() == ["web:2"] * 3
    trace.assert_one_rollout(3)
    trace.assert_old_pods_kept_their_labels()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_a_long_form_that_repeats_the_pod_spec_restarts_nothing(ns):
    trace = ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW, fields={"template": obj.template(deployment(NEW))}, approved=True))
    ns.finished()
    trace.assert_pods_kept()


@pytest.mark.parametrize("selector", [NEW, OLD], ids=["renamed", "same-labels"])
def test_replacing_the_pods_stops_the_old_ones_first(ns, selector):
    trace = ns.deploy(deployment(V1 | selector, selector={"matchLabels": V1}, stop=1), service(OLD))
    ns.apply(migration_plan(selector, pods="Replace", approved=True))
    ns.finished()
    assert len(trace.added_pods()) == 3 and all(map(obj.is_ready, ns.pods()))
    for pods in trace.states("Pod"):
        assert len({obj.uid(pod) in trace.first_pods for pod in pods}) <= 1
    ns.assert_tidy()


def test_a_plan_that_is_applied_again_after_it_was_pruned_changes_nothing(ns):
    ns.deploy(deployment(NEW))
    before = ns.versions()
    ns.apply(migration_plan(NEW, approved=True))
    ns.finished()
    assert ns.versions() == before


def test_of_two_plans_for_one_target_one_runs(ns, operator):
    trace = ns.deploy(deployment(OLD), service(OLD))
    ns.apply(migration_plan(NEW, name="first"), migration_plan({"name": "web"}, name="second"))
    eventually(lambda: ns.phases() == ["AwaitingApproval"] * 2)
    with operator.down():
        for name in ("first", "second"):
            ns.patch("mplan", name, {"spec": {"approved": True}})
    eventually(lambda: sorted(ns.phases()) in (["Succeeded", "Superseded"], ["Blocked", "Succeeded"]))
    assert obj.selector(ns.get("Service")) == obj.pod_labels(ns.get("Deployment"))
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()
