"""`kubemolt scan` finds what the operator would, where it has not been let in, and its commands mend it."""

import json

from harness.manifests import NEW, OLD, deployment, service
from harness.orphans import leave_replica_set, succeed
from harness.releases import PASSWORD, get_stuck
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources


def scanned(ns, *flags, code=1):
    return json.loads(ns.molt("scan", "-ojson", *flags, code=code))


def test_each_finding_comes_with_a_command_that_mends_it(plain):
    wanted = get_stuck(plain)
    requests = {
        "containers": [{"name": "web", "image": "web:1", "resources": {"requests": {"cpu": "250m", "memory": "64Mi"}}}]
    }
    orphan = leave_replica_set(plain, name="api", pod=requests)
    succeed(plain, name="api")
    plain.apply(deployment({"app": "idle"}, name="idle", replicas=0), service({"app": "idle"}, name="idle"))
    plain.patch("deployment", "idle", {"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}})
    plain.rolled_out()
    before = plain.versions()
    report = scanned(plain)
    assert plain.versions() == before and PASSWORD not in str(report) and report["unseen"] == []
    found = {each["problem"]: each for each in report["items"]}
    assert [(each["problem"], each["name"]) for each in report["items"]] == [
        *(("LeftoverField", "idle"), ("StuckUpgrade", "web"), ("Orphan", orphan), ("NoEndpoints", "web"))
    ]
    assert (found["Orphan"]["cpu"], found["Orphan"]["memory"]) == ("500m", "128Mi")

    pods = {obj.uid(pod) for pod in plain.pods() if not obj.name(pod).startswith(orphan)}
    for command in {each["command"] for each in found.values()}:
        plain.run_suggested(command, options="--yes")
    eventually(lambda: plain.endpoints() == 3 and plain.pod_uids() == pods)
    plain.release(3, *wanted)
    assert plain.molt("scan").strip() == f"Nothing was found in namespace {plain.name}."


def test_it_says_what_it_could_not_see(plain):
    plain.apply(deployment(OLD, replicas=0), service(NEW))
    plain.molt("migrate", "deploy/web", "--selector", "app=other", "--yes")
    listed = "deployments,replicasets,statefulsets,daemonsets,jobs,services,pods"
    viewer = plain.user("viewer", ("list", listed + ",rollouts" * bool(plain.call("serves", resources.ROLLOUTS))))
    output = plain.molt("scan", "--all-namespaces", "--context=sandbox", *viewer, code=2)
    assert (
        "you may not list namespaces across the cluster" in output and "Nothing was found in what you may see" in output
    )

    output = plain.molt("scan", "--context=sandbox", *viewer, code=1)
    assert f"you may not list secrets in {plain.name}" in output
    assert "Its selector is app=other, and its last-applied manifest has app=web" in output
    assert (
        f"Next: kubemolt --context=sandbox --as=viewer migrate -n {plain.name} deployment/web --selector app=web"
        in output
    )
    assert f"Next: kubectl --context=sandbox --as=viewer -n {plain.name} edit service web" in output
