import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.manifests import NEW, OLD, V1, V2, deployment
from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.detect.change import Change, labels_following
from kubemolt.planning import masking

KEYS, VALUES = st.sampled_from("abcd"), st.sampled_from(["x", "y", ""])


@st.composite
def workloads(draw):
    labels = draw(st.dictionaries(KEYS, VALUES, min_size=1))
    selector = {"matchLabels": {key: labels[key] for key in draw(st.sets(st.sampled_from(sorted(labels)), min_size=1))}}
    for key in sorted(draw(st.sets(KEYS, max_size=2))):
        present = [{"operator": "Exists"}, {"operator": "In", "values": [labels.get(key), "z"]}]
        term = draw(
            st.sampled_from(
                present if key in labels else [{"operator": "DoesNotExist"}, {"operator": "NotIn", "values": ["x"]}]
            )
        )
        selector.setdefault("matchExpressions", []).append({"key": key} | term)
    return deployment(labels, selector=selector)


def change_of(old, new):
    return Change.of(old, obj.selector(new), obj.template(new))


@given(workloads(), workloads())
def test_a_masked_update_is_valid_and_unmasks_to_itself(live, wanted):
    masked = masking.mask(wanted, live, {"selector": obj.selector(wanted)}, obj.digest)
    assert obj.selector(masked) == obj.selector(live)
    assert selectors.matches(obj.selector(masked), obj.pod_labels(masked))
    assert masking.unmask(masked, obj.digest) == wanted
    assert masking.unmask(masked, lambda content: obj.digest(content, "another key")) is None


@given(workloads(), workloads(), st.dictionaries(KEYS, VALUES))
def test_relabelling_satisfies_the_new_selector_and_can_be_repeated(old, new, labels):
    change = change_of(old, new)
    relabelled = change.relabel(labels)
    assert selectors.matches(change.selector, relabelled)
    assert change.relabel(relabelled) == relabelled
    assert obj.without(relabelled, *change.keys) == obj.without(labels, *change.keys)


@given(workloads(), workloads())
def test_undoing_restores_the_labels_and_restarts_no_more_than_doing(old, new):
    change, labels = change_of(old, new), obj.pod_labels(old)
    assert change.reversed().relabel(change.relabel(labels)) == labels
    assert change.reversed().rolls == change.rolls


@pytest.mark.parametrize("marker", ["", "{", "[]", "null", '{"selector": 1, "podLabels": {}}', "[" * 100_000])
def test_a_malformed_marker_is_not_read(marker):
    assert masking.unmask(deployment(OLD, meta={"annotations": {"kubemolt.dev/wanted": marker}}), obj.digest) is None


FIELD = {"fieldRef": {"fieldPath": "metadata.labels['version']"}}
ALL_LABELS = {"downwardAPI": {"items": [{"fieldRef": {"fieldPath": "metadata.labels"}}]}}


def mounting(volume, **mount):
    return {"volumes": [{"name": "labels"} | volume], "containers": [{"volumeMounts": [{"name": "labels"} | mount]}]}


def spreading_by(key):
    term = {"podAffinityTerm": {"matchLabelKeys": [key]}}
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}}


@pytest.mark.parametrize(
    ("pod", "rolls"),
    [
        ({}, False),
        ({"initContainers": [{"env": [{"valueFrom": FIELD}]}]}, True),
        ({"containers": [{"env": [{"value": "metadata.labels['version']"}]}]}, False),
        (mounting(ALL_LABELS), False),
        (mounting(ALL_LABELS, subPath="labels"), True),
        (mounting({"projected": {"sources": [ALL_LABELS]}}, subPath="labels"), True),
        (spreading_by("version"), True),
        (spreading_by("app"), False),
    ],
)
def test_pods_roll_only_if_they_copied_a_changed_label(pod, rolls):
    assert change_of(deployment(V1, pod=pod), deployment(V2, pod=pod)).rolls == rolls


def test_the_short_form_replaces_only_the_selectors_labels():
    live = deployment(V1, selector={"matchLabels": OLD})
    assert labels_following({"matchLabels": NEW}, live) == NEW | {"version": "v1"}
    assert labels_following({"matchExpressions": [{"key": "app", "operator": "Exists"}]}, live) == V1


@pytest.mark.parametrize("labels", [{"a": "x,b=y"}, {"a in (x)": ""}, {"a": "x\n"}, {"a": "x" * 64}, {"": "x"}])
def test_text_that_is_no_label_never_becomes_a_query(labels):
    with pytest.raises(ValueError, match="not valid labels"):
        selectors.as_query(labels)
