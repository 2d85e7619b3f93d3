"""What the API server itself refuses the operator's token, and who can make the webhooks act."""

import json
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness import storage
from harness.manifests import NEW, OLD, V1, V2, claim_template, deployment, service
from harness.waiting import eventually
from kubemolt.api import crd, names, resources
from kubemolt.api import objects as obj


@pytest.fixture
def itself(operator):
    return f"--kubeconfig={operator.kubeconfig}"


def may_act(ns, itself):
    attempts = (("get", "secrets"), ("patch", "deployment/web", "--dry-run=server", "-p", '{"spec":{"paused":true}}'))
    answers = [ns.kubectl(itself, *each, ok=None) for each in attempts]
    assert all(each.returncode == 0 or "Forbidden" in each.stderr for each in answers)
    return {(0, 0): True, (1, 1): False}.get(tuple(each.returncode for each in answers))


def test_the_label_alone_gives_and_takes_its_rights(plain, itself):
    plain.deploy(deployment(OLD))
    assert may_act(plain, itself) is False
    plain.kubectl(itself, "get", "secrets", "--all-namespaces", ok=False)
    plain.opt_in()
    eventually(lambda: plain.apply(deployment(NEW), ok=None).returncode == 0)
    assert may_act(plain, itself)
    plain.finished()
    plain.kubectl("delete", "rolebinding", names.NAME, "--wait=false")
    eventually(lambda: plain.get("RoleBinding", names.NAME))
    plain.opt_out()
    eventually(lambda: may_act(plain, itself) is False)
    assert plain.find("RoleBinding") == []


def test_it_cannot_give_itself_more(plain, ns, itself):
    def bind(where, name, role, subject="--serviceaccount=kubemolt:kubemolt"):
        return where.kubectl(itself, "create", "rolebinding", name, f"--clusterrole={role}", subject, ok=False).stderr

    assert "only in a namespace that has opted in" in bind(plain, names.NAME, names.NAMESPACE_ROLE)
    assert "may bind nothing but" in bind(ns, "other", names.NAMESPACE_ROLE)
    assert "may bind nothing but" in bind(ns, names.NAME, names.NAMESPACE_ROLE, "--user=mallory")
    assert "forbidden" in bind(ns, "other", "admin")
    assert "Forbidden" in plain.kubectl(itself, "label", "namespace", plain.name, f"{names.MODE}=auto", ok=False).stderr
    for kind, change in (
        ("mutating", {"op": "remove", "path": "/webhooks/0/namespaceSelector"}),
        ("mutating", {"op": "add", "path": "/webhooks/0/rules/0/resources/-", "value": "secrets"}),
        ("validating", {"op": "remove", "path": "/webhooks/0/matchConditions"}),
        ("validating", {"op": "replace", "path": "/webhooks/0/clientConfig/url", "value": "https://example.com/"}),
    ):
        patching = ("patch", f"{kind}webhookconfiguration", names.NAME, "--type=json", "-p", json.dumps([change]))
        assert "kubemolt-webhooks" in ns.kubectl(itself, *patching, "--dry-run=server", ok=False).stderr


def test_it_cannot_delete_a_claim_a_volume_a_crd_or_a_namespace(ns, itself):
    ns.apply(deployment(OLD, replicas=0), resources.CLAIMS.type_meta | claim_template(storage.provide(ns, 1)))
    eventually(lambda: may_act(ns, itself))
    for plural, name in (("pvc", "data"), ("pv", f"{ns.name}-0"), ("crd", crd.NAME), ("namespace", ns.name)):
        deleting = ("delete", plural, name, "--dry-run=server")
        ns.kubectl(*deleting)
        assert "cannot delete resource" in ns.kubectl(itself, *deleting, ok=False).stderr
        assert ns.kubectl(itself, "auth", "can-i", "deletecollection", plural, ok=False).stdout.startswith("no")


def test_somebody_elses_binding_of_its_name_is_left_alone_and_blocks_no_update(plain):
    plain.deploy(service(OLD))
    plain.kubectl("create", "rolebinding", names.NAME, "--clusterrole=view", "--user=alice")
    plain.opt_in()
    assert eventually(lambda: "kubemolt cannot act" in plain.apply(service(NEW), flags=["--dry-run=server"]).stderr)
    plain.opt_out()
    time.sleep(0.5)
    assert plain.get("RoleBinding", names.NAME)["roleRef"]["name"] == "view"


def test_opting_out_lets_a_running_plan_finish_and_a_hold_end_first(ns, itself):
    trace = ns.deploy(service(V1), deployment(V1, replicas=2))
    ns.apply(deployment(V2, replicas=2, image="web:2", start=1.5))
    ns.opt_out()
    assert may_act(ns, itself) and ns.phases() == ["Running"]
    ns.finished()
    eventually(lambda: may_act(ns, itself) is False)
    assert obj.selector(ns.get("Service")) == V2
    assert "would lose pods" in ns.reports("SelectorKept")
    assert trace.fewest_endpoints() == 2
    ns.assert_tidy()


def post(url, request):
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
    with urllib.request.build_opener(*handlers).open(url, json.dumps(review).encode()) as answer:
        return json.load(answer)["response"]


def test_a_forged_admission_request_changes_nothing(ns):
    ns.deploy(deployment(OLD))
    before = ns.versions()
    # All that a user can learn: the validating webhook's address, and the marker of a dry run.
    url = ns.call("get", resources.VALIDATING_WEBHOOKS, "", names.NAME)["webhooks"][0]["clientConfig"]["url"]
    masked = json.loads(ns.apply(deployment(NEW), flags=["--dry-run=server", "-o=json"]).stdout)
    user = json.loads(ns.kubectl("auth", "whoami", "-o=json").stdout)["status"]["userInfo"]
    request = {"uid": "1", "kind": {"kind": "Deployment"}, "name": "web", "namespace": ns.name, "operation": "UPDATE"}
    request |= {"userInfo": user, "object": masked, "oldObject": ns.get("Deployment"), "dryRun": True}
    assert post(url, request)["allowed"]
    for forged in ({"dryRun": False}, {"userInfo": user | {"username": "another"}}):
        assert "cannot be stored" in post(url, request | forged)["status"]["message"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        post(url.replace("validate", "mutate/guess"), request)
    assert (ns.versions(), ns.plans()) == (before, [])

    def mib_after_forging(numbers):
        for number in numbers:
            post(url, request | {"object": obj.with_metadata(masked, uid=f"{number:0200000}")})
        return int(Path(f"/proc/{ns.sandbox.pids['operator']}/statm").read_text().split()[1]) / 256

    assert mib_after_forging(range(10)) + 10 > mib_after_forging(range(10, 160)), "nothing of a request is kept"


def test_it_never_migrates_itself_and_runs_under_the_restricted_level(operator):
    home = operator.admin
    live = home.get("Deployment", names.NAME)
    changed = obj.with_spec(obj.with_pod_labels(live, NEW | OLD), selector={"matchLabels": OLD})
    assert "field is immutable" in home.kubectl("replace", objects=[obj.as_manifest(changed)], ok=False).stderr
    assert obj.labels(home.call("get", resources.NAMESPACES, "", names.NAME))["pod-security.kubernetes.io/enforce"]
    home.call(
        "create",
        {"apiVersion": "v1", "kind": "Pod"} | obj.with_metadata(obj.template(live), name="probe", namespace=home.name),
        dry_run=True,
    )
