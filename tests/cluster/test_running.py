"""`kubemolt run`: how it registers, renews its certificate, reports on itself and stops."""

import base64
import os
import re
import signal
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from harness.manifests import NEW, OLD, deployment, migration_plan, service
from harness.operator import ROOT
from harness.proxy import proxying
from harness.waiting import eventually
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.cluster.certificates import self_signed
from kubemolt.sandbox.control_plane import free_ports


def registered(ns):
    return [
        ns.call("get", each, "", names.NAME) for each in (resources.VALIDATING_WEBHOOKS, resources.MUTATING_WEBHOOKS)
    ]


def test_a_wheel_outside_the_checkout_installs_everything_and_registers_the_mutating_webhook_last(
    ns, operator, tmp_path
):
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, ROOT], check=True)
    assert (tmp_path / "kubemolt/sandbox/chart/templates/web.yaml").exists()
    trace = ns.deploy(deployment(OLD))
    with operator.down(signal.SIGTERM):
        assert registered(ns) == [None, None]
        ns.kubectl("delete", "validatingadmissionpolicybindings", "--all")
        environment = ns.sandbox.environment | {"PYTHONPATH": str(tmp_path)}
        installed = subprocess.Popen([tmp_path / "bin/kubemolt", "run", "--local"], env=environment, cwd=os.sep)
        try:
            eventually(lambda: registered(ns)[1])
            earlier = [registered(ns)[0], *ns.call("find", resources.POLICY_BINDINGS, "")]
            assert max(int(obj.version(each)) for each in earlier) < int(obj.version(registered(ns)[1]))
            eventually(lambda: ns.apply(deployment(NEW), flags=["--dry-run=server"], ok=None).returncode == 0)
            ns.apply(deployment(NEW))
            ns.finished()
        finally:
            installed.terminate()
        assert installed.wait() == 0
        assert registered(ns) == [None, None]
    trace.assert_pods_kept()


def get(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as got:
            return got.status, got.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def served_certificate(ns):
    address = urlsplit(registered(ns)[0]["webhooks"][0]["clientConfig"]["url"])
    return ssl.get_server_certificate((address.hostname, address.port))


def is_healed(ns):
    return ns.apply(deployment(NEW), flags=["--dry-run=server"], ok=None).returncode == 0


def test_certificates_are_renewed_with_no_gap_and_expired_ones_are_dropped(ns, operator):
    ns.deploy(deployment(OLD, replicas=0))
    with operator.running_with("--certificate-lifetime=6s"):
        seen = [served_certificate(ns)]
        while len(seen) < 3:
            assert is_healed(ns)
            seen += {served_certificate(ns)} - set(seen)
        trusted = base64.b64decode(registered(ns)[1]["webhooks"][0]["clientConfig"]["caBundle"]).decode()
        assert seen[2] in trusted and seen[0] not in trusted


def test_a_mounted_certificate_is_served_and_followed(ns, operator, tmp_path):
    def issue(name):
        (tmp_path / name).mkdir()
        files = self_signed(["127.0.0.1"], tmp_path / name)
        (tmp_path / name / "ca.crt").write_bytes(files.pem.read_bytes())
        (tmp_path / "next").symlink_to(files.pem)
        (tmp_path / "next").replace(tmp_path / "tls.crt")
        return files.pem.read_text()

    ns.deploy(deployment(OLD, replicas=0))
    first = issue("first")
    with operator.running_with(f"--certificate-dir={tmp_path}"):
        assert served_certificate(ns) == first
        second = issue("second")
        eventually(lambda: served_certificate(ns) == second)
        assert is_healed(ns)


def test_webhooks_that_are_deleted_come_back(ns):
    ns.deploy(deployment(OLD, replicas=0))
    ns.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", names.NAME, "--wait=false")
    eventually(lambda: all(registered(ns)) and is_healed(ns))


def test_metrics_and_probes(new_namespace, operator):
    [port], ns = free_ports(1), new_namespace(names.PLAN)

    def sample(name, **labels):
        families = text_string_to_metric_families(get(port, "/metrics")[1])
        found = [s for family in families for s in family.samples if s.name == name]
        return sum(each.value for each in found if each.labels.items() >= labels.items())

    with operator.running_with(f"--metrics-port={port}"):
        assert (get(port, "/healthz")[0], get(port, "/readyz")[0]) == (200, 200)
        ns.deploy(service(OLD), deployment(OLD))
        ns.apply(service(NEW), deployment(NEW), ok=False)
        eventually(lambda: sample("kubemolt_plans", namespace=ns.name, phase="AwaitingApproval") == 1)
        eventually(lambda: sample("kubemolt_held_services", namespace=ns.name) == 1)
        assert sample("kubemolt_webhook_duration_seconds_count", webhook="validate", verdict="refused") >= 1
        ns.approve()
        eventually(lambda: sample("kubemolt_plan_duration_seconds_count", kind="Deployment", phase="Succeeded") == 1)
        eventually(lambda: sample("kubemolt_held_services", namespace=ns.name) == 0)

        requests = {"resources": {"requests": {"cpu": "250m", "memory": "1Mi"}}}
        ns.deploy(deployment(OLD, name="old", pod={"containers": [{"name": "web", "image": "web:1"} | requests]}))
        ns.kubectl("delete", "deployment/old", "--cascade=orphan")
        eventually(lambda: sample("kubemolt_orphan_cpu_cores", namespace=ns.name) == 0.75)
        assert sample("kubemolt_orphan_memory_bytes", namespace=ns.name) == 3 * 2**20
        assert sample("kubemolt_leader") == 1
        alerted = set(re.findall(r"kubemolt_\w+", (ROOT / "manifests/chart/alerts.yaml").read_text()))
        assert [name for name in alerted if name not in get(port, "/metrics")[1]] == []
        about_plans = [entry for entry in ns.operator_log() if "step" in entry or "reason" in entry]
        assert about_plans and all(entry["plan"] and entry["target"] for entry in about_plans)


def test_gauges_and_admission_go_on_through_relists_and_liveness_notices_a_stall(ns, new_namespace, operator, sandbox):
    [port], proxy, other = free_ports(1), ns.cleanup.enter_context(proxying(ns)), new_namespace()
    trace = other.deploy(deployment(OLD))
    kubeconfig = sandbox.write_kubeconfig("stalling", operator.token, proxy.url)
    with operator.running_with(f"--metrics-port={port}", "--watch-timeout=1s", kubeconfig=kubeconfig):
        started = time.monotonic()
        ns.apply(migration_plan(NEW, name="stays"), migration_plan(NEW, name="goes"))
        blocked = f'kubemolt_plans{{namespace="{ns.name}",phase="Blocked"}}'
        eventually(lambda: f"{blocked} 2" in get(port, "/metrics")[1])
        proxy.expired = resources.PLANS.path()
        eventually(lambda: proxy.expiries)
        ns.kubectl("delete", "migrationplan/goes")
        eventually(lambda: f"{blocked} 1" in get(port, "/metrics")[1])
        assert is_healed(other)
        proxy.expired = None
        time.sleep(max(0, started + 3.5 - time.monotonic()))
        assert get(port, "/healthz")[0] == 200
        proxy.stalled = resources.PLANS.path()
        eventually(lambda: get(port, "/healthz") == (503, f"stalled: {resources.PLANS.path()}"))
        other.apply(deployment(NEW))
        other.finished()
    trace.assert_pods_kept()


def test_sigterm_finishes_the_swap_and_answers_its_client(ns, operator):
    trace = ns.deploy(service(OLD), deployment(OLD, replicas=20))
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(ns.apply, service(NEW), deployment(NEW, replicas=20))
        eventually(ns.plans)
        with operator.down(signal.SIGTERM):
            applying.result()
            assert obj.selector(ns.get("Deployment")) == {"matchLabels": NEW}
            assert ns.find("Lease") == operator.admin.find("Lease") == []
    ns.finished()
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 20


def test_uninstalling_leaves_no_hold_webhook_right_or_finalizer(new_namespace, operator):
    refused, behind = new_namespace(names.PLAN), new_namespace()
    traces = [each.deploy(service(OLD), deployment(OLD)) for each in (refused, behind)]
    refused.apply(service(NEW), deployment(NEW), ok=False)
    behind.apply(deployment(NEW))
    behind.stalls()
    # Other tests have left plans that never finish.
    for plan in behind.call("find", resources.PLANS, ""):
        if obj.namespace(plan) not in (refused.name, behind.name) and obj.finalizers(plan):
            behind.call("patch", plan, {"metadata": {"finalizers": None}})
            behind.call("delete", plan)
    with operator.down():
        behind.run(sys.executable, "-m", "kubemolt", "uninstall", "--timeout=40s", "--service-hold=1s")
        assert registered(behind) == [None, None]
        assert behind.call("find", resources.ROLE_BINDINGS, "", names.ACCESS) == []
        assert obj.replicas(operator.admin.get("Deployment", names.NAME)) == 0
        for ns, trace, selector in zip((refused, behind), traces, (OLD, NEW), strict=True):
            ns.assert_tidy()
            assert obj.selector(ns.get("Service")) == selector
            assert "would lose pods" in ns.reports("SelectorKept")
            assert trace.fewest_endpoints() == 3
