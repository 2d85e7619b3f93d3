"""What released versions stored opens whole. The files were taken from a cluster in the middle of migrations."""

import base64
import json
import lzma
from pathlib import Path

import pytest

from harness.manifests import NEW, OLD, V2
from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.hold import Hold
from kubemolt.api.snapshot import Remains, Removal, Snapshot
from kubemolt.planning.families import migration_of

STORED = Path(__file__).parents[1] / "stored"


def load(name):
    return json.loads((STORED / f"{name}.json").read_text())


def assert_whole(read, stored):
    assert {key: read[key] for key in stored} == stored


def read_whole(name, model):
    stored = load(name)
    status = plan.status_of(stored)
    assert_whole(plan.spec_of(stored).to_json(), stored["spec"])
    assert_whole(status.to_json(), stored["status"])
    snapshot = model.decode(status.snapshot)
    assert_whole(snapshot.model_dump(by_alias=True), json.loads(lzma.decompress(base64.b64decode(status.snapshot))))
    return snapshot


@pytest.mark.parametrize(
    ("name", "destination", "labels"),
    [
        ("plan-for-an-update-1", "web", V2),
        ("plan-renaming-1", "shop", NEW),
        ("plan-undoing-1", "web", OLD),
        ("plan-for-a-rollout-1", "web", V2),
        ("plan-following-1", "web", NEW),
        ("plan-for-a-stateful-set-1", "web", NEW),
        ("plan-for-a-stuck-release-1", "web", NEW),
        ("plan-for-a-job-1", "web", {}),
        ("plan-for-a-service-1", "web", {}),
    ],
)
def test_a_running_plan(name, destination, labels):
    migration = migration_of(read_whole(name, Snapshot), undoing=bool(plan.status_of(load(name)).undo_steps))
    assert (obj.name(migration.destination), migration.change.labels) == (destination, labels)


@pytest.mark.parametrize("name", ["plan-retiring-1", "plan-evicting-1"])
def test_a_plan_that_is_retiring(name):
    remains = read_whole(name, Remains)
    assert bool(remains.replica_set) != bool(remains.pods)


def test_a_plan_that_is_removing_fields():
    assert read_whole("plan-removing-1", Removal).scheduling == {}


def test_a_bridged_service():
    stored = load("service-bridged-1")
    hold = Hold.of(stored)
    for key in (names.HOLD, names.BRIDGE):
        assert_whole(hold.to_json(), json.loads(obj.annotations(stored)[key]))
    assert hold.label == obj.labels(stored)[names.HELD]


def test_a_workload_that_awaits_its_update():
    awaiting = Awaiting.of({"metadata": {"labels": {names.AWAITING: "0123456789.abcdefabcd.100"}}})
    assert awaiting == Awaiting("0123456789", "abcdefabcd", resume=True, changes_template=False, expired=False)
