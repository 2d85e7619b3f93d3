import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.manifests import NEW, OLD, service
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.detect.holds import next_selector
from kubemolt.planning.services import declared_by, with_hold

BRIDGE = {names.bridge_label("web"): "true"}
LABELS = st.dictionaries(st.sampled_from("abc"), st.sampled_from("xy"), min_size=1)


def pods(*all_labels, ready=True):
    status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
    return [
        {"metadata": {"name": str(index), "labels": each}, "status": status} for index, each in enumerate(all_labels)
    ]


def hold(declared, serving, **fields):
    return Hold(declared=declared, serving=serving, since=obj.now(), **fields)


def bridged(declared):
    return hold(declared, BRIDGE, follows=[OLD, NEW], expects={"web": NEW}, translated=NEW)


@pytest.mark.parametrize(
    ("held", "found", "state", "expected"),
    [
        (hold(NEW, OLD), pods(OLD), "", OLD),
        (hold(NEW, OLD), pods(NEW, ready=False), "", OLD),
        (hold(NEW, OLD), pods(OLD, NEW), "", NEW),
        (hold(NEW, OLD), pods(OLD, NEW), "moving", OLD),
        (hold(NEW, OLD), pods(OLD), "expired", NEW),
        (hold(NEW, OLD, pinned=True), pods(OLD), "expired", OLD),
        (bridged(NEW), pods(NEW | BRIDGE), "moving", BRIDGE),
        (bridged(NEW), pods(NEW | BRIDGE), "", NEW),
        (bridged(NEW), pods(NEW | BRIDGE, OLD | BRIDGE), "", BRIDGE),
        (bridged(NEW), pods(NEW | BRIDGE, OLD | BRIDGE), "expired", NEW),
        (bridged(OLD), pods(NEW | BRIDGE), "expired", NEW),
        (bridged(OLD), pods(NEW | BRIDGE, OLD | BRIDGE), "expired", BRIDGE),
        (bridged({"app": "green"}), pods(NEW | BRIDGE, {"app": "green"}), "moving", {"app": "green"}),
    ],
)
def test_the_selector_that_a_held_service_gets(held, found, state, expected):
    assert next_selector(held, found, moving=state == "moving", expired=state == "expired") == expected


@given(LABELS, LABELS, LABELS, st.lists(LABELS, min_size=1, max_size=4), st.booleans())
def test_a_service_that_nobody_changed_never_loses_a_pod(declared, after, translated, served, expired):
    held = hold(declared, BRIDGE, follows=[declared, after], expects={"web": after}, translated=translated)
    found = pods(*(each | BRIDGE for each in served))
    selector = next_selector(held, found, moving=False, expired=expired)
    assert all(selectors.selects(selector, obj.labels(pod)) for pod in found)


@pytest.mark.parametrize(
    ("sent", "manager", "expected"),
    [
        (OLD | NEW, "helm", NEW),
        (OLD, "helm", OLD),
        (OLD, "kubectl-annotate", NEW),
        (OLD, "a-load-balancer", NEW),
        ({"app": "green"}, "kubectl-patch", {"app": "green"}),
    ],
)
def test_what_an_update_to_a_held_service_asks_for(sent, manager, expected):
    held = hold(NEW, OLD, manager="helm")
    update = obj.with_spec(with_hold(service(OLD), held), selector=sent)
    assert declared_by(update, held, manager, is_noop=False) == expected


@pytest.mark.parametrize("text", ["", "[]", "{}", "[" * 100_000, '{"declared":{"a":"x,y"},"serving":{},"since":0}'])
def test_a_damaged_record_is_no_hold(text):
    assert Hold.of(service(OLD, meta={"annotations": {names.HOLD: text}})) is None
