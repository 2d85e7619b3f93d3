"""Flux's and Argo CD's sequence converges in one migration, and does not fight a held Service."""

import re

import pytest

from harness import guards
from harness.gitops import ArgoCD, Flux
from harness.manifests import NEW, OLD, V1, V2, deployment, service
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.cluster.errors import ApiError

TOOLS = pytest.mark.parametrize("tool", [Flux, ArgoCD])


def deployed(ns, tool, labels):
    loop = tool(ns)
    for each in (service(labels), deployment(labels)):
        loop.apply(each)
    ns.rolled_out()
    return loop, ns.watch()


def test_without_kubemolt_flux_fails_at_its_dry_run(plain):
    flux, _ = deployed(plain, Flux, OLD)
    result = flux.diff([deployment(NEW)])
    assert result.returncode > 1 and "field is immutable" in result.stderr


@TOOLS
@pytest.mark.parametrize(("old", "new", "image"), [(OLD, NEW, "web:1"), (V1, V2, "web:2")], ids=["labels", "image"])
def test_it_converges_in_one_migration(ns, tool, old, new, image):
    loop, trace = deployed(ns, tool, old)
    wanted = service(new), deployment(new, image=image, start=1 if image == "web:2" else 0)
    assert loop.reconcile(*wanted) == ["Service", "Deployment"]
    # Self-healing goes on during the rollout.
    eventually(lambda: loop.reconcile(*wanted) == [] and ns.phases() == ["Succeeded"])
    assert loop.reconcile(*wanted) == []
    assert obj.pod_labels(ns.get("Deployment")) == obj.selector(ns.get("Service")) == new
    assert len(trace.added_pods()) == (3 if image == "web:2" else 0)
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@TOOLS
def test_a_change_to_a_selector_alone_does_not_look_synced(ns, tool):
    loop, trace = deployed(ns, tool, V1)
    narrower = deployment(V1, selector={"matchLabels": OLD})
    assert loop.differing([service(V2), narrower]) == [service(V2), narrower]
    assert loop.reconcile(service(V1), narrower) == ["Deployment"]
    ns.finished()
    assert loop.reconcile(service(V1), narrower) == []
    trace.assert_pods_kept()


@TOOLS
@pytest.mark.parametrize("behind", ["Deployment", "Service"])
def test_a_held_service_is_not_fought(new_namespace, tool, behind):
    ns = new_namespace(names.PLAN if behind == "Deployment" else names.AUTO)
    loop, trace = deployed(ns, tool, OLD)
    declared = service(NEW if behind == "Deployment" else OLD)
    if behind == "Deployment":
        with pytest.raises(ApiError, match="waits for approval"):
            loop.reconcile(declared, deployment(NEW))
        eventually(lambda: '"pinned":true' in obj.annotations(ns.get("Service"))[names.HOLD])
    else:
        loop.reconcile(declared, deployment(NEW))
        ns.stalls()
    held = eventually(lambda: (live := ns.get("Service")) and names.FIELD_MANAGER not in obj.managers(live) and live)
    assert loop.differing([declared]) == []
    loop.apply(declared)
    assert obj.as_manifest(ns.get("Service")) == obj.as_manifest(held)
    assert loop.differing([service(V2)]) == [service(V2)]
    assert trace.fewest_endpoints() == 3


def test_a_refusal_gives_flux_no_cause_to_force_a_deletion(ns):
    flux, _ = deployed(ns, Flux, OLD)
    guards.policy(ns, "false", operations=("DELETE",))
    refusal = flux.diff([deployment(NEW)]).stderr
    assert "cannot migrate it safely" in refusal
    assert not re.search(r"is\simmutable|immutable\sfield", refusal)
