"""A scheduling field that was removed from the manifest and is still live."""

import pytest

from harness import guards
from harness.gitops import ArgoCD
from harness.manifests import OLD, deployment, removal_plan, service
from harness.releases import has_been_searched
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.detect.leftovers import scheduling

HOST = "kubernetes.io/hostname"
PINNED = {"nodeSelector": {HOST: "node-1"}}
TOLERANT = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
_TERM = {"matchExpressions": [{"key": HOST, "operator": "Exists"}]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PICKY = {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [_TERM]}}}}


def web(pod=None, **options):
    return deployment(OLD, replicas=2, pod=pod, **options)


def another_manager_owns_it(ns):
    ns.apply(service(OLD), web(PINNED))
    ArgoCD(ns).apply(web())
    return f"nodeSelector.{HOST}", "that argocd-controller applied: field manager kubectl-client-side-apply holds it"


def it_was_never_in_last_applied(ns):
    ns.kubectl("create", objects=[service(OLD), web(TOLERANT)])
    ns.apply(web())
    return "tolerations.0", "its last-applied manifest: field manager kubectl-create holds it"


def a_failed_helm_revision_added_it(ns):
    ns.release(3, service(OLD), web())
    ns.release(3, obj.with_spec(service(OLD), type="Wrong"), web(PICKY), ok=False)
    ns.release(3, service(OLD), web())
    return f"affinity.nodeAffinity.{_REQUIRED}", "helm holds it, since the failed revision 2 of Helm release shop added"


@pytest.mark.parametrize(
    "cause", [another_manager_owns_it, it_was_never_in_last_applied, a_failed_helm_revision_added_it]
)
def test_it_is_reported_with_its_holder_and_removed_only_on_approval(plain, cause):
    path, holder = cause(plain)
    plain.rolled_out()
    assert scheduling(plain.get("Deployment"))
    trace = plain.watch()
    plain.opt_in()
    message, report = plain.reaches("AwaitingApproval"), plain.reports("FieldLeftOver")
    assert all(path in text and holder in text for text in (message, report))
    has_been_searched(plain)
    assert plain.phases() == ["AwaitingApproval"]
    trace.assert_pods_kept()

    plain.run_suggested(report)
    [plan] = plain.finished()
    assert scheduling(plain.get("Deployment")) == {}
    assert plan["status"]["restarts"] == 2
    trace.assert_one_rollout(2)
    assert trace.fewest_endpoints() == 2
    plain.assert_tidy()


def test_only_what_the_manifest_lacks_goes_and_undoing_puts_it_back(ns):
    declared = PINNED | TOLERANT
    ns.deploy(web(declared))
    extra = {"tolerations": [{"key": "spot", "operator": "Exists"}, *TOLERANT["tolerations"]]}
    ns.patch("deployment", "web", {"spec": {"template": {"spec": extra | PICKY}}})
    assert "kubectl-patch holds it" in ns.reaches("AwaitingApproval")
    ns.approve()
    [plan] = ns.finished()
    assert scheduling(ns.get("Deployment")) == declared
    ns.assert_tidy()
    ns.patch("migrationplan", obj.name(plan), {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    has_been_searched(ns)
    assert ns.phases() == ["RolledBack"]
    assert scheduling(ns.get("Deployment")) == PINNED | extra | PICKY
    ns.assert_tidy()


def test_the_plan_ends_when_the_manifest_takes_the_field_in(ns):
    it_was_never_in_last_applied(ns)
    ns.reaches("AwaitingApproval")
    ns.apply(web(TOLERANT))
    ns.finished("Superseded")
    assert scheduling(ns.get("Deployment")) == TOLERANT


def test_declared_required_and_unrecorded_fields_are_not_reported(plain):
    everything = PINNED | TOLERANT | PICKY
    plain.apply(web(everything, name="client"))
    plain.apply(web(everything, name="server"), flags=["--server-side"])
    plain.release(4, web(everything, name="helm"))
    plain.kubectl("create", objects=[web(everything, name="created"), web(PINNED, name="required")])
    plain.apply(web(name="required"))
    guards.policy(plain, "has(object.spec.template.spec.nodeSelector)", operations=("UPDATE",))
    plain.opt_in()
    has_been_searched(plain)
    assert plain.plans() == []


def test_a_hand_written_plan_whose_pods_do_not_start_is_undone(ns):
    trace = ns.deploy(service(OLD), web(PINNED))
    ns.apply(removal_plan("tolerations", name="nothing"))
    assert "has no tolerations" in ns.reaches("Blocked")
    ns.kubectl("delete", "migrationplan", "nothing")
    guards.policy(ns, "has(object.spec.nodeSelector)", resource="pods", operations=("CREATE",))
    ns.apply(removal_plan("nodeSelector", approved=True, timeoutSeconds=2))
    ns.finished("RolledBack")
    eventually(lambda: scheduling(ns.get("Deployment")) == PINNED)
    trace.assert_pods_kept()
