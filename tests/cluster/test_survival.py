"""Afterwards the object is what the deployer would have made."""

import pytest

from harness.manifests import NEW, OLD, V1, V2, budget, deployment, network_policy, service
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.api.snapshot import Snapshot

APPLY = {"client-side": (), "server-side": ("--server-side",)}
PINNED = {"nodeSelector": {"kubernetes.io/hostname": "node-0"}}


def as_made(live):
    """What a deployer decides about an object, with the fields that each deployer owns."""
    entries = [each for each in live["metadata"]["managedFields"] if each.get("subresource") != "status"]
    owners = {(each["manager"], each["operation"]): each["fieldsV1"] for each in entries}
    applied = obj.annotations(live).get("kubectl.kubernetes.io/last-applied-configuration", "")
    spec = obj.without(live["spec"], "clusterIP", "clusterIPs")
    return spec, obj.labels(live), applied.replace(obj.namespace(live), ""), owners


@pytest.mark.parametrize("image", ["web:1", "web:2"])
@pytest.mark.parametrize("order", [1, -1], ids=["service-first", "service-second"])
@pytest.mark.parametrize("way", APPLY)
def test_the_result_equals_a_fresh_install(new_namespace, way, order, image):
    migrated, fresh = new_namespace(), new_namespace(None)
    wanted = [service(NEW), deployment(NEW, image=image, replicas=1)][::order]
    migrated.deploy(service(OLD), deployment(OLD, replicas=1), flags=APPLY[way])
    migrated.apply(*wanted, flags=APPLY[way])
    migrated.finished()
    migrated.assert_tidy()
    fresh.deploy(*wanted, flags=APPLY[way])
    for kind in ("Deployment", "Service"):
        assert as_made(migrated.get(kind)) == as_made(fresh.get(kind))


@pytest.mark.parametrize("together", [False, True], ids=["later", "in-the-same-apply"])
@pytest.mark.parametrize("way", APPLY)
def test_an_apply_can_still_remove_a_node_selector(ns, way, together):
    ns.deploy(deployment(OLD, pod=PINNED), flags=APPLY[way])
    if not together:
        ns.apply(deployment(NEW, pod=PINNED), flags=APPLY[way])
    ns.apply(deployment(NEW), flags=APPLY[way])
    assert "nodeSelector" not in ns.get("Deployment")["spec"]["template"]["spec"]


@pytest.mark.parametrize("way", APPLY)
def test_a_replica_count_that_is_left_to_an_autoscaler_survives(ns, way):
    ns.deploy(deployment(OLD, replicas=None), flags=APPLY[way])
    ns.kubectl("scale", "deployment/web", "--replicas=4")
    ns.rolled_out()
    trace = ns.watch()
    ns.apply(deployment(NEW, replicas=None), flags=APPLY[way])
    ns.finished()
    assert obj.replicas(ns.get("Deployment")) == 4
    trace.assert_pods_kept()


def test_owners_and_finalizers_survive_and_no_finalizer_is_triggered(ns):
    ns.kubectl("create", "configmap", "parent")
    kept = {
        "ownerReferences": [obj.controller_reference(ns.get("ConfigMap", "parent"))],
        "finalizers": ["example.com/tidy"],
    }
    trace = ns.deploy(deployment(OLD))
    ns.patch("deployment", "web", {"metadata": kept})
    ns.apply(deployment(NEW))
    ns.finished()
    assert {key: ns.get("Deployment")["metadata"][key] for key in kept} == kept
    assert not [
        each
        for each in trace.every("Deployment")
        if obj.is_deleting(each) and "example.com/tidy" in obj.finalizers(each)
    ]


def test_owned_objects_stay_and_listed_kinds_get_their_owner_back(ns):
    ns.deploy(deployment(OLD))
    metadata = {"name": "child", "ownerReferences": [obj.controller_reference(ns.get("Deployment"))]}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scaler = {"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    bodies = {
        "Secret": {"stringData": {"password": "hunter2"}},
        "Service": service({"app": "other"}),
        "PersistentVolumeClaim": {"spec": claim},
        "HorizontalPodAutoscaler": {"spec": scaler},
        "PodDisruptionBudget": budget({"app": "other"}),
        "NetworkPolicy": network_policy({"app": "other"}),
        "Ingress": {"spec": {"defaultBackend": {"service": {"name": "child", "port": {"number": 80}}}}},
    }
    unlisted = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata}
    ns.apply(
        unlisted, *(bodies.get(each.kind, {}) | each.type_meta | {"metadata": metadata} for each in resources.OWNABLE)
    )
    ns.apply(deployment(NEW))
    snapshot = Snapshot.decode(ns.finished()[0]["status"]["snapshot"])
    for each in resources.OWNABLE:
        assert obj.owners(ns.get(each.kind, "child")) == [obj.controller_reference(ns.get("Deployment"))]
    assert ns.kubectl("get", "role/child", "-o=jsonpath={.metadata.name}{.metadata.ownerReferences}").stdout == "child"
    assert "hunter2" not in snapshot.model_dump_json() + str(ns.operator_log()) + str(ns.find("Event"))


def revisions(ns):
    numbered = {obj.annotations(each)["deployment.kubernetes.io/revision"]: each for each in ns.find("ReplicaSet")}
    return {
        number: (obj.name(each), obj.template(each)["spec"]["containers"][0]["image"])
        for number, each in numbered.items()
    }


@pytest.mark.parametrize("image", ["web:3", "web:4"], ids=["labels-only", "with-image"])
def test_history_survives_and_can_be_rolled_back_to(ns, image):
    for number in (1, 2, 3):
        trace = ns.deploy(service(V1), deployment(V1, image=f"web:{number}", replicas=1))
    before = revisions(ns)
    ns.apply(service(V2), deployment(V2, image=image, replicas=1))
    ns.finished()
    assert before.items() <= revisions(ns).items()
    assert len(revisions(ns)) == int(image[-1])
    for number in (3, 1):
        ns.kubectl("rollout", "undo", "deployment/web", f"--to-revision={number}")
        ns.rolled_out()
        assert [pod["spec"]["containers"][0]["image"] for pod in ns.pods()] == [f"web:{number}"]
    assert trace.fewest_endpoints() == 1


def test_rollout_undo_works_while_the_new_pods_are_failing(ns):
    trace = ns.deploy(service(V1), deployment(V1))
    ns.apply(service(V2), deployment(V2, image="web:broken", progressDeadlineSeconds=1))
    assert "rollout undo" in eventually(lambda: ns.condition("Stalled"))["message"]
    ns.kubectl("rollout", "undo", "deployment/web")
    ns.finished()
    assert [pod["spec"]["containers"][0]["image"] for pod in ns.pods()] == ["web:1"] * 3
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_revisions_that_differed_only_in_a_relabelled_key_do_not_roll_the_pods(ns):
    for labels in (V1, V2):
        trace = ns.deploy(deployment(labels, selector={"matchLabels": OLD}))
    ns.apply(deployment(V2))
    ns.finished()
    ns.rolled_out()
    trace.assert_pods_kept()


def test_a_pod_that_has_failed_is_kept_and_owned(ns):
    ns.deploy(deployment(OLD))
    failed = obj.name(ns.pods()[0])
    ns.patch("pod", failed, {"status": {"phase": "Failed"}}, "--subresource=status")
    eventually(lambda: sum(map(obj.is_ready, ns.pods())) == 3)
    ns.apply(deployment(NEW))
    ns.finished()
    assert obj.controller_uid(ns.get("Pod", failed)) == obj.uid(ns.find("ReplicaSet")[0])
