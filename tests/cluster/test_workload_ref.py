"""A Rollout that takes its template from a Deployment, whichever of the two changes its selector."""

import pytest

from harness.argo import rollouts
from harness.manifests import (
    BLUE_GREEN,
    NEW,
    OLD,
    V1,
    V2,
    borrowing_rollout,
    deployment,
    migration_plan,
    rename_plan,
    rollout,
    rollout_plan,
    service,
)
from harness.waiting import eventually
from kubemolt.api import argo
from kubemolt.api import objects as obj

pytestmark = pytest.mark.usefixtures("argo")


def lender(labels, **options):
    return deployment(labels, replicas=0, **options)


def assert_followed(ns, trace, labels):
    eventually(lambda: "Running" not in ns.phases())
    ns.rolled_out()
    ns.assert_tidy()
    assert [obj.without(obj.labels(pod), argo.HASH) for pod in ns.pods()] == [labels] * 2
    assert obj.without(obj.selector(ns.get("Service")), argo.HASH) == labels
    assert trace.fewest_endpoints() == 2


@pytest.mark.parametrize("flags", [[], ["--force"]], ids=["patch", "put"])
def test_the_rollout_follows_the_selector_that_it_borrows(ns, flags):
    def release(labels):
        ns.release(3, *rollouts.services(labels), lender(labels), borrowing_rollout(strategy=BLUE_GREEN), flags=flags)

    release(OLD)
    trace, before = rollouts.watch(ns), ns.get("Rollout")
    release(NEW)
    ns.finished("Succeeded", "Succeeded")
    assert_followed(ns, trace, NEW)
    trace.assert_pods_kept()
    assert obj.uid(ns.get("Rollout")) == obj.uid(before)
    rollouts.assert_always_steered(trace, before["status"]["stableRS"])


@pytest.mark.parametrize("order", [1, -1], ids=["deployment-first", "rollout-first"])
def test_both_have_a_selector(ns, order):
    trace = rollouts.deploy(ns, service(OLD), lender(OLD), borrowing_rollout(OLD))
    ns.apply(service(NEW), *[lender(NEW), borrowing_rollout(NEW)][::order])
    ns.finished("Succeeded", "Succeeded")
    assert_followed(ns, trace, NEW)
    trace.assert_pods_kept()


def test_a_new_image_goes_through_the_canary(ns):
    trace = rollouts.deploy(ns, service(OLD), lender(OLD), borrowing_rollout())
    ns.apply(service(NEW), lender(NEW, image="web:2"))
    rollouts.pauses(ns)
    assert ns.images() == ["web:1", "web:2"]
    rollouts.promote(ns)
    assert_followed(ns, trace, NEW)
    trace.assert_one_rollout(2)


def test_old_code_takes_a_new_version_label_only_with_approval(ns):
    trace = rollouts.deploy(ns, service(V1), lender(V1), borrowing_rollout())
    refusal = ns.apply(service(V2), lender(V2, image="web:2"), ok=False).stderr
    assert "the running pods of Rollout web would carry version=v2" in refusal
    ns.approve()
    rollouts.pauses(ns)
    rollouts.promote(ns)
    assert_followed(ns, trace, V2)
    assert ns.images() == ["web:2"] * 2


def test_a_rollout_whose_own_selector_still_matches_stays_in_its_services(ns):
    trace = rollouts.deploy(ns, *rollouts.services(V1), lender(V1), borrowing_rollout(OLD, strategy=BLUE_GREEN))
    ns.apply(*rollouts.services(V2), lender(V2))
    ns.finished("Succeeded", "Succeeded")
    assert_followed(ns, trace, V2)
    trace.assert_pods_kept()


def test_a_plan_for_the_deployment_takes_the_rollout_there_and_back(ns):
    trace = rollouts.deploy(ns, service(OLD), lender(OLD), borrowing_rollout())
    ns.apply(migration_plan(NEW))
    ns.reaches("AwaitingApproval")
    ns.approve()
    ns.finished("Succeeded", "Succeeded")
    assert_followed(ns, trace, NEW)
    ns.patch("migrationplan", "web-labels", {"spec": {"undo": True}})
    eventually(lambda: sorted(ns.phases(), key=str) == ["RolledBack", "Succeeded", "Succeeded"])
    assert_followed(ns, trace, OLD)
    trace.assert_pods_kept()


def test_what_would_strand_it_is_refused(ns):
    rollouts.deploy(ns, lender(OLD), borrowing_rollout())
    before = ns.versions()
    assert "would strand its ReplicaSets" in ns.apply(rollout(NEW), ok=False).stderr
    missing = {"spec": {"workloadRef": {"name": "missing"}}}
    assert "Create any new Deployment first" in ns.patch("rollout", "web", missing, ok=False).stderr
    user = ns.user("deployer", ("get,patch,create,delete", "deployments"))
    assert "may not patch Rollout web" in ns.apply(lender(NEW), flags=user, ok=False).stderr
    for plan, cause in (
        (rollout_plan(migration_plan(NEW)), "has the selector of Deployment web"),
        (rename_plan(NEW), "Rollout web takes its template from this name"),
    ):
        ns.apply(plan)
        assert cause in ns.reaches("Blocked")
        ns.kubectl("delete", objects=[plan])
    assert ns.versions() == before
    ns.apply(rollout(OLD))
    ns.rolled_out()
    assert ns.plans() == []


def test_the_command_alone_sees_the_rollouts_plan_through_too(plain):
    trace = rollouts.deploy(plain, service(OLD), lender(OLD), borrowing_rollout())
    plain.molt("migrate", "--yes", objects=[service(NEW), lender(NEW), borrowing_rollout()])
    assert plain.phases() == ["Succeeded", "Succeeded"]
    assert_followed(plain, trace, NEW)
    trace.assert_pods_kept()
