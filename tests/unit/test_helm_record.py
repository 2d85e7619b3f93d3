import base64
import json

import pytest

from harness.manifests import OLD, service
from harness.releases import PASSWORD, packed, record
from kubemolt.api import objects as obj
from kubemolt.deployers import helm
from kubemolt.detect.releases import outdated_crd

LIVE = service(OLD, meta={"annotations": {"meta.helm.sh/release-name": "shop"}})
SERVICE = "kind: Service\nmetadata: {name: web}\nspec: {selector: {app: web}}\n"


def secret(content, **labels):
    return obj.merged(record(content, **labels), {"metadata": {"namespace": "prod", "uid": "1"}})


SPELLINGS = {
    "comments, empty documents and CRLF": f"---\n# Source: a\n---\n{SERVICE}...\n---\n".replace("\n", "\r\n"),
    "a byte-order mark": f"\ufeff{SERVICE}",
    "JSON with tabs": json.dumps(service(OLD), indent="\t"),
    "a List": json.dumps({"kind": "List", "items": [service(OLD)]}),
    "an anchor": "x: &labels {app: web}\n" + SERVICE.replace("{app: web}", "{<<: *labels}"),
    "a date, = and a number as a key": SERVICE + "x: {1: 2024-13-45, y: [=]}\n",
    "its own namespace": SERVICE.replace("name: web", "name: web, namespace: prod"),
    "another kind that is broken": f"kind: ConfigMap\ndata: [\n---\n{SERVICE}",
    "a namesake elsewhere": SERVICE.replace("web}}", "db}}").replace("web", "web, namespace: b") + f"---\n{SERVICE}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_manifest_is_found(spelling):
    revision = helm.read(secret(packed(SPELLINGS[spelling])))
    assert revision.manifest_of(LIVE)["spec"]["selector"] == OLD
    assert revision.manifest_of(obj.with_metadata(LIVE, name="other")) is None
    assert revision.manifest_of(service(OLD)) is None


def test_revisions_are_ordered_as_numbers():
    revisions = [secret(b"", version=version) for version in ("9", "10", "x")]
    assert helm.histories(revisions) == {"shop": [revisions[1], revisions[0]]}


def test_a_crd_file_as_windows_saves_it():
    text = "\ufeffkind: CustomResourceDefinition\r\nmetadata:\r\n  name: a.b.c\r\n"
    files = [{"name": name, "data": base64.b64encode(text.encode()).decode()} for name in ("crds/a.YML", "crds/a.md")]
    assert list(map(obj.name, helm.shipped_crds(secret(packed("", chart={"files": files}))))) == ["a.b.c"]


@pytest.mark.parametrize(
    ("cause", "timed_out"),
    [
        ("context deadline exceeded", True),
        ("post-upgrade hooks failed: timed out waiting for the condition", False),
        ('cannot patch "web" with kind Ingress: failed calling webhook "a": context deadline exceeded', False),
    ],
)
def test_only_a_wait_is_a_timeout(cause, timed_out):
    assert helm.read(secret(packed("", info={"description": f"Upgrade failed: {cause}"}))).timed_out == timed_out


def test_a_crd_differs_by_neither_its_prose_nor_its_ca_and_a_newer_one_is_pointed_out():
    def crd(ca, prose, *fields):
        schema = {"description": prose, "properties": {field: {"type": "string"} for field in fields}}
        spec = {"versions": [{"schema": schema}], "conversion": {"webhook": {"clientConfig": {"caBundle": ca}}}}
        return {"kind": "CustomResourceDefinition", "metadata": {"name": "a.b"}, "spec": spec}

    revision, shipped = helm.read(secret(packed(""))), crd("Cg==", "old", "size", "description")
    assert outdated_crd(revision, shipped, crd("real", "new", "size", "description", "more")) is None
    assert "may be newer" not in outdated_crd(revision, shipped, crd("real", "old", "size")).message
    assert "may be newer" in outdated_crd(revision, shipped, crd("real", "old", "size", "more")).message


def _laughs(leaf, levels):
    lines = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(levels))
    return "\n".join([f"{SERVICE}a0: &a0 {leaf}", *lines])


BAD = {
    "not gzip": (lambda: PASSWORD.encode(), "not a valid Helm release"),
    "cut short": (lambda: packed("a: b")[:-20], "not a valid Helm release"),
    "of another shape": (lambda: packed([PASSWORD], hooks=3), "not a valid Helm release"),
    "not YAML": (lambda: packed(f"{SERVICE}a: [{PASSWORD}"), "not valid YAML"),
    "too large": (lambda: packed(" " * helm.MAX_RELEASE_BYTES), "more than 64 MiB"),
    "too deep": (lambda: packed(f"{SERVICE}a:\n" + "- " * 200_000), "nested more than"),
    "too many values": (lambda: packed("", chart=[{}] * 2**20), "outside its strings"),
    "a number that is none": (lambda: packed(f'{SERVICE}a: !!int ""'), "not valid YAML"),
    "many aliases": (lambda: packed(_laughs("x", 20)), "values or"),
    "long aliases": (lambda: packed(_laughs("x" * 100_000, 4)), "values or"),
    "an alias of itself": (lambda: packed(f"{SERVICE}a: &a [*a]"), "values or"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_release_is_named_without_quoting_it(fault):
    content, cause = BAD[fault]
    with pytest.raises(helm.UnreadableRelease, match=f"Secret sh.helm.release.v1.shop.v1 .*{cause}") as raised:
        helm.read(secret(content()))
    assert PASSWORD not in str(raised.value)
