"""Recreating a Job runs it again, so that takes an annotation or an approval."""

import json

import pytest

from harness import guards
from harness.manifests import MAY_RECREATE, job
from harness.releases import has_been_searched
from harness.waiting import eventually
from kubemolt.api import objects as obj


def completes(ns):
    eventually(lambda: obj.dig(ns.get("Job"), "status", "completionTime"))


def images(pods):
    return [pod["spec"]["containers"][0]["image"] for pod in pods]


SEND = {
    "apply": lambda ns, manifest: ns.apply(manifest),
    "server-side": lambda ns, manifest: ns.apply(manifest, flags=["--server-side"]),
    "helm 3 --force": lambda ns, manifest: ns.release(3, manifest, flags=["--force"]),
    "helm 4": lambda ns, manifest: ns.release(4, manifest, flags=["--wait", "--wait-for-jobs"]),
}


@pytest.mark.parametrize("way", SEND)
def test_a_finished_job_with_the_annotation_runs_again_once(ns, way):
    SEND[way](ns, job(run=0.1, meta=MAY_RECREATE))
    completes(ns)
    trace = ns.watch()
    wanted = job("job:2", run=0.1, meta=MAY_RECREATE, backoffLimit=1)
    SEND[way](ns, wanted)
    ns.finished()
    completes(ns)
    SEND[way](ns, wanted)
    assert images(trace.added_pods().values()) == images(ns.find("Pod")) == ["job:2"]
    assert ns.phases() == ["Succeeded"]
    ns.assert_tidy()


@pytest.mark.parametrize(
    ("first", "cause"), [(job(run=0.1), "is not annotated"), (job(meta=MAY_RECREATE), "has not finished")]
)
def test_any_other_job_waits_for_approval_and_never_runs_twice_at_once(ns, first, cause):
    ns.apply(first)
    completes(ns) if "annotated" in cause else eventually(lambda: any(map(obj.is_ready, ns.pods())))
    trace, wanted = ns.watch(), job("job:2", meta=first["metadata"], completions=2)
    refusal = ns.apply(wanted, ok=False).stderr
    assert cause in refusal and "spec.completions and spec.template of Job web" in refusal
    assert trace.added_pods() == {}
    ns.run_suggested(refusal.strip())
    ns.finished()
    eventually(lambda: images(ns.find("Pod")) == ["job:2"])
    assert all(len(set(images(pods))) <= 1 for pods in trace.states("Pod"))
    ns.apply(wanted)
    ns.assert_tidy()

    ns.patch("migrationplan", obj.name(ns.plans()[0]), {"spec": {"undo": True}})
    if "annotated" in cause:
        ns.reaches("RolledBack")
        completes(ns)
    else:
        eventually(lambda: "would run again" in ns.condition("Ready")["message"])
    assert images(trace.added_pods().values()) == ["job:2"]


def test_a_job_is_restored_without_running_if_another_webhook_denies_the_update(ns):
    ns.apply(job(run=0.1, meta=MAY_RECREATE))
    completes(ns)
    trace, finished = ns.watch(), ns.get("Job")["status"]["completionTime"]
    guards.webhook(ns, lambda request: request["userInfo"]["username"] != "admin", resource="jobs")
    assert "house rules" in ns.apply(job("job:2", meta=MAY_RECREATE), ok=False).stderr
    ns.finished("RolledBack")
    has_been_searched(ns)
    assert images([obj.template(ns.get("Job"))]) == ["job:1"]
    assert ns.get("Job")["status"]["completionTime"] == finished
    assert trace.added_pods() == {}
    ns.assert_tidy()


def test_a_pod_that_could_not_be_removed_blocks_it(ns):
    ns.apply(job(run=0.1, meta=MAY_RECREATE))
    completes(ns)
    guards.policy(ns, "false", resource="pods/eviction", operations=("CREATE",))
    assert "evicting Pod" in ns.apply(job("job:2", meta=MAY_RECREATE), ok=False).stderr


def test_what_kubernetes_allows_in_a_suspended_job_is_no_migration(ns):
    ns.apply(job(suspend=True))
    ns.patch("job", "web", {"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}})
    assert ns.plans() == []


def test_a_stuck_release_is_explained_without_copying_its_template(plain):
    plain.release(3, job(run=0.1))
    plain.release(3, job("private:2", run=0.1), ok=False)
    plain.opt_in()
    report = plain.reports("UpgradeStuck")
    assert "changes spec.template of Job web" in report and "kubemolt.dev/recreate" in report
    assert "private" not in json.dumps([plain.plans(), report])
    completes(plain)
    plain.release(3, job("private:2", run=0.1, meta=MAY_RECREATE))
    plain.finished()
