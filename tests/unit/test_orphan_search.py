"""Over generated namespaces: exactly the orphans are found, and one without doubts serves nobody alone."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.manifests import deployment, migration_plan, rollout, service
from kubemolt import kinds
from kubemolt.api import argo, names, selectors
from kubemolt.api import objects as obj
from kubemolt.detect import doubts, orphans
from kubemolt.detect.inventory import Inventory
from kubemolt.planning import retirement

NOW = datetime(2030, 1, 1, tzinfo=UTC)
MAKERS = {kinds.DEPLOYMENT: "kube-controller-manager", kinds.ROLLOUT: "rollouts-controller"}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
STRANGER = {"kind": "Experiment", "name": "other", "uid": "other", "controller": True}


def written_by(manager):
    return [{"manager": manager, "fieldsV1": {"f:spec": {"f:selector": {}}, "f:metadata": {"f:generateName": {}}}}]


class Family:
    """A healthy workload with one running revision, and a second ReplicaSet that a test makes something of."""

    def __init__(self, kind, name, replicas):
        self.kind, self.name, self.services, self.rules, self.plans = kind, name, [], [], []
        labels = {"app": name, "version": "v2"}
        self.workload = (deployment if kind is kinds.DEPLOYMENT else rollout)(labels, name=name, replicas=2)
        self.workload["metadata"] |= {"uid": name, "generation": 1, "creationTimestamp": "2029-02"}
        self.workload["status"] = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 2)
        self.workload["status"] |= {
            "observedGeneration": 1,
            "phase": "Healthy",
        }
        if kind is kinds.ROLLOUT:
            self.report(stableRS="new", currentPodHash="new")
        self.current, self.old = self.revision("new", labels, 2), self.revision(f"{name}0", {"app": name}, replicas)
        self.own(self.current)
        self.pods = self.pods_of(self.current) + self.pods_of(self.old)
        self.keeps_old = True

    def revision(self, value, labels, replicas):
        labels = labels | {self.kind.hash_label: value}
        name, annotations = f"{self.name}-{value}", {self.kind.revision_annotation: "1"}
        meta = {
            "uid": name,
            "labels": labels,
            "annotations": annotations,
            "managedFields": written_by(MAKERS[self.kind]),
        }
        return deployment(dict(labels), name=name, replicas=replicas, meta=meta) | {"kind": "ReplicaSet"}

    def pods_of(self, owner):
        metadata = {"generateName": f"{obj.name(owner)}-", "managedFields": written_by("kube-controller-manager")}
        metadata["creationTimestamp"] = "2029-01"
        metadata |= {"labels": obj.pod_labels(owner), "ownerReferences": [obj.controller_reference(owner)]}
        pod = {"kind": "Pod", "spec": obj.template(owner)["spec"], "status": READY}
        names_ = (f"{obj.name(owner)}-{index}" for index in range(obj.replicas(owner)))
        return [pod | {"metadata": metadata | {"name": name, "uid": name}} for name in names_]

    @property
    def old_hash(self):
        return {self.kind.hash_label: f"{self.name}0"}

    def own(self, replica_set):
        replica_set["metadata"]["ownerReferences"] = [obj.controller_reference(self.workload)]

    def annotate(self, key, value):
        self.old["metadata"]["annotations"][key] = value

    def report(self, **status):
        self.workload["status"] |= status

    def edit(self, **metadata):
        for each in (self.old, *self.pods[2:]):
            each["metadata"] |= metadata

    def loosen_pods(self):
        self.keeps_old = False
        self.edit(ownerReferences=[])

    def blank_deadline(self):
        self.own(self.old)
        self.annotate(argo.SCALE_DOWN_DEADLINE, "")


LEFT_BEHIND = {"released": lambda family: None, "pods": Family.loosen_pods, "stuck": Family.blank_deadline}
RUNNING = {"status": {"phase": "Running"}}
FOR_ANY = {
    "made by hand": lambda f: f.edit(managedFields=written_by("kubectl-create")),
    "of unknown making": lambda f: f.edit(managedFields=[]),
    "another controller's": lambda f: f.edit(ownerReferences=[STRANGER]),
    "being deleted": lambda f: f.edit(deletionTimestamp="2030-01-01T00:00:00Z"),
    "ignored": lambda f: f.edit(annotations=obj.annotations(f.old) | {names.IGNORE: "true"}),
    "its workload is ignored": lambda f: f.workload["metadata"].update(annotations={names.IGNORE: "true"}),
    "migrating": lambda f: f.plans.append(migration_plan({}, target=f.name) | RUNNING),
    "the goal of a rename": lambda f: f.plans.append(migration_plan({}, target="x", newName=f.name) | RUNNING),
    "in a Service": lambda f: f.services.append(service(f.old_hash)),
    "in a subset": lambda f: f.rules.append(service({}) | {"spec": {"subsets": [{"labels": f.old_hash}]}}),
}
FOR_REPLICA_SETS = {
    "history": lambda f: (f.own(f.old), f.old["spec"].update(replicas=0)),
    "draining": lambda f: (f.own(f.old), f.old["metadata"]["annotations"].pop(argo.SCALE_DOWN_DEADLINE, None)),
    "reserved": lambda f: f.annotate(names.RESERVED_FOR, "Deployment/other"),
    "deadline ahead": lambda f: f.annotate(argo.SCALE_DOWN_DEADLINE, (NOW + timedelta(seconds=1)).isoformat()),
    "deadline unreadable": lambda f: f.annotate(argo.SCALE_DOWN_DEADLINE, "soon"),
}
FOR_ROLLOUTS = {
    "stable": lambda f: f.report(stableRS=f"{f.name}0", currentPodHash=f"{f.name}0"),
    "active": lambda f: f.report(blueGreen={"activeSelector": f"{f.name}0"}),
    "preview": lambda f: f.report(blueGreen={"previewSelector": f"{f.name}0"}),
    "weighted": lambda f: f.report(canary={"weights": {"additional": [{"podTemplateHash": f"{f.name}0"}]}}),
    "in an update": lambda f: f.report(currentPodHash="newer"),
    "aborted": lambda f: f.report(abort=True),
    "paused by a step": lambda f: f.report(pauseConditions=[{"reason": "CanaryPauseStep"}]),
    "paused by hand": lambda f: f.workload["spec"].update(paused=True),
    "analysed": lambda f: f.report(blueGreen={"postPromotionAnalysisRunStatus": {"status": "Running"}}),
    "in an experiment": lambda f: f.report(canary={"currentExperiment": "other"}),
}
ADOPTABLE = {"adoptable": lambda f: f.workload["spec"].update(selector={"matchLabels": {"app": f.name}})}


@st.composite
def families(draw, name):
    """A family, and whether it has an orphan."""
    kind = draw(st.sampled_from(kinds.REPLICATED))
    how = draw(st.sampled_from([each for each in LEFT_BEHIND if each != "stuck" or kind is kinds.ROLLOUT]))
    family = Family(kind, name, draw(st.integers(1, 3)))
    LEFT_BEHIND[how](family)
    excuses = FOR_ANY | (FOR_REPLICA_SETS if how != "pods" else {}) | (FOR_ROLLOUTS if kind is kinds.ROLLOUT else {})
    excuses |= ADOPTABLE if how == "released" else {}
    excuse = draw(st.sampled_from([*excuses, *[None] * 8]))
    if excuse:
        excuses[excuse](family)
    for selector in draw(st.lists(st.sampled_from([{"app": name}, {"version": "v2"}, {}]), max_size=2)):
        family.services.append(service(selector))
    for pod in draw(st.lists(st.sampled_from(family.pods), max_size=2)):
        pod["status"] = {}
    return family, excuse is None


def inventory_of(*members):
    def every(part):
        return [each for family in members for each in part(family)]

    return Inventory(
        time=NOW,
        replica_sets=every(lambda f: [f.current, *[f.old] * f.keeps_old]),
        pods=every(lambda f: f.pods),
        workloads=every(lambda f: [f.workload]),
        services=every(lambda f: f.services),
        autoscalers=[],
        budgets=[],
        destination_rules=every(lambda f: f.rules),
        plans=every(lambda f: f.plans),
    )


NAMESPACES = st.tuples(*map(families, ("web", "web-api", "shop")))


@settings(max_examples=400)
@given(NAMESPACES)
def test_exactly_the_orphans_are_found(drawn):
    found = orphans.find(inventory_of(*(family for family, _ in drawn)))
    expected = {obj.name(family.old): obj.title(family.workload) for family, has_orphan in drawn if has_orphan}
    assert {each.name: str(each.origin) for each in found} == expected


@given(NAMESPACES)
def test_retiring_all_that_is_beyond_doubt_empties_no_service(drawn):
    inventory = inventory_of(*(family for family, _ in drawn))
    certain = [each for each in orphans.find(inventory) if not doubts.about(each, inventory)]
    gone = {obj.uid(pod) for each in certain for pod in each.pods}
    for each in inventory.services:
        served = {
            obj.uid(pod)
            for pod in filter(obj.is_ready, inventory.pods)
            if selectors.selects(obj.selector(each), obj.labels(pod))
        }
        assert not served or served - gone


def doubts_about(family):
    inventory = inventory_of(family)
    return doubts.about(*orphans.find(inventory), inventory)


def test_loose_pods_younger_than_their_workload_may_be_quarantined():
    family = Family(kinds.DEPLOYMENT, "web", 1)
    family.loosen_pods()
    assert doubts_about(family) == []
    family.edit(creationTimestamp="2029-03")
    assert "may have set these pods aside" in doubts_about(family)[0]


def test_a_revision_on_its_way_out_vouches_for_nothing():
    family = Family(kinds.ROLLOUT, "web", 2)
    family.edit(labels=obj.labels(family.old) | {"tier": "old"})
    family.services.append(service({"tier": "old"}))
    leaving = family.revision("leaving", {"tier": "old"}, 2)
    family.own(leaving)
    inventory = inventory_of(family)
    inventory.replica_sets.append(leaving)
    inventory.pods.extend(family.pods_of(leaving))
    assert doubts.about(*orphans.find(inventory), inventory) == ["Service web depends on its pods"]


@pytest.mark.parametrize("port", ["admin", 9000])
def test_a_port_that_the_successor_lacks_is_a_doubt(port):
    family = Family(kinds.DEPLOYMENT, "web", 2)
    family.services.append(obj.with_spec(service({"app": "web"}), ports=[{"port": 80, "targetPort": port}]))
    assert doubts_about(family) == []
    family.pods[2]["spec"]["containers"][0]["ports"] = [{"name": "admin", "containerPort": 9000}]
    assert doubts_about(family) == ["Service web depends on its pods"]


@given(st.integers(1, 6), st.integers(0, 8), st.integers(0, 8), st.integers(0, 3))
def test_a_scale_down_keeps_a_budget_whose_status_is_stale(replicas, desired, allowed, unready):
    family = Family(kinds.DEPLOYMENT, "web", replicas)
    for pod in family.pods[2 : 2 + unready]:
        pod["status"] = {}
    status = {"observedGeneration": 1, "desiredHealthy": desired, "disruptionsAllowed": allowed}
    covering = {
        "kind": "PodDisruptionBudget",
        "metadata": {"generation": 1},
        "spec": {"selector": {}},
        "status": status,
    }
    inventory = replace(inventory_of(family), budgets=[covering])
    stopped = retirement.may_stop(*orphans.find(inventory), inventory) - min(unready, replicas)
    ready = sum(map(obj.is_ready, family.pods))
    assert stopped == max(0, min(ready - 2, ready - desired, allowed))
