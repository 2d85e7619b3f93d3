"""A plan gives nobody more than their own rights, with the operator up or down."""

import json

import pytest

from harness.manifests import NEW, OLD, autoscaler, budget, deployment, migration_plan, rename_plan, service
from kubemolt.api import names
from kubemolt.api import objects as obj

PLANS = ("get,create,update,patch,delete", "migrationplans,migrationplans/status")
WORKLOADS = ("create,delete", "deployments")


def test_somebody_who_may_only_write_plans_can_change_nothing(ns, operator):
    ns.deploy(deployment(OLD), service(OLD))
    ns.apply(migration_plan(NEW))
    ns.reaches("AwaitingApproval")
    before, mallory = ns.versions(), ns.user("mallory", PLANS)
    attempts = {
        "needs the right to": [
            {"spec": {"approved": True}},
            {"spec": {"pods": "Replace"}},
            {"metadata": {"annotations": {names.SUPERSEDED_BY: "x"}}},
        ],
        "only kubemolt": [{"status": {"phase": "Running"}}],
    }
    with operator.down():
        assert (
            "needs the right to delete"
            in ns.apply(migration_plan(NEW, name="mine", approved=True), flags=mallory, ok=False).stderr
        )
        for reason, changes in attempts.items():
            for change in changes:
                flags = (*mallory, *(["--subresource=status"] if "status" in change else []))
                assert reason in ns.patch("mplan", "web-labels", change, *flags, ok=False).stderr
    assert (ns.versions(), ns.phases()) == (before, ["AwaitingApproval"])


@pytest.mark.parametrize("withheld", ["services", "poddisruptionbudgets", "horizontalpodautoscalers", "pods"])
def test_approving_needs_the_right_to_everything_that_the_plan_changes(ns, withheld):
    sibling = deployment(OLD | {"track": "other"}, name="other")
    own = OLD | {"track": "web"}
    ns.deploy(deployment(own), sibling, service(OLD), budget(own), autoscaler())
    granted = {"services", "poddisruptionbudgets", "horizontalpodautoscalers", "pods"} - {withheld}
    alice = ns.user("alice", PLANS, WORKLOADS, ("patch", ",".join(granted)))
    ns.apply(rename_plan(NEW, approved=False), flags=alice)
    ns.reaches("AwaitingApproval")
    assert f"patch {withheld}" in ns.patch("mplan", "web-labels", {"spec": {"approved": True}}, *alice, ok=False).stderr


def test_a_plan_that_changes_only_the_workload_needs_no_other_right(ns):
    ns.deploy(deployment(OLD))
    alice = ns.user("alice", PLANS, WORKLOADS)
    assert "has been previewed" in ns.apply(migration_plan(NEW, approved=True), flags=alice, ok=False).stderr
    ns.apply(migration_plan(NEW), flags=alice)
    ns.reaches("AwaitingApproval")
    ns.patch("mplan", "web-labels", {"spec": {"approved": True}}, *alice)
    ns.finished()


def test_an_approval_does_not_cover_what_appeared_after_the_preview(ns):
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW))
    ns.reaches("AwaitingApproval")
    ns.apply(service(OLD))
    ns.approve()
    assert "would change services too" in ns.reaches("Blocked")


def test_a_service_cannot_be_used_to_have_pods_labelled(ns):
    bridge = {names.bridge_label("web"): "true"}
    annotations = {
        names.HOLD: json.dumps({"declared": NEW, "serving": bridge, "since": 0}),
        names.BRIDGE: json.dumps({"follows": [OLD]}),
    }
    forged = service(bridge, meta={"annotations": annotations, "labels": {names.HELD: "x"}})
    assert (
        "right to patch pods"
        in ns.kubectl("create", *ns.user("mallory", ("create", "services")), objects=[forged], ok=False).stderr
    )


def test_a_plan_in_a_namespace_that_has_not_opted_in_is_blocked_until_it_does(new_namespace):
    ns = new_namespace(None)
    ns.deploy(deployment(OLD))
    before = ns.versions()
    ns.apply(migration_plan(NEW, approved=True))
    assert f"kubectl label namespace {ns.name} {names.MODE}=" in ns.reaches("Blocked")
    assert ns.versions() == before and not obj.finalizers(ns.plans()[0])
    assert not [each for each in ns.find("Event") if each["involvedObject"]["kind"] == "MigrationPlan"]
    ns.kubectl("label", "namespace", ns.name, f"{names.MODE}={names.PLAN}")
    ns.finished()
