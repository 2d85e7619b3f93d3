"""Any selector change works, and a pod restarts only where the change needs it."""

import pytest

from harness import guards
from harness.manifests import NEW, OLD, V1, V2, deployment, service
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import selectors


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator} | ({"values": list(values)} if values else {})]}


# The old labels and selector, then the new. Without a selector, it is the labels.
CHANGES = {
    "added": (OLD, None, V1, None),
    "removed": (V1, None, OLD, None),
    "renamed": (OLD, None, NEW, None),
    "value": (V1, None, V2, None),
    "swapped": ({"a": "x", "b": "y"}, None, {"a": "y", "b": "x"}, None),
    "narrowed": (V1, {"matchLabels": OLD}, V1, None),
    "widened": (V1, None, V1, {"matchLabels": OLD}),
    "to-in": (V1, None, V2, {"matchLabels": OLD} | expression("version", "In", "v2", "v3")),
    "from-not-in": (V1, {"matchLabels": OLD} | expression("version", "NotIn", "v2"), V2, None),
    "from-absent": (OLD, {"matchLabels": OLD} | expression("version", "DoesNotExist"), V1, None),
    "to-exists": (OLD, None, NEW, expression("app.kubernetes.io/name", "Exists")),
}


@pytest.mark.parametrize("image", ["web:1", "web:2"], ids=["labels-only", "with-image"])
@pytest.mark.parametrize("change", CHANGES)
def test_selector_change(ns, change, image):
    old, old_selector, new, new_selector = CHANGES[change]
    trace = ns.deploy(service(old), deployment(old, selector=old_selector, replicas=2))
    wanted = deployment(new, selector=new_selector, image=image, replicas=2)
    ns.apply(service(new), wanted)
    ns.finished()
    ns.rolled_out()
    assert obj.selector(ns.get("Deployment")) == obj.selector(wanted)
    assert [obj.without(obj.labels(pod), "pod-template-hash") for pod in ns.pods()] == [new] * 2
    assert trace.fewest_endpoints() == 2
    if image == "web:1":
        trace.assert_pods_kept()
    else:
        trace.assert_one_rollout(2)
        trace.assert_old_pods_kept_their_labels()
    ns.assert_tidy()


def test_a_version_label_can_change_with_every_release(ns):
    trace = ns.deploy(service(V1), deployment(V1, replicas=2))
    for number in range(2, 6):
        labels = OLD | {"version": f"v{number}"}
        ns.apply(service(labels), deployment(labels, image=f"web:{number}", replicas=2))
        ns.finished(*["Succeeded"] * (number - 1))
    assert len(trace.added_pods()) == 8
    assert trace.fewest_endpoints() == 2
    for pod in trace.every("Pod"):
        assert pod["spec"]["containers"][0]["image"][-1] == obj.labels(pod)["version"][-1]
    ns.assert_tidy()


def test_a_release_may_follow_before_the_last_has_rolled_out(ns):
    trace = ns.deploy(service(V1), deployment(V1))
    ns.apply(service(V2), deployment(V2, image="web:2", start=1))
    eventually(lambda: [pod for pod in ns.pods() if obj.labels(pod)["version"] == "v2" and obj.is_ready(pod)])
    ns.apply(service(NEW), deployment(NEW, image="web:3"))
    ns.finished("Superseded", "Succeeded")
    assert [pod["spec"]["containers"][0]["image"] for pod in ns.pods()] == ["web:3"] * 3
    assert trace.fewest_endpoints() == 3
    assert all(obj.without(obj.pod_labels(each), "pod-template-hash") == NEW for each in ns.find("ReplicaSet"))
    ns.assert_tidy()


def test_a_label_outside_the_selector_rolls_the_pods_as_it_always_does(ns):
    trace = ns.deploy(deployment(OLD))
    ns.apply(deployment(NEW | {"sidecar": "inject"}, selector={"matchLabels": NEW}))
    ns.finished()
    trace.assert_one_rollout(3)


def reading(key):
    variable = {"name": "LABEL", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.labels['{key}']"}}}
    return {"containers": [{"name": "web", "image": "web:1", "env": [variable]}]}


def test_pods_that_read_a_changed_label_are_rolled(ns):
    trace = ns.deploy(service(V1), deployment(V1, pod=reading("version")))
    ns.apply(service(V2), deployment(V2, pod=reading("version")))
    ns.finished()
    ns.rolled_out()
    trace.assert_one_rollout(3)
    trace.assert_old_pods_kept_their_labels()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_pods_that_read_an_unchanged_label_are_kept(ns):
    trace = ns.deploy(deployment(V1, pod=reading("app")))
    ns.apply(deployment(V2, pod=reading("app")))
    ns.finished()
    trace.assert_pods_kept()


APART = {"labelSelector": {"matchLabels": {"tier": "edge"}}, "topologyKey": "kubernetes.io/hostname"}
NO_SURGE = {
    "anti-affinity": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}},
    "host-port": {
        "containers": [{"name": "web", "image": "web:1", "ports": [{"containerPort": 80, "hostPort": 8099}]}]
    },
}


@pytest.mark.parametrize("constraint", NO_SURGE)
def test_pods_that_fill_every_node_need_no_room_for_a_surge(ns, constraint):
    def workload(labels):
        return deployment(labels | {"tier": "edge"}, replicas=5, pod=NO_SURGE[constraint])

    trace = ns.deploy(service(OLD), workload(OLD))
    ns.apply(service(NEW), workload(NEW))
    ns.finished()
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 5


def test_a_pod_keeps_its_read_write_once_volume(ns):
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    volume = storage | {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    claim = storage | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": ns.name}
    ns.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name}, "spec": volume})
    # A claim that comes too early is bound only at the next resync.
    ns.kubectl("wait", "--for=jsonpath={.status.phase}=Available", "pv", ns.name)
    ns.apply({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})
    options = {"replicas": 1, "strategy": {"type": "Recreate"}}
    options["pod"] = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    trace = ns.deploy(service(OLD), deployment(OLD, **options))
    ns.apply(service(NEW), deployment(NEW, **options))
    ns.finished()
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 1


@pytest.mark.parametrize("labels", [(V1, V2), (OLD, NEW)], ids=["value", "renamed"])
def test_a_recreate_deployment_starts_no_pod_until_the_old_ones_are_gone(ns, labels):
    old, new = labels
    trace = ns.deploy(service(old), deployment(old, strategy={"type": "Recreate"}, stop=2))
    ns.apply(service(new), deployment(new, strategy={"type": "Recreate"}, image="web:2"))
    ns.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    assert [obj.is_ready(pod) and obj.uid(pod) not in trace.first_pods for pod in ns.find("Pod")] == [True] * 3
    ns.finished()
    for pods in trace.states("Pod"):
        assert len({obj.uid(pod) in trace.first_pods for pod in pods}) <= 1
    trace.assert_one_rollout(3)
    trace.assert_old_pods_kept_their_labels()
    ns.assert_tidy()


@pytest.mark.parametrize("twins", [False, True], ids=["different-pods", "identical-pods"])
@pytest.mark.parametrize("key", ["component", "app"], ids=["label-added", "value-changed"])
def test_two_deployments_that_share_a_selector_each_keep_their_own_pods(ns, key, twins):
    shared, images = {"app": "shop"}, {"web": "web:1", "api": "web:1" if twins else "api:1"}
    trace = ns.deploy(*(deployment(shared, name=name, image=image) for name, image in images.items()))
    ns.apply(*(deployment(shared | {key: name}, name=name, image=image) for name, image in images.items()))
    ns.finished("Succeeded", "Succeeded")
    ns.rolled_out()
    trace.assert_pods_kept()
    assert all(obj.name(pod).startswith(obj.labels(pod)[key]) for pod in ns.pods())
    for replica_set in trace.every("ReplicaSet"):
        assert all(obj.name(replica_set).startswith(owner["name"]) for owner in obj.owners(replica_set))
    ns.assert_tidy()


def test_a_migration_in_the_middle_of_a_rollout_keeps_both_revisions(ns):
    ns.deploy(service(OLD), deployment(OLD))
    ns.apply(deployment(OLD, image="web:broken"))
    eventually(lambda: [pod["status"]["phase"] for pod in ns.pods()] == ["Running"] * 4)
    trace = ns.watch()
    ns.apply(service(NEW), deployment(NEW, image="web:broken"))
    ns.finished()
    eventually(lambda: ns.get("Deployment")["status"].get("updatedReplicas") == 1)
    trace.assert_pods_kept()
    assert all(selectors.contains(NEW, obj.labels(pod)) for pod in ns.pods())
    ns.kubectl("rollout", "undo", "deployment/web")
    ns.rolled_out()
    assert ns.pod_uids() < trace.first_pods.keys()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_a_paused_deployment_stays_paused_with_its_pending_change(ns):
    trace = ns.deploy(service(OLD), deployment(OLD))
    ns.kubectl("rollout", "pause", "deployment/web")
    ns.apply(deployment(OLD, image="web:2"))
    ns.apply(service(NEW), deployment(NEW, image="web:2"))
    ns.finished()
    assert ns.get("Deployment")["spec"]["paused"]
    trace.assert_pods_kept()
    ns.kubectl("rollout", "resume", "deployment/web")
    ns.rolled_out()
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 3


def test_a_paused_deployment_rolls_only_once_it_is_resumed(ns):
    trace = ns.deploy(service(V1), deployment(V1))
    ns.kubectl("rollout", "pause", "deployment/web")
    ns.apply(service(V2), deployment(V2, image="web:2"))
    assert "rollout resume deployment/web" in eventually(lambda: ns.condition("Stalled"))["message"]
    trace.assert_pods_kept()
    ns.kubectl("rollout", "resume", "deployment/web")
    ns.finished()
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize("image", ["web:1", "web:2"])
def test_at_zero_replicas(ns, image):
    trace = ns.deploy(service(OLD), deployment(OLD, replicas=0))
    ns.apply(deployment(NEW, replicas=0, image=image), service(NEW))
    ns.finished()
    assert not trace.added_pods()
    ns.kubectl("scale", "deployment/web", "--replicas=2")
    ns.rolled_out()
    assert [pod["spec"]["containers"][0]["image"] for pod in ns.pods()] == [image] * 2
    assert obj.selector(ns.get("Service")) == NEW
    ns.assert_tidy()


def test_a_release_that_follows_a_refused_one_is_not_left_paused(ns):
    trace = ns.deploy(service(V1), deployment(V1))
    guards.webhook(ns, lambda request: request["userInfo"]["username"] != "alice")
    alice = ns.user("alice", ("get,patch,create,delete", "deployments,services"))
    ns.apply(deployment(V2, image="web:2"), flags=alice, ok=False)
    ns.apply(service(NEW), deployment(NEW, image="web:3"))
    eventually(lambda: ns.phases()[-1] == "Succeeded")
    assert not ns.get("Deployment")["spec"].get("paused")
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()
