from pathlib import Path

import pytest

from kubemolt.api import crd
from kubemolt.runtime import generate

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", generate.files())
def test_committed_manifests_are_current(path):
    assert (ROOT / path).read_text() == generate.files()[path], "run: make manifests"


def undescribed(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(field, f"{path}.{name}")


def test_kubectl_explain_describes_every_field():
    assert list(undescribed(crd.definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"])) == []
