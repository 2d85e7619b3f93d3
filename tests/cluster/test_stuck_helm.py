"""A Helm upgrade that failed before kubemolt came is healed from Helm's own record."""

import json
import time

import pytest

from harness import guards, releases
from harness.manifests import NEW, OLD, V1, V2, deployment, rollout, service
from harness.operator import HOLD_SECONDS
from harness.releases import PASSWORD, get_stuck, has_been_searched, record
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.deployers import helm

LABELS, VERSION = (OLD, NEW, "web:1"), (V1, V2, "web:2")


@pytest.mark.parametrize(
    ("major", "change", "then"),
    [(3, LABELS, "upgrade"), (3, VERSION, "rollback"), (4, LABELS, "rollback"), (4, VERSION, "upgrade")],
)
def test_labelling_the_namespace_brings_the_endpoints_back_and_helm_passes(plain, major, change, then):
    old, new, image = change
    wanted = get_stuck(plain, major, old, new, image=image)
    trace, records = plain.watch(), releases.records(plain)
    plain.opt_in()
    [plan] = plain.finished()
    eventually(lambda: plain.endpoints() == 3)
    trace.assert_pods_kept()
    assert obj.selector(plain.get("Deployment")) == {"matchLabels": new}
    assert plain.images() == ["web:1"] * 3
    assert ("old spec" in str(plan["status"].get("notes"))) == (image != "web:1")
    assert releases.records(plain) == records
    report = plain.reports("UpgradeStuck")
    assert all(words in report for words in ("revision 2 of Helm release shop", "Service web has no", obj.name(plan)))
    plain.assert_tidy()

    healed = plain.watch()
    if then == "upgrade":
        plain.release(major, *wanted, flags=["--wait"])
        plain.finished()
    else:
        plain.helm(major, "rollback", "shop", "1", "--wait")
        plain.finished("Succeeded", "Succeeded")
    plain.rolled_out()
    assert obj.pod_labels(plain.get("Deployment")) == obj.selector(plain.get("Service")) == change[then == "upgrade"]
    assert plain.images() == [image if then == "upgrade" else "web:1"] * 3
    assert healed.fewest_endpoints() == 3
    plain.assert_tidy()


def test_a_rollout_and_a_service_outside_the_chart(plain, argo):
    get_stuck(plain, workload=rollout, replicas=2)
    plain.apply(service(OLD, name="metrics"))
    trace = plain.watch()
    plain.opt_in()
    assert "Service metrics still asks for the old labels" in plain.stalls()
    assert plain.endpoints() == trace.fewest_endpoints("metrics") == 2
    trace.assert_pods_kept()


@pytest.mark.parametrize("decision", ["approve", "switch to auto", "roll back"])
def test_plan_mode_changes_nothing_until_somebody_decides(plain, decision):
    get_stuck(plain)
    before = plain.versions()
    plain.opt_in(names.PLAN)
    assert "revision 2 of Helm release shop failed" in plain.reaches("AwaitingApproval")
    assert plain.versions() == before
    if decision == "roll back":
        plain.helm(3, "rollback", "shop", "1")
        plain.finished("Superseded")
        assert obj.selector(plain.get("Deployment")) == {"matchLabels": OLD}
    else:
        plain.run_suggested(plain.reports("UpgradeStuck")) if decision == "approve" else plain.opt_in()
        plain.finished()
    eventually(lambda: plain.endpoints() == 3)


def test_a_plan_that_was_undone_is_not_made_again(plain):
    plain.release(3, deployment(OLD))
    plain.release(3, deployment(NEW), ok=False)
    plain.opt_in()
    plain.reaches("AwaitingApproval")
    plain.approve()
    [plan] = plain.finished()
    plain.patch("migrationplan", obj.name(plan), {"spec": {"undo": True}})
    plain.reaches("RolledBack")
    has_been_searched(plain)
    assert plain.phases() == ["RolledBack"]
    assert obj.selector(plain.get("Deployment")) == {"matchLabels": OLD}


@pytest.mark.parametrize("status", ["pending-upgrade", "pending-rollback", "deployed"])
def test_a_revision_that_a_later_one_follows_is_left_alone(plain, status):
    wanted = get_stuck(plain)
    later = [service(OLD), deployment(OLD)] if status == "deployed" else wanted
    plain.kubectl("create", objects=[record(later, version=3, status=status)])
    plain.opt_in()
    has_been_searched(plain)
    assert plain.plans() == []


@pytest.mark.parametrize(("major", "flag"), [(3, "--atomic"), (4, "--rollback-on-failure")])
def test_an_atomic_rollback_is_not_raced(ns, major, flag):
    ns.release(major, service(V1), deployment(V1))
    ns.rolled_out()
    trace = ns.watch()
    guards.policy(ns, "object.spec.template.spec.containers[0].image != 'web:2'")
    assert "rolled back" in ns.release(major, service(V2), deployment(V2, image="web:2"), flags=[flag], ok=False).stderr
    has_been_searched(ns)
    assert "Running" not in [obj.dig(each, "status", "phase") for each in trace.every("MigrationPlan")]
    eventually(lambda: set(ns.phases()) <= {"Superseded"})
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_an_upgrade_that_rbac_refused_waits_for_approval_with_its_service_held(ns):
    ns.release(3, service(OLD), deployment(OLD))
    ns.rolled_out()
    trace = ns.watch()
    ns.user("alice", ("get,list,create,update,patch", "secrets,services,deployments"))
    refusal = ns.release(3, service(NEW), deployment(NEW), flags=["--kube-as-user=alice"], ok=False).stderr
    assert "alice may not delete" in refusal
    assert "only the release's Secret asks for this" in ns.reaches("AwaitingApproval")
    time.sleep(HOLD_SECONDS + 1)
    assert ns.phases() == ["AwaitingApproval"]
    assert obj.selector(ns.get("Deployment")) == {"matchLabels": OLD}
    assert trace.fewest_endpoints() == 3


ADMIN = NEW | {"role": "admin"}
FORGED = {
    "asks for role=admin": [service(NEW), deployment(ADMIN, image="evil:1")],
    "might as well be meant for Deployment web": [service(NEW), deployment(NEW, name="db")],
    "no Service has lost its pods": [service(ADMIN), deployment(ADMIN)],
}


@pytest.mark.parametrize("doubt", FORGED)
def test_whoever_can_only_write_secrets_gains_nothing_even_from_a_stuck_release(plain, doubt):
    database = deployment({"app": "db"}, name="db", replicas=1)
    get_stuck(plain, beside=[database], replicas=1)
    victim = FORGED[doubt][1]
    earlier = [service({"app": obj.name(victim)}), deployment(OLD), database]
    plain.kubectl("replace", objects=[record(earlier, status="deployed"), record(FORGED[doubt], version=2)])
    before = plain.versions()
    plain.opt_in()
    assert doubt in plain.reaches("AwaitingApproval")
    assert plain.versions() == before
    assert "evil" not in json.dumps(plain.plans())


def test_nor_from_a_healthy_release_that_has_an_idle_service(plain):
    idle = service(ADMIN, name="admin")
    plain.release(3, service(OLD), idle, deployment(OLD, replicas=1))
    earlier = record([service(OLD, name="admin"), deployment(OLD)], version=2, status="deployed")
    plain.kubectl("create", objects=[earlier, record([idle, deployment(ADMIN)], version=3)])
    plain.opt_in()
    plain.reaches("AwaitingApproval")
    assert obj.pod_labels(plain.get("Deployment")) == OLD


def test_a_bad_release_is_reported_and_skipped_and_no_value_gets_out(plain):
    get_stuck(plain)
    bad = {
        "corrupt": (releases.packed("a: b")[:-20], "not a valid Helm release"),
        "bomb": (releases.packed(" " * helm.MAX_RELEASE_BYTES), "more than 64 MiB"),
        "invalid": (releases.packed(f"kind: Service\nmetadata: [{PASSWORD}"), "not valid YAML"),
    }
    plain.kubectl("create", objects=[record(content, name=name) for name, (content, _) in bad.items()])
    plain.opt_in()
    plain.finished()
    eventually(lambda: len(plain.events("ReleaseUnreadable")) == len(bad))
    for event in plain.events("ReleaseUnreadable"):
        assert bad[event["involvedObject"]["name"].split(".")[-2]][1] in event["message"]
    assert PASSWORD not in json.dumps([plain.find("Event"), plain.plans()]) + plain.sandbox.log("operator").read_text()


@pytest.mark.parametrize("major", [3, 4])
def test_a_timeout_that_the_pods_have_outlived_is_reported_with_the_command_that_settles_it(ns, major):
    ns.release(major, service(OLD), deployment(OLD, replicas=1))
    slow = deployment(OLD, replicas=1, image="web:2", start=3)
    ns.release(major, service(OLD), slow, flags=["--wait", "--timeout=1s"], ok=False)
    report = ns.reports("HelmFailureOutdated")
    assert ns.images() == ["web:2"]
    trace = ns.watch()
    ns.run_suggested(report, helm=major)
    assert json.loads(ns.helm(major, "status", "shop", "-o=json").stdout)["info"]["status"] == "deployed"
    trace.assert_pods_kept()
    assert ns.plans() == []


def test_a_real_failure_is_not_called_outdated(ns):
    def settings(key):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {key: "1"}}

    ns.release(3, settings("valid"), deployment(OLD, replicas=1))
    ns.release(3, settings("not valid"), deployment(OLD, replicas=1), ok=False)
    broken = deployment(NEW, name="other", replicas=1, image="web:broken")
    ns.release(3, broken, name="other", flags=["--wait", "--timeout=1s"], ok=False)
    has_been_searched(ns)
    assert ns.events("HelmFailureOutdated") == []
