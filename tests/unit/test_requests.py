from decimal import Decimal

import pytest

from kubemolt.api import quantities
from kubemolt.api.values import are_same
from kubemolt.planning.retirement import requested


def container(cpu, kind="requests", **fields):
    return {"resources": {kind: {"cpu": cpu}}} | fields


@pytest.mark.parametrize(
    ("text", "value"),
    [("500m", "0.5"), (0.5, "0.5"), (".5", "0.5"), ("1Ki", "1024"), ("1k", "1000"), ("1e3", "1000"), ("2E", "2e18")],
)
def test_a_quantity(text, value):
    assert quantities.parse(text) == Decimal(value)


@pytest.mark.parametrize("text", ["", "1K", "m", "1 Gi", None, "1e999999"])
def test_what_is_no_quantity(text):
    assert quantities.parse(text) is None


@pytest.mark.parametrize(
    ("size", "text"),
    [("0", "0"), ("2048Mi", "2Gi"), ("1G", "954Mi"), ("1000", "1000"), ("1e42", f"{10**42 // 2**40}Ti")],
)
def test_memory_is_written_as_people_do(size, text):
    assert quantities.as_memory(quantities.parse(size)) == text


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        ({"containers": [container("1"), container("2", "limits"), {}]}, 3),
        ({"containers": [container("1")], "initContainers": [container("4")]}, 4),
        ({"containers": [container("1")], "initContainers": [container("2", restartPolicy="Always")]}, 3),
        ({"containers": [{}], "initContainers": [container("2", restartPolicy="Always"), container("3")]}, 5),
        ({"containers": [container("1")], "overhead": {"cpu": "1"}} | container("6"), 7),
    ],
)
def test_requests_add_up_as_for_the_scheduler(spec, cores):
    assert requested(spec, "cpu") == cores


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (container("1000m"), container(1), True),
        (container("1001m"), container(1), False),
        ({"resources": {}, "env": [], "nodeSelector": {}, "tty": False, "creationTimestamp": None}, {}, True),
        ({"env": [{"name": "A", "value": ""}]}, {"env": [{"name": "A"}]}, True),
        ({"automountServiceAccountToken": False}, {}, False),
        ({"runAsUser": 0}, {}, False),
        ({"labels": {"a": ""}}, {"labels": {}}, False),
        ({"args": [""]}, {"args": []}, False),
        ({"namespaceSelector": {}}, {}, False),
    ],
)
def test_templates_are_the_same_if_only_their_spelling_differs(first, second, is_same):
    assert are_same({"spec": first}, {"spec": second}) == is_same
