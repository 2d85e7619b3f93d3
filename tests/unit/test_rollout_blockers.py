import pytest

from harness.manifests import OLD, rollout
from kubemolt.kinds import ROLLOUT

PROMOTED = {"stableRS": "a", "currentPodHash": "a"}
MIDWAY = {"stableRS": "a", "currentPodHash": "b"}
WINDOW = {"rollbackWindow": {"revisions": 3}}


def canary(**fields):
    return {"strategy": {"canary": fields}}


@pytest.mark.parametrize(
    ("spec", "status", "rolls", "cause"),
    [
        ({}, MIDWAY, False, None),
        (WINDOW, MIDWAY, False, "rollbackWindow"),
        (WINDOW, MIDWAY, True, None),
        (WINDOW, PROMOTED, False, None),
        (canary(trafficRouting={"nginx": {}}), MIDWAY, False, "splits traffic"),
        (canary(trafficRouting={"nginx": {}}), PROMOTED, False, None),
        (canary(trafficRouting={"smi": {}}), PROMOTED, False, "TrafficSplit"),
        (canary(canaryMetadata={"labels": {"app": "canary"}}), PROMOTED, True, "overrides a label"),
        (canary(canaryMetadata={"labels": {"role": "canary"}}), PROMOTED, True, None),
        ({}, MIDWAY | {"canary": {"currentExperiment": "x"}}, False, "experiment"),
    ],
)
def test_a_recreate(spec, status, rolls, cause):
    found = ROLLOUT.blockers(
        rollout(OLD, **spec) | {"status": status}, [], rolls=rolls, replaces_pods=False, renames=False
    )
    assert [cause in each for each in found] == [True] * bool(cause)


@pytest.mark.parametrize(("status", "rolls", "cause"), [(PROMOTED, True, "canary steps"), (MIDWAY, False, "middle")])
def test_a_rename(status, rolls, cause):
    [found] = ROLLOUT.blockers(rollout(OLD) | {"status": status}, [], rolls=rolls, replaces_pods=False, renames=True)
    assert cause in found
