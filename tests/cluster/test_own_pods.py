"""What StatefulSets and DaemonSets have in common: they keep their pods and their history."""

import pytest

from harness import guards, releases
from harness.manifests import NEW, OLD, V1, V2, daemon_set, plan_for, service, stateful_set
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj

BOTH = pytest.mark.parametrize("workload", [stateful_set, daemon_set])
# The controllers compare a revision's bytes, and Go escapes these.
AWKWARD = {"containers": [{"name": "web", "image": "web:1", "args": ["a && b < c", "é\u2028"]}]}
SEND = {
    "apply": lambda ns, *objects: ns.apply(*objects),
    "server-side": lambda ns, *objects: ns.apply(*objects, flags=["--server-side"]),
    "helm 3 --force": lambda ns, *objects: ns.release(3, *objects, flags=["--force", "--wait"]),
    "helm 4": lambda ns, *objects: ns.release(4, *objects, flags=["--wait"]),
}


def live(ns):
    [workload] = ns.workloads()
    return workload


def assert_migrated(ns, labels):
    ns.rolled_out()
    assert obj.selector(live(ns)) == {"matchLabels": labels}
    assert obj.selector(ns.get("Service")) == labels
    assert all(obj.labels(pod).items() >= labels.items() for pod in ns.pods())
    assert {obj.controller_uid(pod) for pod in ns.pods()} == {obj.uid(live(ns))}
    ns.assert_tidy()


@BOTH
@pytest.mark.parametrize(("way", "old", "new"), [*zip(SEND, (OLD, V1, V1, OLD), (NEW, V2, V2, NEW), strict=True)])
def test_a_change_of_labels_keeps_every_pod(ns, workload, way, old, new):
    SEND[way](ns, service(old), workload(old, pod=AWKWARD))
    ns.rolled_out()
    trace = ns.watch()
    assert "no pod restarts" in SEND[way](ns, service(new), workload(new, pod=AWKWARD)).stderr
    ns.finished()
    assert_migrated(ns, new)
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3
    assert len(ns.find("ControllerRevision")) == 1


@BOTH
@pytest.mark.parametrize("mode", names.MODES)
def test_a_new_image_rolls_once_by_its_own_strategy_and_can_be_rolled_back(new_namespace, workload, mode):
    ns = new_namespace(mode)
    trace = ns.deploy(service(V1), workload(V1))
    ns.apply(service(V2), workload(V2, image="web:2"), ok=mode == names.AUTO)
    if mode == names.PLAN:
        trace.assert_pods_kept()
        ns.approve()
    [plan] = ns.finished()
    assert_migrated(ns, V2)
    assert plan["status"]["restarts"] == len(trace.added_pods()) == 3
    assert "answer to version=v2" in str(plan["status"]["notes"])
    assert ns.images() == ["web:2"] * 3
    assert trace.fewest_endpoints() == 2
    if workload is daemon_set:
        trace.assert_one_pod_on_each_node()
    ns.kubectl("rollout", "undo", f"{live(ns)['kind']}/web")
    eventually(lambda: ns.images() == ["web:1"] * 3)
    assert_migrated(ns, V2)


@BOTH
def test_on_delete_is_honoured_and_a_pod_that_was_out_of_date_stays_so(ns, workload):
    def manual(labels, image):
        return workload(labels, image=image, updateStrategy={"type": "OnDelete"})

    def updated():
        status = live(ns)["status"]
        return obj.is_observed(live(ns)) and status.get("updatedReplicas", status.get("updatedNumberScheduled"))

    ns.deploy(service(OLD), manual(OLD, "web:1"))
    ns.apply(manual(OLD, "web:2"))
    eventually(lambda: len(ns.find("ControllerRevision")) == 2)
    ns.kubectl("delete", "pod", obj.name(ns.pods()[0]), "--wait=false")
    eventually(lambda: updated() == 1 and ns.endpoints() == 3)
    trace = ns.watch()
    ns.apply(service(NEW), manual(NEW, "web:2"))
    ns.finished()
    assert eventually(updated) == 1
    trace.assert_pods_kept()
    ns.patch(live(ns)["kind"], "web", {"spec": {"updateStrategy": {"type": "RollingUpdate"}}})
    assert_migrated(ns, NEW)
    assert len(trace.added_pods()) == 2


@BOTH
def test_pods_that_copy_a_changed_label_restart_one_at_a_time(ns, workload):
    variable = {"name": "VERSION", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['version']"}}}
    pod = {"containers": [{"name": "web", "image": "web:1", "env": [variable]}]}
    trace = ns.deploy(service(V1), workload(V1, pod=pod))
    ns.apply(service(V2), workload(V2, pod=pod))
    ns.finished()
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 2
    assert_migrated(ns, V2)


@BOTH
def test_a_hand_written_plan_and_its_undoing(ns, workload):
    trace = ns.deploy(service(OLD), workload(OLD))
    ns.apply(plan_for(workload(OLD), selector={"matchLabels": NEW}, approved=True))
    ns.finished()
    assert_migrated(ns, NEW)
    ns.patch("migrationplan", "by-hand", {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    assert_migrated(ns, OLD)
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3


@BOTH
def test_an_update_that_another_webhook_denies_by_who_asks_is_undone(ns, workload):
    trace = ns.deploy(service(V1), workload(V1))
    before = live(ns)
    guards.webhook(
        ns, lambda request: request["userInfo"]["username"] != "admin", resource=f"{before['kind']}s".lower()
    )
    assert "house rules" in ns.apply(workload(V2, image="web:2"), ok=False).stderr
    ns.finished("RolledBack")
    assert_migrated(ns, V1)
    assert obj.as_manifest(live(ns)) == obj.as_manifest(before)
    trace.assert_pods_kept()


@BOTH
def test_a_stuck_release_gets_its_endpoints_back(plain, workload):
    wanted = releases.get_stuck(plain, workload=workload)
    trace = plain.watch()
    plain.opt_in()
    plain.finished()
    eventually(lambda: plain.endpoints() == 3)
    plain.release(3, *wanted)
    assert_migrated(plain, NEW)
    trace.assert_pods_kept()


def test_daemon_sets_that_shared_a_selector_each_keep_their_own_pods(ns):
    ns.deploy(daemon_set(OLD))
    trace = ns.deploy(daemon_set(OLD, name="logs", image="logs:1"))
    ns.apply(daemon_set(OLD | {"part": "web"}), daemon_set(OLD | {"part": "logs"}, name="logs", image="logs:1"))
    ns.finished("Succeeded", "Succeeded")
    ns.rolled_out()
    trace.assert_pods_kept()
    assert all(obj.labels(pod)["part"] == obj.owners(pod)[0]["name"] == obj.name(pod)[:-6] for pod in ns.pods())


def test_a_pod_that_a_daemon_set_would_adopt_blocks_the_plan(ns):
    ns.deploy(daemon_set(OLD))
    ns.kubectl("run", "by-hand", "--image=tools", "--labels=app.kubernetes.io/name=web")
    assert "would adopt Pod by-hand" in ns.apply(daemon_set(NEW), ok=False).stderr
