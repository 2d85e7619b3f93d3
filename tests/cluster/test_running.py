"""`kubemolt run`, on loopback and behind a Service."""

import os
import signal
import ssl
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from harness.manifests import NEW, OLD, deployment
from harness.operator import ROOT
from harness.waiting import eventually
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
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
        ns.kubectl("delete", "-f", ROOT / "manifests/policies.yaml")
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


def test_only_the_registered_path_is_served(ns):
    url = registered(ns)[0]["webhooks"][0]["clientConfig"]["url"]
    server, _secret, webhook = url.rsplit("/", 2)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(f"{server}/guess/{webhook}", b"{}", context=ssl._create_unverified_context())


def test_without_local_the_webhooks_are_reached_through_the_service(ns, operator):
    trace = ns.deploy(deployment(OLD))
    ns.kubectl("create", "service", "externalname", names.NAME, "--external-name=localhost")
    with operator.down():
        options = ("--address=127.0.0.1", f"--port={free_ports(1)[0]}", f"--namespace={ns.name}")
        operator.start(*options, local=False)
        assert registered(ns)[1]["webhooks"][0]["clientConfig"]["service"]["namespace"] == ns.name
        ns.apply(deployment(NEW))
        ns.finished()
    trace.assert_pods_kept()
