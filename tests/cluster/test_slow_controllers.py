"""A controller's pass can be held up, as its rate limit does, and go on with what it read before the swap."""

from contextlib import suppress
from threading import Event

import pytest

from harness import guards, storage
from harness.manifests import NEW, OLD, claim_template, daemon_set, deployment, plan_for, service, stateful_set
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj

PATIENCE = 8


def is_by(controller, request):
    return request["userInfo"]["username"] == f"system:serviceaccount:kube-system:{controller}-controller"


def hold_first_write(ns, controller, resource, operation, *, until):
    """Until the worst moment. Where kubemolt waits for the write, that never comes, and it goes on after a while."""
    is_held = Event()

    def wait(request):
        if is_by(controller, request) and not is_held.is_set():
            is_held.set()
            with suppress(AssertionError):
                eventually(until, 3)

    guards.delay(ns, wait, resource, operation=operation)
    return is_held


@pytest.mark.parametrize("labels", [NEW, {"app": "other"}], ids=["renamed", "revalued"])
def test_a_pass_from_before_the_status_was_restored_does_not_move_pods_below_a_partition(ns, labels):
    canary = stateful_set(OLD, image="web:2", updateStrategy={"rollingUpdate": {"partition": 2}})
    ns.deploy(stateful_set(OLD))
    ns.apply(canary)
    eventually(lambda: ns.images() == ["web:1", "web:1", "web:2"])
    history = {obj.name(each) for each in ns.find("ControllerRevision")}
    is_adopting = Event()

    def are_given():
        return history <= {obj.name(each) for each in ns.find("ControllerRevision") if obj.controller_uid(each)}

    def wait(request):
        if request["object"]["kind"] == "StatefulSet":
            return is_by("statefulset", request) or is_adopting.wait(PATIENCE)
        if is_by("statefulset", request) and not is_adopting.is_set():
            is_adopting.set()
            eventually(are_given, PATIENCE)
        return None

    guards.delay(ns, wait, "controllerrevisions", "statefulsets/status")
    ns.apply(plan_for(canary, selector={"matchLabels": labels}, approved=True))
    ns.finished()
    assert is_adopting.is_set()
    before = ns.pod_uids()
    ns.kubectl("delete", "pod", "web-0", "--wait=false")
    eventually(lambda: ns.pod_uids() - before)
    assert ns.images() == ["web:1", "web:1", "web:2"]
    ns.assert_tidy()


def test_the_late_status_of_a_deleted_replica_set_does_not_end_the_handover_to_its_namesake(ns):
    trace = ns.deploy(service(OLD), deployment(OLD, replicas=34))
    [old] = ns.find("ReplicaSet")
    is_reporting, is_adopting = Event(), Event()

    def successor():
        return next((obj.uid(each) for each in ns.find("ReplicaSet") if obj.uid(each) != obj.uid(old)), None)

    def wait(request):
        written, is_controllers = request["object"], is_by("replicaset", request)
        if written["kind"] == "ReplicaSet":
            if is_controllers and not written["status"]["replicas"] and not is_reporting.is_set():
                is_reporting.set()
                # In place of an earlier pass, which reported the same.
                ns.call(
                    "patch", old, {"status": dict.fromkeys(old["status"]) | written["status"]}, subresource="status"
                )
                eventually(successor, PATIENCE)
        elif is_controllers and not is_adopting.is_set():
            is_adopting.set()
            with suppress(AssertionError):
                eventually(lambda: not any(names.FENCE in obj.labels(pod) for pod in ns.pods()), 2)
        elif is_reporting.is_set():
            is_adopting.wait(PATIENCE)

    guards.delay(ns, wait, "replicasets/status", "pods")
    ns.apply(plan_for(deployment(OLD), selector={"matchLabels": NEW}, approved=True))
    ns.finished()
    assert any(
        obj.dig(each, "status", "observedGeneration", default=0) > obj.generation(each)
        for each in trace.every("ReplicaSet")
    )
    ns.rolled_out()
    trace.assert_pods_kept()
    ns.assert_tidy()


def test_a_pass_from_before_the_swap_gives_no_claim_to_the_deleted_stateful_set(ns):
    database = stateful_set(OLD, replicas=1, volumeClaimTemplates=[claim_template(storage.provide(ns, 1))])
    trace = ns.deploy(database)
    before, old = storage.claims(ns), obj.uid(ns.get("StatefulSet"))

    def is_released():
        is_replaced = {obj.uid(each) for each in ns.find("StatefulSet")} - {old}
        return is_replaced and names.RESERVED not in obj.labels(ns.find(storage.CLAIM)[0])

    is_claiming = hold_first_write(ns, "statefulset", "persistentvolumeclaims", "UPDATE", until=is_released)
    ns.patch("statefulset", "web", {"spec": storage.DELETE_CLAIMS})
    assert is_claiming.wait(PATIENCE)
    ns.apply(plan_for(database, selector={"matchLabels": NEW}, approved=True))
    ns.finished()
    eventually(lambda: storage.claims(ns) != before or obj.owners(ns.find(storage.CLAIM)[0]))
    assert storage.claims(ns) == before
    storage.are_owned_by(ns, ns.get("StatefulSet"))
    trace.assert_pods_kept()
    ns.assert_tidy()


def test_a_pass_from_before_the_swap_starts_no_second_pod_on_a_node(ns):
    trace = ns.deploy(daemon_set(OLD))
    staged = daemon_set(OLD, image="web:2", updateStrategy={"type": "OnDelete"})

    def are_relabelled():
        return all("app" not in obj.labels(pod) for pod in ns.pods())

    is_recording = hold_first_write(ns, "daemon-set", "controllerrevisions", "CREATE", until=are_relabelled)
    ns.apply(staged)
    assert is_recording.wait(PATIENCE)
    ns.apply(plan_for(staged, selector={"matchLabels": NEW}, approved=True))
    ns.finished()
    eventually(lambda: obj.is_observed(ns.get("DaemonSet")))
    trace.assert_pods_kept()
    ns.assert_tidy()
