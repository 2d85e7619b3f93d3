"""`kubemolt check` says what a deploy would be refused, and agrees with the deploy."""

import base64
import json

import pytest

from harness.manifests import NEW, OLD, V1, claim_template, definition, deployment, headless, job, service, stateful_set
from harness.namespace import as_documents
from harness.releases import PASSWORD
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources

WIDGETS = resources.Resource("check.example.com", "v1", "Widget", "widgets")
FIXED = {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is set once"}]}


def checked(ns, *objects, code=1, flags=()):
    report = json.loads(ns.molt("check", "-ojson", *flags, objects=objects, code=code))
    return {f"{each['kind']}/{each['name']}": each for each in report["items"]}


def fields(item):
    return {each["path"]: (each["old"], each["new"]) for each in item["fields"]}


def plain_object(kind, name="web", api_version="v1", **content):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}} | content


def test_a_refused_selector_is_shown_with_its_outage_and_its_way_out(plain):
    plain.deploy(service(OLD), deployment(OLD))
    before = plain.versions()
    output = plain.molt("check", objects=[service(NEW), deployment(NEW), deployment(V1, name="new")], code=1)
    assert f"REFUSED Deployment {plain.name}/web (stdin:2)" in output
    assert "spec.selector: app=web -> app.kubernetes.io/name=web" in output
    assert "Service web would get its new selector, and have no endpoints" in output
    assert "no pod restarts; it keeps Service web on the pods" in output
    assert "Of 3 objects, 1 would be refused" in output and "\x1b" not in output
    assert plain.versions() == before and not plain.plans()


@pytest.mark.parametrize("deployer", ["client-side", "server-side", "helm3", "helm4"])
def test_it_agrees_with_each_deployer(plain, deployer):
    def deploy(*objects, ok=True):
        if deployer.startswith("helm"):
            return plain.release(int(deployer[-1]), *objects, ok=ok)
        return plain.apply(*objects, flags=["--server-side"] * (deployer == "server-side"), ok=ok)

    def task(*variables):
        manifest = job(meta={"name": "task"})
        manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": each} for each in variables]
        return manifest

    deploy(deployment(V1), task("A", "B"), service(OLD))
    passing = [deployment(V1, image="web:2", strategy={"type": "Recreate"}), task("A", "B"), service(V1)]
    assert checked(plain, *passing, code=0) == {}
    deploy(*passing)
    removals = [deployment(OLD, image="web:2", strategy={"type": "Recreate"}), task("A")]
    found = checked(plain, *removals)
    assert fields(found["Deployment/web"]) == {"spec.selector": ("app=web,version=v1", "app=web")}
    assert list(fields(found["Job/task"])) == ["spec.template.spec.containers[0].env"]
    refusal = deploy(*removals, ok=False).stderr
    assert "spec.selector" in refusal and "spec.template" in refusal


def test_any_kind_is_checked_and_no_secret_is_shown(plain):
    plain.apply(definition(WIDGETS, {"type": "object", "properties": {"size": FIXED, "color": {"type": "string"}}}))
    plain.serves_crds()

    def objects(value, size):
        return [
            plain_object("Widget", api_version=WIDGETS.api_version, spec={"size": value, "color": value}),
            plain_object("Secret", immutable=True, stringData={"password": PASSWORD + value}),
            stateful_set(OLD, replicas=0, volumeClaimTemplates=[claim_template("fast", size)]),
        ]

    eventually(lambda: plain.apply(*objects("a", "2Gi"), ok=None).returncode == 0)
    mistakes = [
        deployment(OLD, name="typo", replica=3),
        plain_object("Secret", "garbled", data={"password": f"{PASSWORD}!"}),
        plain_object("Gadget", api_version="absent.example.com/v1"),
    ]
    found = checked(plain, *objects("b", "1Gi"), *mistakes)
    assert {each["verdict"] for each in found.values()} == {"Refused"} and len(found) == 6
    assert fields(found["Widget/web"]) == {"spec.size": ("a", "b")} and "is set once" in found["Widget/web"]["refusal"]
    assert fields(found["Secret/web"]) == {"data.password": ("(hidden)", "(hidden)")}
    assert list(fields(found["StatefulSet/web"]).values()) == [("2Gi", "1Gi")]
    assert "would not migrate it, because claim template data shrinks" in found["StatefulSet/web"]["remedy"]
    assert "spec.replica" in found["Deployment/typo"]["refusal"] and not found["Deployment/typo"]["remedy"]
    assert "serves no Gadget" in found["Gadget/web"]["refusal"]
    assert PASSWORD not in str(found) and base64.b64encode(PASSWORD[:6].encode()).decode() not in str(found)


def test_what_the_operator_would_heal_passes_and_what_needs_approval_does_not(ns):
    ns.deploy(service(OLD), deployment(OLD))
    assert checked(ns, service(NEW), deployment(NEW), code=0)["Deployment/web"]["verdict"] == "Migrated"
    ns.opt_in("plan")
    assert (
        "once its MigrationPlan is approved" in checked(ns, service(NEW), deployment(NEW))["Deployment/web"]["remedy"]
    )
    assert not ns.plans()


def test_it_warns_of_version_labels_pruning_and_fields_that_stay(plain):
    labels, gears = (
        OLD | {"app.kubernetes.io/version": "1.2"},
        resources.Resource("check.example.com", "v1", "Gear", "gears"),
    )
    claim = plain_object("PersistentVolumeClaim", "data", spec=claim_template("fast")["spec"])
    kept = obj.with_metadata(claim, name="kept", annotations={"helm.sh/resource-policy": "keep"})
    plain.release(3, deployment(labels, replicas=0), headless(service(OLD)), claim, kept, definition(gears))
    plain.patch("deployment", "web", {"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}})
    chart = plain.sandbox.folder / "charts" / plain.name
    plain.release(3, deployment(labels, replicas=0), service(OLD), crds=[definition(gears)], flags=["--dry-run"])
    rendered = plain.helm(4, "template", "shop", chart, "--include-crds").stdout
    output = plain.molt("check", "--strict", "-f", "-", stdin=rendered, code=1)
    assert "0 would be refused; 5 warnings" in output
    assert "app.kubernetes.io/version=1.2, so the next version will be refused" in output
    assert "has moved to the chart's crds/ folder" in output and "would stay headless" in output
    assert f"PersistentVolumeClaim {plain.name}/data" in output and "/kept" not in output
    assert (
        'nodeSelector.disk ("ssd") is not in the manifest and would stay, since field manager kubectl-patch' in output
    )


FLUX = "kustomize.toolkit.fluxcd.io"


def tracked_by(pruner, manifest):
    tracking = f"shop:/{manifest['kind']}:shop/{obj.name(manifest)}"
    marks = {
        "Flux Kustomization flux-system/shop": {"labels": {f"{FLUX}/name": "shop", f"{FLUX}/namespace": "flux-system"}},
        "Argo CD application shop": {"annotations": {"argocd.argoproj.io/tracking-id": tracking}},
    }
    return obj.patched(manifest, {"metadata": marks[pruner]})


@pytest.mark.parametrize(
    ("pruner", "keeping"),
    [
        ("Flux Kustomization flux-system/shop", {f"{FLUX}/prune": "disabled"}),
        ("Argo CD application shop", {"argocd.argoproj.io/sync-options": "Prune=false"}),
    ],
    ids=["Flux", "Argo CD"],
)
def test_it_warns_of_a_claim_that_gitops_would_prune(plain, pruner, keeping):
    claim = resources.CLAIMS.type_meta | claim_template("fast")
    kept, other = obj.with_metadata(claim, name="kept", annotations=keeping), obj.with_metadata(claim, name="other")
    web, *claims = (tracked_by(pruner, each) for each in (deployment(OLD, replicas=0), claim, kept))
    plain.apply(web, *claims, other)
    [(name, found)] = checked(plain, web, code=0).items()
    assert name == "PersistentVolumeClaim/data" and f"an upgrade of {pruner} deletes it" in found["warnings"][0]


def test_it_warns_of_the_claim_that_an_apply_set_prunes(plain):
    web, claim = deployment(OLD, replicas=0), resources.CLAIMS.type_meta | claim_template("fast")

    def apply(*objects):
        command = (plain.sandbox.binaries.kubectl, "-n", plain.name, "apply", "--prune", "--applyset=shop", "-f", "-")
        return plain.run("env", "KUBECTL_APPLYSET=true", *command, stdin=as_documents(objects)).stdout

    apply(web, claim)
    assert checked(plain, web, claim, code=0) == {}
    assert "ApplySet" in checked(plain, web, code=0)["PersistentVolumeClaim/data"]["warnings"][0]
    assert "persistentvolumeclaim/data pruned" in apply(web)


def test_a_missing_right_is_an_error_and_not_a_refusal(plain):
    plain.apply(deployment(OLD, replicas=0))
    reader = plain.user("reader", ("get", "deployments"))
    [line] = plain.molt("check", *reader, objects=[deployment(NEW)], code=2).splitlines()
    assert 'User "reader" cannot patch resource "deployments"' in line
