"""The command line on a cluster that has never seen kubemolt."""

import signal

import pytest

from harness import authority
from harness.manifests import NEW, OLD, V1, V2, deployment, migration_plan, service, stateful_set
from harness.namespace import KUBEMOLT, Namespace, as_documents
from harness.operator import ROOT
from harness.proxy import KILL, Trap, frees_the_name, proxying
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.runtime.install import install_for_plans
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


@pytest.fixture
def ns(bare):
    """With what the first run installs."""
    bare.observer.call(install_for_plans(bare.observer.cluster, bare.name))
    return bare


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
    assert "Install the MigrationPlan CRD and 9 of" in bare.molt(*asking, stdin="y\nn\n", code=1)
    assert bare.call("find", resources.CRDS, "") == bare.call("find", resources.POLICIES, "") == []

    with bare.observer.recording(resources.ENDPOINT_SLICES, bare.name) as slices:
        assert "Now run your deploy" in bare.molt("migrate", "--yes", objects=wanted)
        bare.release(3, *wanted)
        bare.assert_tidy()
    assert {count for _, count in ready_endpoints(slices, "web")} == {3} and bare.pod_uids() == pods
    assert "Nothing is left to migrate" in bare.molt("migrate", objects=wanted)


@pytest.mark.parametrize("new", [NEW, V2])
def test_new_pods_do_not_start_before_the_deploy_has_changed_their_config(ns, new):
    def release(labels, number):
        config = resources.CONFIG_MAPS.type_meta | {"metadata": {"name": "settings"}, "data": {"release": str(number)}}
        pod = {"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]}
        return config, service(labels), deployment(labels, image=f"web:{number}", pod=pod)

    trace = ns.deploy(*release(V1, 1))
    output = ns.molt("migrate", "--yes", objects=release(new, 2))
    assert ("answer to version=v2 with their old spec until the deploy" in output) == (new == V2)
    trace.assert_pods_kept()
    ns.apply(*release(new, 2))
    ns.rolled_out()
    trace.assert_one_rollout(3)
    assert trace.fewest_endpoints() == 3


def test_one_run_covers_several_workloads_and_namespaces(ns, cluster):
    other = Namespace(*cluster, f"{ns.name}-other")
    other.kubectl("create", "namespace", other.name)
    ns.cleanup.enter_context(other.cleanup)

    def manifests(key, place):
        made = [make({key: name}, name=name) for name in ("web", "api") for make in (service, deployment)]
        return [obj.with_metadata(each, namespace=place.name) for each in made]

    traces = [place.deploy(*manifests("app", place)) for place in (ns, other)]
    wanted = as_documents([*manifests("name", ns), *manifests("name", other)])
    assert f"Namespace {other.name}" in ns.run(KUBEMOLT, "migrate", "--yes", "-f", "-", stdin=wanted).stdout
    for place, trace in zip((ns, other), traces, strict=True):
        assert place.phases() == ["Succeeded"] * 2
        assert trace.fewest_endpoints("web") == trace.fewest_endpoints("api") == 3
        trace.assert_pods_kept()
    other.kubectl("delete", "deployment/api", "--cascade=orphan")
    found = ns.run(KUBEMOLT, "scan", "-A", ok=False).stdout
    assert f"ReplicaSet {other.name}/api-" in found and f"Deployment {ns.name}/web" in found


def test_a_killed_run_is_resumed_and_can_be_undone(ns):
    trace = ns.deploy(service(OLD), stateful_set(OLD))
    proxy = ns.cleanup.enter_context(proxying(ns))
    through = f"--kubeconfig={ns.sandbox.write_kubeconfig('proxied', ns.sandbox.token, proxy.url)}"
    proxy.traps[ns.name] = Trap(frees_the_name, KILL)
    with ns.molting("migrate", "--yes", through, objects=[stateful_set(NEW)]):
        eventually(lambda: proxy.traps[ns.name].sprung.is_set() and ns.get("StatefulSet") is None)
    # Or the second run would first wait until it has expired.
    ns.kubectl("delete", "leases", "--all")
    assert "was begun and has not ended" in ns.molt("migrate", "--yes", objects=[stateful_set(NEW)])
    [stored] = ns.finished()
    assert obj.selector(ns.get("Service")) == NEW
    ns.molt("undo", obj.name(stored))
    assert obj.selector(ns.get("StatefulSet")) == {"matchLabels": OLD} and trace.fewest_endpoints() == 3
    trace.assert_pods_kept()
    ns.assert_tidy()


def test_ctrl_c_in_a_rollout_keeps_serving_and_says_how_to_resume(ns):
    trace = ns.deploy(service(V1), deployment(V1, replicas=2))
    with ns.molting(
        "migrate", "--yes", objects=[service(V2), deployment(V2, replicas=2, image="web:2", start=1)]
    ) as process:
        next(line for line in process.stdout if line.startswith("  done") and "Replace" in line)
        process.send_signal(signal.SIGINT)
        advice = process.stdout.read().splitlines()[-1]
        assert process.wait() == 130
    ns.run_suggested(advice)
    assert ns.images() == ["web:2"] * 2 and obj.selector(ns.get("Service")) == V2 and trace.fewest_endpoints() == 2
    trace.assert_old_pods_kept_their_labels()
    ns.assert_tidy()


def test_ctrl_c_does_not_leave_a_workload_without_pods(ns):
    ns.deploy(deployment(OLD, stop=1))
    with ns.molting("migrate", "deploy/web", "-l", "app=shop", "--replace-pods", "--yes") as process:
        eventually(lambda: not ns.pods())
        process.send_signal(signal.SIGINT)
        assert "Going on until the workload runs again" in process.stdout.read()
    eventually(lambda: len(ns.pods()) == 3)


def test_a_plan_that_nobody_has_previewed_is_shown_before_it_is_approved(ns):
    ns.deploy(service(OLD), deployment(OLD))
    ns.apply(migration_plan(NEW, approved=True))
    assert "Keeps serving: Service web" in ns.molt("approve", "web-labels", stdin="n\n", code=1)
    assert not ns.plans()[0]["spec"]["approved"]
    ns.molt("approve", "web-labels")
    assert obj.selector(ns.get("Service")) == NEW


def test_a_namespaces_administrator_may_preview_and_no_more(ns):
    ns.deploy(service(OLD), deployment(OLD))
    ns.kubectl("create", "rolebinding", "team", "--clusterrole=admin", "--user=team")
    ns.user("team", ("list", "migrationplans"))
    before = ns.versions()
    output = ns.molt("migrate", "deploy/web", "-l", "app=shop", "--yes", "--as=team", code=2)
    assert "Restarts: 0 pods" in output and "only the cluster's administrators may run a plan" in output
    assert ns.versions() == before and not ns.plans()


def test_the_chart_takes_over_what_was_installed(ns):
    helm = ns.sandbox.binaries.helm4
    ns.run(helm, "install", "kubemolt", ROOT / "manifests/chart", "--namespace=kubemolt", "--create-namespace")
    assert "no operator answers" in ns.molt("enable", code=1)


@pytest.mark.parametrize(
    ("address", "signer", "is_trusted"),
    [("127.0.0.1", "own", True), ("127.0.0.1", "other", False), ("127.0.0.2", "own", False)],
    ids=["an old authority", "another authority", "another address"],
)
def test_a_server_is_trusted_if_kubectl_trusts_it(ns, tmp_path, address, signer, is_trusted):
    issued = {name: authority.issue(address, tmp_path / name) for name in ("own", "other")}
    proxy = ns.cleanup.enter_context(proxying(ns, issued[signer][1]))
    through = f"--kubeconfig={ns.sandbox.write_kubeconfig('proxied', ns.sandbox.token, proxy.url)}"
    ns.kubectl(through, "config", "set-cluster", "sandbox", f"--certificate-authority={issued['own'][0]}")
    assert (ns.kubectl(through, "get", "--raw=/version", ok=None).returncode == 0) == is_trusted
    output = ns.molt("status", through, code=0 if is_trusted else 2)
    assert ("no MigrationPlan" if is_trusted else "CERTIFICATE_VERIFY_FAILED") in output
