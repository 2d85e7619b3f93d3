import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.manifests import OLD, deployment
from kubemolt.api.plan import Spec
from kubemolt.deployers import kubectl
from kubemolt.detect import leftovers

KEYS = st.sampled_from(["disk", "kubernetes.io/arch", "a.b/c.d"])
RULES = st.dictionaries(st.sampled_from(["required", "preferred"]), st.just([{"weight": 1}]), min_size=1)
FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "nodeSelector": st.dictionaries(KEYS, st.sampled_from(["", "x"]), min_size=1),
        "tolerations": st.lists(KEYS, min_size=1, unique=True).map(lambda keys: [{"key": key} for key in keys]),
        "affinity": st.dictionaries(st.sampled_from(["nodeAffinity", "podAffinity"]), RULES, min_size=1),
    },
)


def found(fields, declared):
    applied = {kubectl.LAST_APPLIED: json.dumps(deployment(OLD, pod=declared))}
    return leftovers.of_apply(deployment(OLD, pod=fields, meta={"annotations": applied}))


@given(FIELDS, FIELDS)
def test_removing_what_is_found_leaves_all_that_is_declared_and_nothing_else(fields, declared):
    paths = [each.path for each in found(fields, declared)]
    rest = leftovers.without(fields, paths)
    assert found(rest, declared) == []
    assert [each.path for each in found(fields, rest)] == paths
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    assert Spec(target=target, remove=paths or None).remove == (paths or None)


@given(FIELDS)
def test_a_manifest_without_any_leaves_none(fields):
    assert leftovers.without(fields, [each.path for each in found(fields, {})]) == {}
    assert found(fields, fields) == []


@pytest.mark.parametrize(("depth", "is_read"), [(150, True), (700, False), (20_000, False)])
def test_a_last_applied_manifest_too_deep_to_walk_counts_as_none(depth, is_read):
    applied = {kubectl.LAST_APPLIED: '{"a":' * depth + "1" + "}" * depth}
    assert (kubectl.last_applied(deployment(OLD, meta={"annotations": applied})) is not None) == is_read
