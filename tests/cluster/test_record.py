"""Each migration is a MigrationPlan that a person can read."""

import base64
import json
import lzma

from harness.manifests import NEW, OLD, deployment, migration_plan, service
from kubemolt.api import objects as obj
from kubemolt.api.resources import PLANS
from kubemolt.cluster.view import View
from kubemolt.engine import unfinished


def test_the_plan_and_its_snapshot_are_stored_before_the_first_change(ns):
    trace = ns.deploy(deployment(OLD), service(OLD))
    before = ns.get("Deployment")
    unchanged = set(ns.versions().values())
    ns.apply(deployment(NEW), service(NEW))
    ns.finished()
    first = next(each for each in trace.every("MigrationPlan") if obj.dig(each, "status", "snapshot"))
    # One etcd numbers all writes, so versions give their order.
    changes = {
        obj.version(each) for kind in ("Deployment", "ReplicaSet", "Pod") for each in trace.every(kind)
    } - unchanged
    assert int(obj.version(first)) < min(map(int, changes))
    snapshot = json.loads(lzma.decompress(base64.b64decode(first["status"]["snapshot"])))
    assert obj.as_manifest(snapshot["original"]) == obj.as_manifest(before)
    assert [obj.pod_labels(each)["app"] for each in snapshot["children"]] == ["web"]


def test_the_plan_shows_its_steps_events_and_columns(ns):
    ns.deploy(deployment(OLD))
    ns.apply(deployment(NEW, image="web:2"))
    ns.kubectl("wait", "--for=condition=Ready", "migrationplans", "--all", "--timeout=60s")
    [plan] = ns.finished()
    times = [step["finishedAt"] for step in plan["status"]["steps"]]
    assert len(times) > 4 and times == sorted(times)
    header, row = ns.kubectl("get", "migrationplans", "-o=wide").stdout.splitlines()
    assert header.split() == ["NAME", "KIND", "TARGET", "PHASE", "RESTARTS", "CPU", "MEMORY", "AGE", "STATUS", "CHANGE"]
    assert row.split()[1:5] == ["Deployment", "web", "Succeeded", "3"]
    assert row.endswith("app=web -> app.kubernetes.io/name=web")
    ns.assert_tidy()
    assert {each["reason"] for each in ns.find("Event") if each["involvedObject"]["uid"] == obj.uid(plan)} == {
        "Running",
        "Succeeded",
    }


def test_finished_plans_are_left_unread_where_the_server_can_select_by_phase(ns):
    def phases(view):
        return sorted(each["status"]["phase"] for each in ns.observer.call(view.read()))

    ns.deploy(deployment(OLD))
    ns.apply(deployment(NEW))
    ns.finished()
    ns.apply(migration_plan(OLD))
    ns.reaches("AwaitingApproval")
    cluster, both = ns.observer.cluster, ["AwaitingApproval", "Succeeded"]
    can_select = int(ns.call("request", "GET", "/version")["minor"]) > 30
    assert phases(unfinished.plans(cluster, ns.name)) == (["AwaitingApproval"] if can_select else both)
    assert phases(View(cluster, PLANS, ns.name, at_least="status.unknown=field")) == both
