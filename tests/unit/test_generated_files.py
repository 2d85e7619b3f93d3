import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from kubemolt.api import crd
from kubemolt.api import objects as obj
from kubemolt.cli import generate
from kubemolt.runtime import rbac
from kubemolt.sandbox import binaries

ROOT = Path(__file__).parents[2]


def test_committed_manifests_are_current():
    for path, text in (generate.from_code() | generate.from_chart(ROOT)).items():
        assert (ROOT / path).read_text() == text, f"{path}: run make manifests"


def helm(*arguments):
    command = (binaries.fetch().helm3, "template", "any", ROOT / generate.CHART, "--kube-version=1.30.0", *arguments)
    return subprocess.run(command, capture_output=True, text=True)


def test_kustomize_builds_what_the_chart_installs():
    built = subprocess.run((binaries.fetch().kubectl, "kustomize", ROOT / "manifests"), capture_output=True, check=True)
    first, second = (
        {obj.title(each): each for each in yaml.safe_load_all(text) if each and each["kind"] != "Namespace"}
        for text in (built.stdout, helm("--namespace=kubemolt", "--no-hooks").stdout)
    )
    assert first == second and len(first) > 30


def test_the_chart_follows_its_namespace_and_has_the_packages_version():
    rendered = helm("--namespace=123", "--set=certManager.enabled=true,monitoring.enabled=true").stdout
    objects = list(filter(None, yaml.safe_load_all(rendered)))
    assert {each["metadata"].get("namespace") for each in objects} == {None, "123"}
    assert "serviceaccount:123:kubemolt" in rendered and "serviceaccount:kubemolt:" not in rendered
    assert {"Certificate", "Issuer", "PodMonitor", "PrometheusRule"} < {each["kind"] for each in objects}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((ROOT / generate.CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version


@pytest.mark.parametrize(
    "value", ["replicas=0", "replica=2", "options.serviceHold=0s", "options.answerWithin=30s", "image.pullPolicy=never"]
)
def test_a_bad_value_is_named(value):
    assert value.split("=")[0].split(".")[-1] in helm(f"--set={value}").stderr


def test_no_right_is_a_wildcard_or_a_way_to_other_rights():
    rules = [rule for each in rbac.account("kubemolt") for rule in each.get("rules", [])]
    words = {word for rule in rules for values in rule.values() for word in values}
    assert not [word for word in words if "*" in word or word in ("escalate", "impersonate")]
    assert [rule["resourceNames"] for rule in rules if "bind" in rule["verbs"]] == [["kubemolt-namespace"]]


def undescribed(schema, path=""):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        if not field.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(field, f"{path}.{name}")


def test_kubectl_explain_describes_every_field():
    assert list(undescribed(crd.definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"])) == []
