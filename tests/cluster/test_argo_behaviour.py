"""What Argo Rollouts does without kubemolt. The real controller and the stand-in both have to pass."""

import pytest

from harness.argo import rollouts
from harness.manifests import BLUE_GREEN, NEW, OLD, borrowing_rollout, deployment, rollout, service
from harness.waiting import eventually
from kubemolt.api import argo as argo_names
from kubemolt.api import objects as obj


@pytest.fixture
def plain(plain, argo):
    return plain


def test_from_1_9_the_selector_is_immutable(plain, argo):
    if not argo.is_immutable:
        pytest.skip("this is the CRD of 1.8")
    plain.apply(rollout(OLD))
    assert ".spec.selector is immutable" in plain.apply(rollout(NEW), ok=False).stderr


def test_up_to_1_8_a_new_selector_strands_the_pods_and_skips_the_canary(plain, mutable_selector):
    rollouts.deploy(plain, rollout(OLD))
    plain.apply(rollout(NEW, image="web:2"))
    plain.rolled_out()
    assert plain.images() == ["web:1", "web:1", "web:2", "web:2"]
    assert sorted(len(obj.owners(each)) for each in plain.find("ReplicaSet")) == [0, 1]


def test_a_borrowed_selector_strands_them_on_any_version(plain):
    rollouts.deploy(plain, deployment(OLD, replicas=0), borrowing_rollout())
    plain.kubectl("replace", "--force", objects=[deployment(NEW, replicas=0)])
    # It notices a Deployment by its generation, which has not changed.
    plain.kubectl("annotate", "rollout/web", "look=again")
    eventually(lambda: len(plain.pods()) == 4)
    assert [obj.replicas(each) for each in plain.find("ReplicaSet") if not obj.owners(each)] == [2]


def test_it_rejects_a_service_with_other_labels_and_lets_go_of_it_when_the_rollout_is_gone(plain):
    rollouts.deploy(plain, *rollouts.services(OLD), rollout(OLD, strategy=BLUE_GREEN))
    plain.apply(service(OLD | {"other": "label"}))
    eventually(lambda: rollouts.status(plain)["phase"] == "Degraded")
    plain.kubectl("delete", "rollout/web")
    eventually(lambda: rollouts.steered_to(plain) is None)


def test_it_leaves_alone_a_rollout_of_another_instance(plain):
    plain.apply(rollout(OLD, meta={"labels": {argo_names.INSTANCE: "other"}}), rollout(NEW, name="seen"))
    eventually(lambda: obj.dig(plain.get("Rollout", "seen"), "status", "phase") == "Healthy")
    assert rollouts.status(plain) == {}
