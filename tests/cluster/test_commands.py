"""The commands for plans, namespaces and the install, beside a running operator."""

import json
import os

import yaml

from harness.manifests import NEW, OLD, V1, V2, deployment, service
from harness.namespace import KUBEMOLT
from kubemolt.api import names
from kubemolt.api import objects as obj


def test_migrate_previews_asks_and_lets_the_operator_run_it(new_namespace):
    ns = new_namespace("plan")
    trace = ns.deploy(service(V1), deployment(V1))
    asking = ("migrate", "deployment.apps/web", "-l", "app.kubernetes.io/name=web")
    declined = ns.molt(*asking, stdin="n\n", code=1)
    assert "Change: app=web,version=v1 -> app.kubernetes.io/name=web" in declined and "Restarts: 0 pods" in declined
    assert "Migrate 1 object? [y/N]" in declined and not ns.plans()

    output = ns.molt(*asking, stdin="y\n")
    [stored] = ns.finished()
    assert names.ATTENDED not in obj.labels(stored) and any(
        each["event"] == "step finished" for each in ns.operator_log()
    )
    assert [line.split()[3] for line in output.splitlines() if line.startswith("  done")] == [
        each["name"] for each in stored["status"]["steps"]
    ]
    assert "RolledBack:" in ns.molt("undo", obj.name(stored), "--watch")
    assert obj.selector(ns.get("Service")) == V1 and trace.fewest_endpoints() == 3
    trace.assert_pods_kept()


def test_a_refused_update_is_listed_approved_and_watched(new_namespace):
    ns = new_namespace("plan")
    ns.deploy(service(V1), deployment(V1))
    ns.apply(service(V2), deployment(V2, image="web:2"), ok=False)
    header, row = (line.split() for line in ns.molt("status").splitlines())
    assert header[:3] == ["NAME", "TARGET", "PHASE"] and row[1:3] == ["Deployment/web", "AwaitingApproval"]
    assert "can be undone" in ns.molt("undo", row[0], code=2)
    assert "next" in ns.molt("approve", row[0])
    assert "Succeeded: Deployment web has its new selector" in ns.molt("status", row[0], "--watch")
    [listed] = yaml.safe_load(ns.molt("status", "-o", "yaml"))["items"]
    assert listed["status"]["phase"] == "Succeeded" and "snapshot" not in listed["status"]
    assert ns.images() == ["web:2"] * 3


def test_enable_doctor_and_disable(plain):
    plain.deploy(deployment(OLD))
    assert "is in auto mode" in plain.molt("enable")
    output = plain.molt("doctor")
    assert {line.split()[0] for line in output.splitlines()} == {"ok"}, output
    assert "a dry run that changes the selector of Deployment web passes" in output and not plain.plans()
    plain.apply(deployment(NEW))
    plain.finished()
    plain.molt("disable")
    assert "has not opted in" in plain.molt("doctor", code=1)


def test_kubeconfig_files_are_merged_and_a_plugin_gives_the_token(plain, tmp_path):
    """Its first token has expired by the time that it is used."""
    used, sandbox = tmp_path / "used", plain.sandbox
    answer = json.dumps(
        {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}
    )
    script = f"if [ -e {used} ]; then t={sandbox.token}; else t=old; fi; touch {used}; printf '{answer}' $t"
    users = [
        {
            "name": name,
            "user": {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", text]}},
        }
        for name, text in (("plugin", script), ("broken", "echo please log in >&2; exit 1"))
    ]
    contexts = [
        {"name": each["name"], "context": {"cluster": "sandbox", "user": each["name"], "namespace": plain.name}}
        for each in users
    ]
    (tmp_path / "first").write_text(json.dumps({"current-context": "plugin", "users": users, "contexts": contexts}))
    (tmp_path / "empty").touch()
    files = "KUBECONFIG=" + os.pathsep.join(map(str, (tmp_path / "empty", tmp_path / "first", sandbox.kubeconfig)))
    programs = f"PATH={KUBEMOLT.parent}{os.pathsep}{os.environ['PATH']}"
    molt = ("env", files, programs, sandbox.binaries.kubectl)
    assert f"no MigrationPlan in namespace {plain.name}" in plain.run(*molt, "molt", "status").stdout
    [line] = plain.run(*molt, "molt", "--context", "broken", "status", ok=False).stderr.splitlines()
    assert "please log in" in line
    assert plain.run(*molt, "__complete", "molt", "scan", "--context", "br").stdout.split()[:2] == ["broken", ":4"]
