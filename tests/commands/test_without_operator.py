"""The command line on a cluster that has never seen kubemolt."""

import signal

import pytest

from harness.manifests import NEW, OLD, V1, V2, deployment, service, stateful_set
from harness.namespace import Namespace
from harness.operator import ROOT
from harness.proxy import KILL, Proxy, Trap
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.sandbox import binaries, control_plane
from kubemolt.sandbox.observer import observing, ready_endpoints


@pytest.fixture(scope="module")
def cluster():
    with control_plane.running(binaries.fetch()) as sandbox, observing(sandbox.kubeconfig) as observer:
        yield sandbox, observer


@pytest.fixture
def bare(cluster, request):
    made = Namespace(*cluster, f"test-{obj.digest(request.node.name)}")
    made.kubectl("create", "namespace", made.name)
    with made.cleanup:
        yield made


def test_nothing_is_installed_until_the_caller_agrees_and_then_helm_passes(bare):
    bare.release(3, service(OLD), deployment(OLD))
    bare.rolled_out()
    pods, wanted = bare.pod_uids(), [service(NEW), deployment(NEW)]
    assert "no pod restarts" in bare.molt("check", objects=wanted, code=1)
    assert "Nothing was found" in bare.molt("scan")
    assert "migrationplans.kubemolt.dev is missing" in bare.molt("doctor", code=1)
    assert "Restarts: 0 pods" in bare.molt("migrate", "--dry-run", objects=wanted)
    asking = ("migrate", "deployment/web", "--selector=app.kubernetes.io/name=web")
    assert "add --yes" in bare.molt(*asking, code=2)
    assert "Install the MigrationPlan CRD and 8 of" in bare.molt(*asking, stdin="y\nn\n", code=1)
    assert bare.call("find", resources.CRDS, "") == bare.call("find", resources.POLICIES, "") == []

    with bare.observer.recording(resources.ENDPOINT_SLICES, bare.name) as slices:
        assert "Now run your deploy" in bare.molt("migrate", "--yes", objects=wanted)
        bare.release(3, *wanted)
        bare.assert_tidy()
    assert {count for _, count in ready_endpoints(slices, "web")} == {3} and bare.pod_uids() == pods
    assert "Nothing is left to migrate" in bare.molt("migrate", objects=wanted)


def test_a_killed_run_is_resumed_and_can_be_undone(bare):
    trace = bare.deploy(service(OLD), stateful_set(OLD))
    proxy = Proxy(bare.sandbox)
    bare.observer.call(proxy.start())
    bare.cleanup.callback(lambda: bare.observer.call(proxy.stop()))
    through = f"--kubeconfig={bare.sandbox.write_kubeconfig('proxied', bare.sandbox.token, proxy.url)}"
    proxy.traps[bare.name] = Trap(lambda _, path, body: "statefulsets" in path and b'"finalizers": null' in body, KILL)
    with bare.molting("migrate", "--yes", through, objects=[stateful_set(NEW)]):
        eventually(lambda: proxy.traps[bare.name].sprung.is_set() and bare.get("StatefulSet") is None)
    # Or the second run would first wait until it has expired.
    bare.kubectl("delete", "leases", "--all")
    assert "Resuming" in bare.molt("migrate", "--yes", objects=[stateful_set(NEW)])
    [stored] = bare.finished()
    assert obj.selector(bare.get("Service")) == NEW
    bare.molt("undo", obj.name(stored))
    assert obj.selector(bare.get("StatefulSet")) == {"matchLabels": OLD} and trace.fewest_endpoints() == 3
    trace.assert_pods_kept()
    bare.assert_tidy()


def test_ctrl_c_in_a_rollout_keeps_serving_and_says_how_to_resume(bare):
    trace = bare.deploy(service(V1), deployment(V1, replicas=2))
    with bare.molting(
        "migrate", "--yes", objects=[service(V2), deployment(V2, replicas=2, image="web:2", start=1)]
    ) as process:
        next(line for line in process.stdout if line.startswith("  done") and "Replace" in line)
        process.send_signal(signal.SIGINT)
        advice = process.stdout.read().splitlines()[-1]
        assert process.wait() == 130
    bare.run_suggested(advice)
    assert bare.images() == ["web:2"] * 2 and obj.selector(bare.get("Service")) == V2 and trace.fewest_endpoints() == 2
    trace.assert_old_pods_kept_their_labels()
    bare.assert_tidy()


def test_it_has_no_rights_but_the_callers(bare):
    bare.deploy(service(OLD), deployment(OLD))
    bare.molt("migrate", "deploy/web", "-l", "app=first", "--yes")
    bare.kubectl("create", "rolebinding", "team", "--clusterrole=admin", "--user=team")
    asking, before = ("migrate", "deploy/web", "-l", "app=shop", "--yes", "--as=team"), bare.versions()
    assert 'User "team" cannot list resource "migrationplans"' in bare.molt(*asking, code=2)
    bare.user("team", ("list", "migrationplans,replicationcontrollers"))
    assert "patch migrationplans/status" in bare.molt(*asking, code=2)
    assert bare.versions() == before
    bare.kubectl("delete", "role,rolebinding", "team-0")
    bare.user(
        "team", ("watch,list,get,create,patch,delete", "migrationplans,migrationplans/status,replicationcontrollers")
    )
    bare.molt(*asking)
    assert obj.selector(bare.get("Service")) == {"app": "shop"}


def test_the_chart_takes_over_what_was_installed(bare):
    bare.apply(deployment(OLD, replicas=0))
    bare.molt("migrate", "deploy/web", "-l", "app=shop", "--yes")
    helm = bare.sandbox.binaries.helm4
    bare.run(helm, "install", "kubemolt", ROOT / "manifests/chart", "--namespace=kubemolt", "--create-namespace")
    assert "no operator answers" in bare.molt("enable", code=1)
