"""The update passes first time, whichever tool sends it."""

import pytest

from harness.manifests import NEW, OLD, V1, V2, deployment, service
from harness.waiting import eventually
from kubemolt.api import objects as obj

KUBECTL = {"client-side": ("apply",), "server-side": ("apply", "--server-side"), "replace": ("replace",)}
HELM = [
    (3, ()),
    (3, ("--wait",)),
    (3, ("--force",)),
    (3, ("--force", "--wait")),
    (4, ()),
    (4, ("--wait",)),
    (4, ("--force-conflicts", "--wait")),
    (4, ("--server-side=false",)),
    (4, ("--server-side=false", "--force-replace", "--wait")),
]
CHANGES = {"labels-only": (OLD, NEW, "web:1"), "with-image": (V1, V2, "web:2")}


def assert_migrated(ns, trace, labels, image):
    ns.finished()
    ns.rolled_out()
    assert obj.selector(ns.get("Deployment")) == {"matchLabels": labels}
    assert obj.pod_labels(ns.get("Deployment")) == obj.selector(ns.get("Service")) == labels
    assert [obj.without(obj.labels(pod), "pod-template-hash") for pod in ns.pods()] == [labels] * 3
    assert trace.fewest_endpoints() == 3
    if image == "web:1":
        trace.assert_pods_kept()
    else:
        trace.assert_one_rollout(3)
        trace.assert_old_pods_kept_their_labels()
    ns.assert_tidy()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("way", KUBECTL)
def test_kubectl(ns, way, change):
    old, new, image = CHANGES[change]
    trace = ns.deploy(service(old), deployment(old), flags=KUBECTL[way][1:])
    result = ns.kubectl(*KUBECTL[way], objects=[service(new), deployment(new, image=image)])
    ns.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    assert f"MigrationPlan {obj.name(ns.plans()[0])}" in result.stderr
    assert_migrated(ns, trace, new, image)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("major", "flags"), HELM, ids=lambda value: "".join(value) if isinstance(value, tuple) else value
)
def test_helm(ns, major, flags, change):
    old, new, image = CHANGES[change]
    ns.release(major, service(old), deployment(old), flags=[flag for flag in flags if "server-side" in flag])
    ns.rolled_out()
    trace = ns.watch()
    ns.release(major, service(new), deployment(new, image=image), flags=flags)
    assert_migrated(ns, trace, new, image)


def upgrade_and_wait(ns, tool, objects, *, seconds, ok):
    if tool == "kubectl":
        ns.apply(*objects)
        ns.kubectl("rollout", "status", "deployment/web", f"--timeout={seconds}s", ok=ok)
    else:
        ns.release(tool, *objects, flags=("--wait", f"--timeout={seconds}s"), ok=ok)


@pytest.mark.parametrize("tool", ["kubectl", 3, 4])
def test_waiting_ends_only_when_the_new_pods_are_ready(ns, tool):
    upgrade_and_wait(ns, tool, [service(V1), deployment(V1, replicas=1)], seconds=60, ok=True)
    upgrade_and_wait(ns, tool, [service(V2), deployment(V2, replicas=1, image="web:2", start=2.5)], seconds=60, ok=True)
    assert [obj.is_ready(pod) for pod in ns.pods() if obj.labels(pod)["version"] == "v2"] == [True]


@pytest.mark.parametrize("tool", ["kubectl", 3, 4])
def test_waiting_fails_when_the_new_pods_do_and_going_back_restarts_nothing(ns, tool):
    upgrade_and_wait(ns, tool, [service(V1), deployment(V1)], seconds=60, ok=True)
    trace = ns.watch()
    upgrade_and_wait(ns, tool, [service(V2), deployment(V2, image="web:broken")], seconds=3, ok=False)
    assert obj.selector(ns.get("Deployment")) == {"matchLabels": V2}
    if tool == "kubectl":
        ns.apply(service(V1), deployment(V1))
    else:
        ns.helm(tool, "rollback", "shop", "1", "--wait")
    ns.finished("Superseded", "Succeeded")
    assert ns.pod_uids() == trace.first_pods.keys()
    assert obj.selector(ns.get("Service")) == V1
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("major", [3, 4])
def test_helm_rollback(ns, major, change):
    old, new, image = CHANGES[change]
    ns.release(major, service(old), deployment(old))
    ns.rolled_out()
    trace = ns.watch()
    ns.release(major, service(new), deployment(new, image=image))
    ns.finished()
    ns.rolled_out()
    going_back = ns.watch()
    ns.helm(major, "rollback", "shop", "1")
    ns.finished("Succeeded", "Succeeded")
    ns.rolled_out()
    assert len(going_back.added_pods()) == (0 if image == "web:1" else 3)
    assert len(ns.find("ReplicaSet")) == int(image[-1])
    assert obj.selector(ns.get("Service")) == old
    assert {(pod["spec"]["containers"][0]["image"], obj.labels(pod)["app"]) for pod in ns.pods()} == {("web:1", "web")}
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_a_controller_that_puts_the_old_uid_passes_on_its_retry(ns):
    trace = ns.deploy(deployment(V1), flags=["--server-side"])

    def read_and_replace(ok):
        wanted = deployment(V2, image="web:2")["spec"]
        edited = obj.with_spec(ns.get("Deployment"), selector=wanted["selector"], template=wanted["template"])
        return ns.kubectl("replace", objects=[edited], ok=ok)

    assert "Conflict" in read_and_replace(ok=False).stderr
    eventually(lambda: read_and_replace(ok=None).returncode == 0)
    ns.finished()
    trace.assert_one_rollout(3)
    ns.assert_tidy()


def test_work_that_outlasts_a_request_passes_through_the_clients_own_retry(ns, operator):
    with operator.running_with("--answer-within=500ms"):
        trace = ns.deploy(service(OLD), deployment(OLD, replicas=70))
        ns.apply(service(NEW), deployment(NEW, replicas=70))
        ns.finished()
        assert [entry for entry in ns.operator_log() if entry.get("allowed") is False]
    assert obj.selector(ns.get("Deployment")) == {"matchLabels": NEW}
    assert trace.fewest_endpoints() == 70
    trace.assert_pods_kept()
    ns.assert_tidy()
