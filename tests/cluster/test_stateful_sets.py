"""A StatefulSet's other immutable fields, and its claims."""

import pytest

from harness import storage
from harness.manifests import NEW, OLD, claim_template, plan_for, service, stateful_set
from harness.storage import CLAIM, DELETE_CLAIMS
from harness.waiting import eventually
from kubemolt.api import objects as obj


def database(ns, labels=OLD, *, size="1Gi", claim_labels=None, replicas=2, **options):
    templates = [claim_template(ns.name, size, labels=claim_labels)]
    return stateful_set(labels, replicas=replicas, volumeClaimTemplates=templates, **options)


def subdomains(ns):
    return [pod["spec"]["subdomain"] for pod in ns.pods()]


def test_a_new_service_name_rolls_the_pods_one_at_a_time_also_when_they_are_managed_in_parallel(ns):
    trace = ns.deploy(service(OLD), stateful_set(OLD, start=0.3))
    result = ns.apply(stateful_set(OLD, start=0.3, serviceName="peers", podManagementPolicy="Parallel"))
    assert "serviceName and podManagementPolicy of StatefulSet web" in result.stderr
    [plan] = ns.finished()
    assert subdomains(ns) == ["peers"] * 3
    assert plan["status"]["restarts"] == len(trace.added_pods()) == 3
    assert trace.fewest_endpoints() == 2
    ns.assert_tidy()


def test_undoing_in_mid_roll_restarts_only_the_pods_that_moved_and_one_at_a_time(ns):
    manifest = stateful_set(OLD, start=1.5, podManagementPolicy="Parallel")
    trace = ns.deploy(service(OLD), manifest)
    ns.apply(plan_for(manifest, fields={"serviceName": "peers"}, approved=True))
    eventually(lambda: subdomains(ns)[1:] == ["peers"] * 2)
    ns.patch("migrationplan", "by-hand", {"spec": {"undo": True}})
    ns.finished("RolledBack")
    assert subdomains(ns) == ["web"] * 3
    assert "web-0" not in map(obj.name, trace.added_pods().values())
    assert trace.fewest_endpoints() == 2
    ns.assert_tidy()


def test_a_new_pod_management_policy_restarts_nothing(ns):
    trace = ns.deploy(service(OLD), stateful_set(OLD))
    ns.apply(plan_for(stateful_set(OLD), fields={"podManagementPolicy": "Parallel"}, approved=True))
    ns.finished()
    ns.rolled_out()
    assert ns.get("StatefulSet")["spec"]["podManagementPolicy"] == "Parallel"
    trace.assert_pods_kept()
    ns.assert_tidy()


def test_a_partition_is_honoured_and_a_pod_below_it_comes_back_as_it_was(ns):
    canary = {"updateStrategy": {"rollingUpdate": {"partition": 2}}}
    ns.deploy(service(OLD), stateful_set(OLD))
    ns.apply(stateful_set(OLD, image="web:2", **canary))
    eventually(lambda: ns.images() == ["web:1", "web:1", "web:2"] and ns.endpoints() == 3)
    trace = ns.watch()
    ns.apply(service(NEW), stateful_set(NEW, image="web:2", serviceName="peers", **canary))
    [plan] = ns.finished()
    assert plan["status"]["restarting"] == [obj.name(pod) for pod in trace.added_pods().values()] == ["web-2"]
    ns.kubectl("delete", "pod", "web-0", "--wait=false")
    eventually(lambda: subdomains(ns) == ["peers", "web", "peers"] and ns.endpoints() == 3)
    assert ns.images() == ["web:1", "web:1", "web:2"]
    ns.assert_tidy()


def test_a_larger_size_expands_every_claim_with_progress_in_the_plan(ns):
    storage.provide(ns)
    ns.deploy(database(ns, replicas=3))
    trace, before = ns.deploy(database(ns)), storage.claims(ns)
    ns.apply(database(ns, size="2Gi"))
    for grown, claim in enumerate(eventually(lambda: storage.sizes(ns) == ["2Gi"] * 3 and ns.find(CLAIM))):
        eventually(lambda grown=grown: ns.condition("Ready")["message"] == f"{grown} of 3 volumes have grown")
        storage.grow(ns, claim)
    ns.finished()
    assert storage.claims(ns) == before
    trace.assert_pods_kept()
    ns.assert_tidy()


def test_claims_that_are_deleted_with_it_survive_and_belong_to_it_again(ns):
    storage.provide(ns)
    trace = ns.deploy(service(OLD), database(ns, claim_labels=OLD, **DELETE_CLAIMS))
    storage.are_owned_by(ns, ns.get("StatefulSet"))
    before = storage.claims(ns)
    ns.apply(service(NEW), database(ns, NEW, claim_labels=NEW, **DELETE_CLAIMS))
    ns.finished()
    storage.are_owned_by(ns, ns.get("StatefulSet"))
    assert storage.claims(ns) == before
    trace.assert_pods_kept()
    ns.assert_tidy()


def test_what_would_lose_data_or_cannot_be_done_is_refused_with_the_reason(ns):
    storage.provide(ns, expands=False)
    ns.deploy(database(ns))
    refused = {
        "shrinks from 1Gi to 512Mi": [claim_template(ns.name, "512Mi")],
        "names another StorageClass": [claim_template("fast")],
        "change names (data -> disk)": [claim_template(ns.name, name="disk")],
        "change names (data -> data, logs)": [claim_template(ns.name), claim_template(ns.name, name="logs")],
        "change names (data -> none)": [],
        "changes accessModes": [claim_template(ns.name, accessModes=["ReadWriteMany"])],
        "must support resize": [claim_template(ns.name, "2Gi")],
    }
    before = ns.versions()
    for reason, templates in refused.items():
        assert reason in ns.apply(stateful_set(OLD, replicas=2, volumeClaimTemplates=templates), ok=False).stderr
    assert ns.versions() == before


def test_expanding_needs_the_right_to_change_the_claims(ns):
    storage.provide(ns)
    ns.deploy(database(ns, replicas=1))
    alice = ns.user("alice", ("get,patch,create,delete", "statefulsets"))
    refusal = ns.apply(database(ns, replicas=1, size="2Gi"), flags=alice, ok=False).stderr
    assert "alice may not patch PersistentVolumeClaim data-web-0" in refusal
    assert storage.sizes(ns) == ["1Gi"]


@pytest.mark.parametrize("size", ["1024Mi", "1073741824"])
def test_the_same_size_spelled_differently_is_no_change(ns, size):
    ns.apply(database(ns, replicas=0))
    uid = obj.uid(ns.get("StatefulSet"))
    ns.apply(database(ns, replicas=0, size=size, podManagementPolicy="OrderedReady"))
    assert (obj.uid(ns.get("StatefulSet")), ns.plans()) == (uid, [])


def test_a_stuck_release_that_grows_its_claims_waits_for_approval(plain):
    storage.provide(plain)
    plain.release(3, database(plain))
    plain.rolled_out()
    plain.release(3, database(plain, size="2Gi"), ok=False)
    trace = plain.watch()
    plain.opt_in()
    assert "changes spec.volumeClaimTemplates of StatefulSet web" in plain.reaches("AwaitingApproval")
    assert storage.sizes(plain) == ["1Gi"] * 2
    plain.run_suggested(plain.reports("UpgradeStuck"))
    eventually(lambda: storage.sizes(plain) == ["2Gi"] * 2)
    plain.release(3, database(plain, size="2Gi"))
    trace.assert_pods_kept()
