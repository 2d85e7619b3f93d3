"""The image and the chart on a real node: no request fails while `helm upgrade --wait` changes a selector."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.manifests import NEW, OLD, V1, V2, deployment, service
from harness.namespace import Namespace
from harness.waiting import eventually
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.sandbox import binaries, control_plane
from kubemolt.sandbox.observer import observing
from pods import images, node, traffic

REPLICAS = 3
CHART = (names.NAME, images.ROOT / "manifests/chart")
IMAGE = f"--set=image.repository={images.OPERATOR},image.tag={images.TAG},options.verbose=true"
pytestmark = pytest.mark.timeout(240)


@pytest.fixture(scope="module")
def home():
    node.isolate()
    with control_plane.running(binaries.fetch(), node.ADDRESS) as sandbox, observing(sandbox.kubeconfig) as observer:
        node.start(sandbox)
        home = Namespace(sandbox, observer, names.NAME)
        home.kubectl("create", "namespace", names.NAME)
        home.kubectl("label", "namespace", names.NAME, "pod-security.kubernetes.io/enforce=restricted")
        home.helm(3, "install", *CHART, IMAGE, "--wait", "--timeout=150s")
        assert home.call("get", resources.MUTATING_WEBHOOKS, "", names.NAME)
        yield home


def shop(labels, release="1"):
    # It goes on serving while kube-proxy learns that it is stopping.
    container = {"name": "web", "image": images.WEB, "env": [{"name": "RELEASE", "value": release}]}
    container["readinessProbe"] = {"httpGet": {"port": 8080}, "periodSeconds": 1}
    pod = {"containers": [container], "terminationGracePeriodSeconds": 3}
    routed = obj.with_spec(service(labels), ports=[{"port": 80, "targetPort": 8080}])
    return routed, deployment(labels, replicas=REPLICAS, pod=pod)


@pytest.fixture
def serving(home, request):
    made = Namespace(home.sandbox, home.observer, f"shop-{obj.digest(request.node.name)}")

    def deploy(labels, mode=names.AUTO):
        made.kubectl("create", "namespace", made.name)
        made.opt_in(mode)
        made.release(3, *shop(labels))
        made.rolled_out()
        address = made.get("Service")["spec"]["clusterIP"]
        eventually(lambda: traffic.is_served(address))
        return made, address

    yield deploy
    for pod in home.find("Pod"):
        print(*(path.read_text()[-3000:] for path in Path("/var/log/pods").glob(f"*{obj.uid(pod)}/*/*.log")))
    made.kubectl("delete", "deployments", "--all", "--wait=false", ok=None)


def test_without_kubemolt_requests_fail(serving):
    ns, address = serving(OLD, mode=None)
    with traffic.flowing(address) as tally:
        assert "field is immutable" in ns.release(3, *shop(NEW), flags=["--wait"], ok=False).stderr
        eventually(lambda: tally.failed)
        time.sleep(1)
        assert not traffic.is_served(address)


@pytest.mark.parametrize(
    ("major", "old", "new", "release"), [(3, OLD, NEW, "1"), (4, V1, V2, "2")], ids=["renamed", "value"]
)
def test_no_request_fails(serving, major, old, new, release):
    ns, address = serving(old)
    before = ns.pod_uids()
    with traffic.flowing(address) as tally:
        ns.release(major, *shop(new, release), flags=["--wait"])
        ns.finished()
        time.sleep(1)
    assert (tally.failed, tally.sent > 50) == (0, True)
    assert (ns.pod_uids() == before) == (release == "1")
    ns.assert_tidy()


def process_of(pod_name):
    """This process's namespace contains the pods' own."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if f"HOSTNAME={pod_name}".encode() in (folder / "environ").read_bytes().split(b"\0"):
                return int(folder.name)
        except OSError:
            continue
    raise AssertionError(f"no process of {pod_name}")


def test_no_request_fails_when_the_replica_that_migrates_is_killed(serving, home):
    ns, address = serving(OLD)
    before, processes = ns.pod_uids(), {obj.name(pod): process_of(obj.name(pod)) for pod in home.pods()}
    with traffic.flowing(address) as tally, ThreadPoolExecutor() as pool:
        upgrade = pool.submit(ns.release, 3, *shop(NEW), flags=["--wait"], ok=None)
        while not obj.is_deleting(ns.get("Deployment")):
            assert not upgrade.done(), upgrade.result()
        [lease] = ns.find("Lease")
        os.kill(processes[lease["spec"]["holderIdentity"].rpartition("-1/")[0]], signal.SIGKILL)
        upgrade.result()  # It fails, unless the API server's own retry reaches the other replica.
        ns.finished()
        ns.release(3, *shop(NEW), flags=["--wait"])
        time.sleep(1)
    assert (tally.failed, tally.sent > 50) == (0, True)
    assert ns.pod_uids() == before
    ns.assert_tidy()
    eventually(lambda: sum(pod["status"]["containerStatuses"][0]["restartCount"] for pod in home.pods()) == 1)
    eventually(lambda: all(map(obj.is_ready, home.pods())))


def test_both_replicas_serve_and_one_leads_and_an_upgrade_of_the_chart_leaves_no_gap(serving, home):
    ns, _ = serving(OLD)

    def answers(pod):
        return sum('"answered"' in path.read_text() for path in Path("/var/log/pods").glob(f"*{obj.uid(pod)}/*/*.log"))

    def is_healed():
        return ns.apply(shop(NEW)[1], flags=["--dry-run=server"]).returncode == 0

    with ThreadPoolExecutor() as pool:
        old = home.pod_uids()
        upgrade = pool.submit(home.helm, 3, "upgrade", *CHART, IMAGE, "--set=options.keepPlans=5", "--wait")
        while not upgrade.done() or old & set(map(obj.uid, home.find("Pod"))):
            assert is_healed()
            time.sleep(0.2)
        upgrade.result()
        # The API server keeps a connection, so only requests at once reach both.
        eventually(lambda: all(pool.map(lambda _: is_healed(), range(4))) and all(map(answers, home.pods())))
    [lease] = home.find("Lease")
    assert lease["spec"]["holderIdentity"].removesuffix("-1") in map(obj.name, home.pods())


def test_uninstalling_releases_a_held_service_and_keeps_the_plans(serving, home):
    ns, address = serving(OLD, names.PLAN)
    with traffic.flowing(address) as tally:
        ns.release(3, *shop(NEW), ok=False)
        assert names.HELD in obj.labels(ns.get("Service"))
        home.helm(3, "uninstall", names.NAME)
    assert tally.failed == 0
    ns.assert_tidy()
    assert ns.phases() == ["AwaitingApproval"]
    kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies"
    left = home.kubectl("get", f"{kinds},clusterroles,clusterrolebindings,rolebindings", "-A", "-o=name").stdout
    assert names.NAME not in left
