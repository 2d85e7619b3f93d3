import base64
import gzip
import json

import pytest

from harness.manifests import OLD, service
from kubemolt.deployers import helm


def secret(content, version="1"):
    data = {"release": base64.b64encode(base64.b64encode(content)).decode()}
    return {"kind": "Secret", "metadata": {"name": "release", "labels": {"version": version}}, "data": data}


def release(manifest):
    return gzip.compress(json.dumps({"manifest": manifest, "config": {"password": "hunter2"}}).encode())


def test_a_manifest_is_found_among_comments_empty_documents_and_crlf():
    text = "---\r\n# Source: a\r\n---\r\nkind: Service\r\nmetadata: {name: web}\r\nspec: {selector: {app: web}}\r\n"
    assert helm.manifest_of(service(OLD), secret(release(text)))["spec"] == {"selector": OLD}
    assert helm.manifest_of(service(OLD, name="other"), secret(release(text))) is None


def test_revisions_are_ordered_as_numbers():
    revisions = [secret(b"", version) for version in ("9", "10", "x")]
    assert helm.newest(revisions) is revisions[1]


BAD = {
    "not gzip": lambda: b"hunter2",
    "cut short": lambda: release("a: b")[:-20],
    "not YAML": lambda: release("a: [hunter2"),
    "too large": lambda: release(" " * helm.MAX_RELEASE_BYTES),
    "too deep": lambda: release("[" * 200_000),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_release_is_named_without_quoting_it(fault):
    with pytest.raises(helm.UnreadableRelease, match="Secret release") as raised:
        helm.manifest_of(service(OLD), secret(BAD[fault]()))
    assert "hunter2" not in str(raised.value)
