"""Where kubemolt must not act, it writes nothing."""

import json
import signal
from contextlib import contextmanager

import pytest

from harness import guards
from harness.manifests import NEW, OLD, V1, V2, deployment, replica_set, service
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj

IGNORED = {"annotations": {names.IGNORE: "true"}}
EDIT = "get,list,patch,update"


@contextmanager
def untouched(ns, phases=()):
    before = ns.versions()
    yield
    assert ns.versions() == before
    assert ns.phases() == list(phases)


def webhook_calls(ns):
    return [entry for entry in ns.operator_log() if entry["event"] == "answered"]


@pytest.mark.parametrize("mode", [None, "off"])
def test_a_namespace_that_has_not_opted_in(new_namespace, mode):
    ns = new_namespace(mode)
    ns.deploy(deployment(OLD), service(OLD))
    with untouched(ns):
        assert "field is immutable" in ns.apply(deployment(NEW), ok=False).stderr
    ns.apply(service(NEW))
    assert obj.selector(ns.get("Service")) == NEW
    assert not webhook_calls(ns)


@pytest.mark.parametrize(("before", "after"), [(IGNORED, IGNORED), (IGNORED, None), (None, IGNORED)])
def test_an_ignored_object(ns, before, after):
    ns.deploy(deployment(OLD, meta=before), service(OLD, meta=before))
    with untouched(ns):
        assert "field is immutable" in ns.apply(deployment(NEW, meta=after), ok=False).stderr
    ns.apply(service(NEW, meta=after))
    assert obj.selector(ns.get("Service")) == NEW


@pytest.mark.parametrize("flags", [(), ("--server-side",)])
@pytest.mark.parametrize("mode", names.MODES)
def test_a_dry_run_succeeds_and_shows_a_difference(new_namespace, mode, flags):
    ns = new_namespace(mode)
    ns.deploy(deployment(V1), service(V1), flags=flags)
    only_the_selector = deployment(V1, selector={"matchLabels": OLD})
    with untouched(ns):
        result = ns.apply(service(V2), deployment(V2), flags=("--dry-run=server", *flags))
        assert "kubemolt would" in result.stderr
        difference = ns.kubectl("diff", *flags, objects=[only_the_selector], ok=None)
        assert difference.returncode == 1 and names.MARKER in difference.stdout


INVALID = {
    "another-field": (deployment(NEW, replicas=-1), "spec.replicas"),
    "labels-that-do-not-match": (deployment(OLD, selector={"matchLabels": NEW}), "does not match template"),
    "a-bad-value": (deployment({"app": "a,b=c"}), "a valid label must"),
    "a-bad-operator": (
        deployment(OLD, selector={"matchExpressions": [{"key": "app", "operator": "Near"}]}),
        "operator",
    ),
    "an-empty-selector": (obj.with_spec(deployment(OLD), selector={}), "selector"),
}


@pytest.mark.parametrize("fault", INVALID)
def test_an_invalid_update(ns, fault):
    ns.deploy(deployment(OLD))
    with untouched(ns):
        assert INVALID[fault][1] in ns.apply(INVALID[fault][0], ok=False).stderr


@pytest.mark.parametrize(
    "allows",
    [
        "object.spec.template.spec.containers[0].image != 'web:2'",
        "object.spec.selector.matchLabels.all(key, key == 'app')",
    ],
    ids=["the-image", "the-selector"],
)
def test_an_update_that_a_policy_denies(ns, allows):
    ns.deploy(deployment(OLD))
    guards.policy(ns, allows)
    with untouched(ns):
        assert "house rules" in ns.apply(deployment(NEW, image="web:2"), ok=False).stderr


def test_an_update_that_another_webhook_denies(ns):
    ns.deploy(deployment(OLD))
    guards.webhook(ns, lambda request: "web:2" not in json.dumps(request["object"]["spec"]))
    with untouched(ns):
        assert "house rules" in ns.apply(deployment(NEW, image="web:2"), ok=False).stderr


@pytest.mark.parametrize("image", ["web:1", "web:2"])
def test_an_update_that_another_webhook_denies_by_who_asks_is_undone(ns, image):
    trace = ns.deploy(deployment(V1), service(V1))
    before = ns.get("Deployment")
    guards.webhook(ns, lambda request: request["userInfo"]["username"] != "admin")
    assert "house rules" in ns.apply(deployment(V2, image=image), ok=False).stderr
    ns.finished("RolledBack")
    ns.rolled_out()
    assert obj.as_manifest(ns.get("Deployment")) == obj.as_manifest(before)
    assert obj.selector(ns.get("Service")) == V1
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize(
    ("rights", "missing"),
    [
        ([(f"{EDIT},create", "deployments"), (EDIT, "services")], "delete Deployment web"),
        ([(f"{EDIT},delete", "deployments"), (EDIT, "services")], "create deployments"),
        ([(f"{EDIT},create,delete", "deployments")], "patch Service web"),
    ],
)
def test_a_requester_who_could_not_do_it_by_hand(ns, rights, missing):
    ns.deploy(deployment(OLD), service(OLD))
    alice = ns.user("alice", *rights)
    with untouched(ns):
        assert f"alice may not {missing}" in ns.apply(deployment(NEW), flags=alice, ok=False).stderr


def test_the_right_to_delete_and_create_covers_the_workloads_children(ns):
    trace = ns.deploy(deployment(OLD))
    ns.apply(deployment(NEW), flags=ns.user("alice", (f"{EDIT},create,delete", "deployments")))
    ns.finished()
    trace.assert_pods_kept()


NOT_KUBEMOLT = "!request.userInfo.username.endsWith(':kubemolt')"
OWN_WRITES = {
    "the-old-spec": ("deployments", ("CREATE",), "object.spec.template.spec.containers[0].image != 'web:1'"),
    "the-old-selector": ("deployments", ("CREATE",), "!('app' in object.spec.selector.matchLabels)"),
    "an-update-of-the-old-spec": (
        "deployments",
        ("UPDATE",),
        "object.spec.template.spec.containers[0].image != 'web:1'",
    ),
    "a-finalizer": ("deployments", ("UPDATE",), "!has(object.metadata.finalizers)"),
    "the-deletion": ("deployments", ("DELETE",), "false"),
    "a-replica-set": ("replicasets", ("CREATE",), NOT_KUBEMOLT),
    "a-replica-sets-deletion": ("replicasets", ("DELETE",), "false"),
    "a-replica-sets-change": ("replicasets", ("UPDATE",), NOT_KUBEMOLT),
    "a-pod": ("pods", ("UPDATE",), "object.metadata.labels == oldObject.metadata.labels"),
    "the-service": ("services", ("UPDATE",), NOT_KUBEMOLT),
}


@pytest.mark.parametrize("write", OWN_WRITES)
def test_a_policy_that_would_refuse_one_of_the_migrations_own_writes(ns, write):
    resource, operations, allows = OWN_WRITES[write]
    for image in ("web:0", "web:1"):
        ns.deploy(deployment(OLD, image=image, replicas=1), service(OLD))
    eventually(lambda: len(ns.find("Pod")) == 1)
    guards.policy(ns, allows, resource=resource, operations=operations)
    with untouched(ns, ["Blocked"]):
        refusal = ns.apply(deployment(NEW, image="web:2"), ok=False).stderr
    assert "would be refused" in refusal and "house rules" in refusal


@pytest.mark.parametrize("operation", ["CREATE", "DELETE"])
def test_a_policy_that_would_refuse_relabelling_the_revision_once_it_has_drained(ns, operation):
    ns.deploy(deployment(OLD))
    guards.policy(ns, NOT_KUBEMOLT, resource="replicasets", operations=(operation,))
    with untouched(ns, ["Blocked"]):
        assert "house rules" in ns.apply(deployment(NEW, image="web:2"), ok=False).stderr


@pytest.mark.parametrize("counted", ["deployments", "replicasets"])
def test_a_full_quota(ns, counted):
    ns.deploy(deployment(OLD))
    ns.kubectl("create", "quota", "objects", f"--hard=count/{counted}.apps=1")
    ns.kubectl("wait", "quota/objects", "--for=jsonpath={.status.used}")
    with untouched(ns, ["Blocked"]):
        eventually(lambda: "exceeded quota" in ns.apply(deployment(NEW), flags=["--dry-run=server"], ok=None).stderr)
        assert "exceeded quota" in ns.apply(deployment(NEW), ok=False).stderr
    ns.patch("quota", "objects", {"spec": {"hard": {f"count/{counted}.apps": "2"}}})
    eventually(lambda: ns.apply(deployment(NEW), ok=None).returncode == 0)
    ns.finished()


def test_a_replica_set_that_would_lose_or_take_pods_blocks_the_plan(ns):
    ns.deploy(deployment(OLD))
    ns.apply(replica_set(NEW))
    eventually(lambda: ns.get("ReplicaSet", "by-hand")["status"].get("availableReplicas") == 3)
    with untouched(ns, ["Blocked"]):
        refusal = ns.apply(deployment(NEW), ok=False).stderr
    assert "ReplicaSet by-hand would adopt the pods" in refusal and "would adopt ReplicaSet by-hand" in refusal


def test_ordinary_updates_never_reach_the_webhook(ns):
    selector = {"matchLabels": OLD, "matchExpressions": [{"key": "gone", "operator": "NotIn", "values": ["x"]}]}
    ns.deploy(deployment(OLD, selector=selector), service(OLD))
    ns.apply(deployment(V1, selector=selector, image="web:2"), service(OLD, meta={"labels": V1}))
    # kubectl puts the version that it has just read, which a status in between would make stale.
    ns.rolled_out()
    ns.kubectl("replace", objects=[deployment(OLD, selector=selector, replicas=1)])
    ns.kubectl("scale", "deployment/web", "--replicas=2")
    ns.kubectl("rollout", "restart", "deployment/web")
    ns.kubectl("delete", "deployment/web", "service/web")
    assert not webhook_calls(ns)


def test_a_marker_that_a_user_supplies_is_neither_trusted_nor_stored(ns):
    forged = {"annotations": {names.MARKER: json.dumps({"selector": {"matchLabels": NEW}, "podLabels": NEW})}}
    assert "cannot be stored" in ns.kubectl("create", objects=[deployment(OLD, meta=forged)], ok=False).stderr
    ns.deploy(deployment(OLD))
    before = obj.as_manifest(ns.get("Deployment"))
    for flags in ((), ("--field-manager=kubemolt",)):
        ns.patch("deployment", "web", {"metadata": forged}, *flags)
    assert obj.as_manifest(ns.get("Deployment")) == before
    assert not ns.plans()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_with_kubemolt_down_requests_behave_as_they_do_without_it(ns, operator, how):
    ns.deploy(deployment(OLD), service(OLD))
    with operator.down(how):
        assert "field is immutable" in ns.apply(deployment(NEW), ok=False).stderr
        ns.apply(deployment(OLD, image="web:2"), service(NEW))
        assert obj.selector(ns.get("Service")) == NEW


def test_starting_and_watching_writes_nothing(ns, operator):
    other = {"finalizers": ["kopf.zalando.org/KopfFinalizerMarker"]}
    ns.deploy(deployment(OLD, meta=other), service(OLD, meta=other))
    with untouched(ns), operator.running_with():
        ns.apply(deployment(NEW), flags=["--dry-run=server"])
