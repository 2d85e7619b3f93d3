"""The commands for plans, namespaces and the install, beside a running operator."""

import json
import os
import signal

import pytest
import yaml

from harness.manifests import NEW, OLD, V1, V2, deployment, migration_plan, service
from harness.namespace import KUBEMOLT
from harness.proxy import KILL, Trap, frees_the_name, proxying
from harness.waiting import eventually
from kubemolt.api import names, resources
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


def test_a_watched_list_gets_a_row_for_each_turn_of_a_plan(ns):
    ns.deploy(deployment(OLD))
    ns.apply(migration_plan(NEW))
    ns.reaches("AwaitingApproval")
    with ns.molting("status", "--watch") as process:
        rows = (line.split() for line in process.stdout)
        assert [next(rows)[2] for _ in range(2)] == ["PHASE", "AwaitingApproval"]
        ns.approve()
        last = next(row for row in rows if row[2] != "Running")
    steps = len(ns.plans()[0]["status"]["steps"])
    assert last[:4] == ["web-labels", "Deployment/web", "Succeeded", f"{steps}/{steps}"]


def test_migrate_moves_a_workload_to_a_new_name(plain):
    trace = plain.deploy(service(OLD), deployment(OLD))
    output = plain.molt("migrate", "deploy/web", "-l", "app=shop", "--new-name=shop", "--yes")
    assert "Deployment web is now Deployment shop" in output
    assert list(map(obj.name, plain.workloads())) == ["shop"] and trace.fewest_endpoints() == 3
    plain.assert_tidy()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_at_the_question_leaves_no_plan_behind(ns, sent):
    ns.deploy(deployment(OLD))
    before = ns.versions()
    with ns.molting("migrate", "deploy/web", "-l", "app=shop") as process:
        output = ""
        while not output.endswith("[y/N]"):
            output += process.stdout.read(1) or pytest.fail(output)
        assert ns.phases() == ["AwaitingApproval"]
        process.send_signal(sent)
        assert process.wait() == 130
    assert not ns.plans() and ns.versions() == before


def test_the_operator_finishes_the_plan_of_a_killed_command_once_it_is_let_in(plain):
    trace, proxy = plain.deploy(service(OLD), deployment(OLD)), plain.cleanup.enter_context(proxying(plain))
    through = f"--kubeconfig={plain.sandbox.write_kubeconfig('attended', plain.sandbox.token, proxy.url)}"
    proxy.traps[plain.name] = Trap(frees_the_name, KILL)
    with plain.molting("migrate", "--yes", through, objects=[deployment(NEW)]):
        eventually(lambda: proxy.traps[plain.name].sprung.is_set() and plain.get("Deployment") is None)
    # Or the operator would first wait until it has expired.
    plain.kubectl("delete", "leases", "--all", "--wait=false")
    plain.molt("enable")
    plain.finished()
    assert obj.selector(plain.get("Service")) == NEW and trace.fewest_endpoints() == 3
    trace.assert_pods_kept()
    plain.assert_tidy()


def verdicts(ns, code):
    return {
        each["check"]: (each["state"], each["message"])
        for each in json.loads(ns.molt("doctor", "-ojson", code=code))["items"]
    }


def test_doctor_names_a_wrong_mode_and_a_plan_that_waits(plain):
    plain.opt_in("automatic")
    plain.apply(migration_plan(NEW))
    plain.reaches("Blocked")
    found = verdicts(plain, 1)
    assert found["Namespaces"][0] == "failed" and "neither auto nor plan" in found["Namespaces"][1]
    assert found["Plans"] == ("warning", f"1 of 1 wait for somebody. See: kubemolt status -n {plain.name}")
    plain.run_suggested(found["Namespaces"][1])
    assert verdicts(plain, 0)["Namespaces"][0] == "ok"


def test_doctor_names_an_operator_that_is_down_and_a_policy_that_is_gone(ns, operator):
    binding = ns.call("get", resources.POLICY_BINDINGS, "", "kubemolt-custody")
    with operator.down():
        ns.call("delete", binding)
        try:
            found = verdicts(ns, 1)
        finally:
            ns.call("create", obj.as_manifest(binding))
    failed = {check: message for check, (state, message) in found.items() if state == "failed"}
    assert "kubemolt-custody is missing" in failed["Policies"]
    assert "has stopped renewing its Lease" in failed["Operator"]
    assert "cannot reach the operator" in failed["Admission"]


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
