"""When the cluster bears a Helm record out."""

import pytest

from harness.manifests import NEW, OLD, V1, V2, deployment, service
from kubemolt.api import objects as obj
from kubemolt.deployers import helm
from kubemolt.detect import drift
from kubemolt.detect.inventory import Inventory


def revision(status, *objects):
    labels = {"name": "shop", "version": "2", "status": status}
    return helm.Revision({"metadata": {"labels": labels}}, list(objects), False, False, False)


def live(manifest, release="shop"):
    spec = manifest["spec"] | ({"ports": [{"targetPort": 80}]} if manifest["kind"] == "Service" else {})
    annotations = {"meta.helm.sh/release-name": release}
    written = [{"time": "2", "fieldsV1": {"f:spec": {"f:selector": {}}}}]
    return obj.with_metadata(
        manifest | {"spec": spec}, managedFields=written, uid=obj.title(manifest), annotations=annotations
    )


def found(old, wanted, selector, *, status="failed", served=None, since="1", services=(), workloads=()):
    target = live(deployment(old))
    around = Inventory(obj.now(), [], [], [target, *workloads], [live(service(selector)), *services], [], [], [], [])
    before = revision("deployed", service(served or old))
    return drift.of_release(target, revision(status, service(selector), wanted), before, since, around)


def labels(result):
    return obj.labels(result.fields["template"])


def test_only_the_labels_that_are_selected_by_are_taken_from_the_record():
    wanted = deployment(NEW | {"chart": "2", "role": "admin"}, selector={"matchLabels": NEW}, image="web:2")
    result = found(OLD | {"chart": "1"}, wanted, NEW, served=OLD)
    assert result.doubts == []
    assert "web:2" not in str(result.fields)
    assert labels(result) == NEW | {"chart": "1"}


def test_a_label_that_leaves_the_selector_keeps_its_value_unless_the_service_needs_the_new_one():
    wanted = deployment(V2, selector={"matchLabels": OLD})
    assert labels(found(V1, wanted, OLD)) == V1
    assert labels(found(V1, wanted, V2)) == V2


EXPRESSION = {"matchLabels": NEW, "matchExpressions": [{"key": "canary", "operator": "DoesNotExist"}]}
FRONT = NEW | {"tier": "front"}
DOUBTS = {
    "and no Service has lost": lambda: found(OLD, deployment(NEW), NEW, since="3"),
    "Service old of the same release still": lambda: found(
        OLD, deployment(NEW), NEW, services=[live(service(OLD, name="old"))]
    ),
    "would match the pods of Deployment db": lambda: found(
        V1, deployment(V2, selector={"matchLabels": OLD}), V2, workloads=[live(deployment(OLD, name="db"), "other")]
    ),
    "no Service has lost its pods": lambda: found(OLD, deployment(NEW), NEW, served={"app": "other"}),
    "the selector's expressions": lambda: found(OLD, deployment(NEW, selector=EXPRESSION), NEW),
    "asks for tier=front": lambda: found(OLD, deployment(FRONT), NEW),
    "would join Service other": lambda: found(
        OLD, deployment(FRONT), FRONT, services=[live(service({"tier": "front"}, name="other"), release="other")]
    ),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt(doubt):
    [only] = DOUBTS[doubt]().doubts
    assert doubt in only


def test_a_sibling_that_fits_the_service_worse_is_no_doubt():
    assert found(OLD, deployment(NEW), NEW, workloads=[live(deployment(OLD, name="worker"))]).doubts == []


def test_a_service_that_is_shared_with_a_sibling_is_no_doubt_beside_one_of_its_own():
    old, new = OLD | {"role": "master"}, NEW | {"role": "master"}
    target, replica = live(deployment(old)), live(deployment(OLD | {"role": "replica"}, name="replica"))
    wanted = [service(new), service(NEW, name="all")]
    before = revision("deployed", service(old), service(OLD, name="all"))
    for sibling in (replica, obj.with_pod_labels(replica, NEW | {"role": "replica"})):
        around = Inventory(obj.now(), [], [], [target, sibling], list(map(live, wanted)), [], [], [], [])
        assert drift.of_release(target, revision("failed", *wanted, deployment(new)), before, "1", around).doubts == []


def test_a_label_without_a_value_hides_no_drift():
    assert found(OLD, deployment(NEW | {"version": None}, selector={"matchLabels": NEW}), NEW).doubts == []


def test_a_deployed_revision_counts_only_while_its_service_is_down():
    assert found(OLD, deployment(NEW), NEW, status="deployed").doubts == []
    assert found(OLD, deployment(NEW), OLD, status="deployed") is None


@pytest.mark.parametrize(
    "spec",
    [
        None,
        {"selector": ["app"]},
        {"selector": {}, "template": {"metadata": {"labels": NEW}}},
        {"selector": {"matchLabels": NEW}, "template": {"metadata": {"labels": OLD}}},
        {"selector": {"matchLabels": {"a,b": "c"}}, "template": {"metadata": {"labels": {"a,b": "c"}}}},
        {"selector": {"matchLabels": {"a": 1}}, "template": {"metadata": {"labels": {"a": 1}}}},
    ],
)
def test_a_manifest_that_is_invalid_is_no_drift(spec):
    assert drift.wanted(live(deployment(OLD)), {"spec": spec}) is None
