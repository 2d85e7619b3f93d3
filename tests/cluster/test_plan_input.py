"""A malformed or oversized plan is refused, with the field named and nothing changed."""

import random

import pytest

from harness.manifests import NEW, OLD, deployment, migration_plan, rename_plan, retire_plan
from kubemolt.api import objects as obj


def term(**fields):
    return {"matchExpressions": [{"key": "app"} | fields]}


MALFORMED = [
    ("spec.target", {"target": None}),
    ("spec.target.kind", {"target": {"apiVersion": "apps/v1", "kind": "Pod", "name": "web"}}),
    ("spec.target.name", {"target": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "../web; rm"}}),
    ("spec.selector", {"selector": None}),
    ("spec.selector", {"selector": {"matchLabels": {}}}),
    ("spec.selector.matchLabels", {"selector": {"matchLabels": {"a b": "x"}}}),
    ("spec.selector.matchLabels.app", {"selector": {"matchLabels": {"app": "x,y=z"}}}),
    ("spec.selector.matchLabels.app", {"selector": {"matchLabels": {"app": 1.0}}}),
    ("spec.selector.matchExpressions", {"selector": term(operator="In")}),
    ("spec.selector.matchExpressions", {"selector": term(operator="Exists", values=["x"])}),
    ("spec.selector.matchExpressions[0].operator", {"selector": term(operator="Near")}),
    ("spec.strategy", {"strategy": "Teleport"}),
    ("spec.newName", {"strategy": "Rename"}),
    ("spec.newName", {"newName": "shop"}),
    ("spec.newName", {"strategy": "Rename", "newName": "web"}),
    ("spec.pods", {"strategy": "Rename", "newName": "shop", "pods": "Replace"}),
    ("spec.target.apiVersion", {"target": {"apiVersion": "apps/v1", "kind": "Rollout", "name": "web"}}),
    ("spec.strategy", {"strategy": "Retire", "selector": None}),
    ("spec.strategy", retire_plan("web-abc")["spec"]),
    ("spec.strategy", retire_plan("web-abc", strategy="Recreate")["spec"]),
    ("spec.timeoutSeconds", {"timeoutSeconds": 0}),
    ("spec.aproved", {"aproved": True}),
]


def test_a_malformed_plan_is_refused_by_kubectl_apply(ns):
    for field, spec in MALFORMED:
        assert field in ns.apply(obj.with_spec(migration_plan(NEW), **spec), ok=False).stderr, spec
    assert not ns.plans()


UNWORKABLE = {
    "spec.replicas": migration_plan(NEW, fields={"replicas": -1}),
    'unknown field "spec.tempalte"': migration_plan(NEW, fields={"tempalte": {}}),
    "spec.fields is refused": migration_plan(NEW, fields={"template": "text"}),
    "use spec.selector": migration_plan(NEW, fields={"selector": {}}),
    "labels do not match": obj.with_spec(migration_plan(NEW), selector=term(operator="In", values=["x"])),
    "changes no immutable field": migration_plan(OLD, fields={"replicas": 1}),
    "pod-template-hash": migration_plan({"pod-template-hash": "x"}),
    "Deployment absent does not exist": rename_plan(NEW, target="absent"),
}


@pytest.mark.parametrize("reason", UNWORKABLE)
def test_a_plan_that_the_schema_cannot_judge_is_blocked(ns, reason):
    ns.deploy(deployment(OLD))
    before = ns.versions()
    ns.apply(obj.with_spec(UNWORKABLE[reason], approved=True))
    assert reason in ns.reaches("Blocked")
    assert ns.versions() == before


def test_kubectl_explains_a_field(ns):
    assert "Replace stops all" in " ".join(ns.kubectl("explain", "migrationplan.spec.pods").stdout.split())


def large(labels, kilobytes, image="web:1"):
    noise = random.Random(0).randbytes(kilobytes * 500).hex()
    container = {"name": "web", "image": image, "env": [{"name": "NOISE", "value": noise}]}
    return deployment(labels, replicas=1, pod={"containers": [container]})


def test_a_very_large_deployment_with_history_fits(ns):
    for number in range(5):
        trace = ns.deploy(large(OLD, 400, f"web:{number}"), flags=["--server-side"])
    ns.apply(large(NEW, 400, "web:4"), flags=["--server-side"])
    ns.finished()
    assert len(ns.find("ReplicaSet")) == 5
    trace.assert_pods_kept()


def test_one_that_does_not_fit_is_refused_before_anything_changes(ns):
    ns.deploy(large(OLD, 900), flags=["--server-side"])
    before = ns.versions()
    assert "the limit is" in ns.apply(large(NEW, 900), flags=["--server-side"], ok=False).stderr
    assert ns.versions() == before
