"""Manifests read as kubectl reads them, and bad ones get one line."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.manifests import OLD, deployment, service
from kubemolt.api import objects as obj
from kubemolt.cli import files
from kubemolt.cli.failure import Failure
from kubemolt.deployers import manifests
from kubemolt.sandbox import binaries

OBJECTS = [service(OLD), deployment(OLD, meta={"annotations": {"note": "café"}})]
TEXT = yaml.safe_dump_all(OBJECTS, allow_unicode=True)
NOBODY = 65534
HEAD = "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\n"
SAVED = {
    "CRLF and a byte-order mark": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16, as PowerShell redirects it": TEXT.encode("utf-16"),
    "comments and empty documents": f"# a\n---\n--- # b\n{TEXT}...\n---\nnull\n---".encode(),
    "a List in a List": yaml.safe_dump({"kind": "List", "items": [{"kind": "List", "items": OBJECTS}]}).encode(),
    "JSON objects in a row": "".join(json.dumps(each, indent="\t") for each in OBJECTS).encode(),
    "JSON among YAML": f"{json.dumps(OBJECTS[0])}\n---\n{yaml.safe_dump(OBJECTS[1])}".encode(),
    "flow style": yaml.safe_dump_all(OBJECTS, default_flow_style=True).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_like_a_clean_one(tmp_path, way):
    (tmp_path / "all.yaml").write_bytes(SAVED[way])
    assert [each.content for each in files.read([str(tmp_path)], recursive=False)] == OBJECTS


def test_values_mean_what_they_mean_to_kubectl(tmp_path):
    scalars = (
        "y N yes oFF On ~ Null 010 08 0o17 0x1F 0b11 1_000 -0 +1 1e3 1.0 1. .5 -.5e-2 1:30 2024-01-02 = 1.2.3 0x 1e999 "
        "'y' \"1\" !!str_1 !!int_'7' !!binary_aGk= <<"
    )
    listed = "".join(f"  - {each.replace('_', ' ') if each.startswith('!') else each}\n" for each in scalars.split())
    text = (
        f"{HEAD}values:\n{listed}a: &x {{y: 1, 2: b, c: 1}}\nb: {{c: 0, <<: *x, 2: d}}\nc: &x 1\nd: *x\nd2: 1\nd2: 2\n"
    )
    (tmp_path / "a.yaml").write_text(text)
    command = [
        binaries.fetch().kubectl,
        "--kubeconfig",
        tmp_path / "a.config",
        "label",
        "--local",
        "-ojson",
        "-f",
        tmp_path,
        "z-",
    ]
    (tmp_path / "a.config").touch()
    theirs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    [ours] = files.read([str(tmp_path)], recursive=False)
    assert json.dumps(obj.without(ours.content, "metadata"), sort_keys=True) == json.dumps(
        obj.without(theirs, "metadata"), sort_keys=True
    )


def test_folders_are_read_in_order_and_inner_ones_only_when_asked(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in ("b.yml", "a.json", "inner/c.yaml", "README.md"):
        (tmp_path / name).write_text(json.dumps(service(OLD, name=Path(name).stem)))
    found = (
        [obj.name(each.content) for each in files.read([str(tmp_path)], recursive=asked)] for asked in (False, True)
    )
    assert list(found) == [["a", "b"], ["a", "b", "c"]]


@pytest.mark.parametrize(("closed", "mode"), [("inner", 0o000), ("inner", 0o444), ("inner/b.yaml", 0o000)])
def test_what_the_caller_may_not_read_is_named_and_not_skipped(closed, mode):
    with tempfile.TemporaryDirectory() as name, _unprivileged(name):
        folder = Path(name)
        (folder / "inner").mkdir()
        for file in ("a.yaml", "inner/b.yaml"):
            (folder / file).write_text(json.dumps(service(OLD, name=Path(file).stem)))
        (folder / ".#a.yaml").symlink_to("an editor's lock")
        assert len(files.read([name], recursive=True)) == 2
        (folder / closed).chmod(mode)
        with pytest.raises(Failure, match=f"cannot read {name}/inner.*: Permission denied"):
            files.read([name], recursive=True)


@contextmanager
def _unprivileged(folder):
    own = os.geteuid()
    os.chown(folder, own or NOBODY, -1)
    os.seteuid(own or NOBODY)
    try:
        yield
    finally:
        os.seteuid(own)


def _laughs(levels):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(levels))


BAD = {
    "a tab": (f"{HEAD}---\n{HEAD}data:\n\tkey: hunter2\n", ":9: a manifest is not valid YAML"),
    "an open quote": (f'{HEAD}data: "hunter2\n', ":5: a manifest is not valid YAML"),
    "a template": (f"{HEAD}data: {{{{ .Values.hunter2 }}}}\n", ":4: a manifest is not valid YAML: a key is"),
    "a control character": (f"{HEAD}data: \x00hunter2\n", ":4: a manifest is not valid YAML"),
    "an unknown alias": (f"{HEAD}data: *hunter2\n", ":4: a manifest is not valid YAML: an alias names no anchor"),
    "cut JSON": ('{"kind": "Secret",\n"data": ["hunter2"', ":2: a manifest is not valid JSON"),
    "a huge JSON number": ('{"kind": ' + "1" * 5000 + "}", ":1: a manifest is not valid JSON"),
    "prose": ("hunter2\n", ":1: this is not a Kubernetes object"),
    "values.yaml": ("# a\n\nimage: hunter2\n", ":3: apiVersion is missing"),
    "a path as a name": (HEAD.replace("web", ".."), ":1: metadata.name is not a valid name"),
    "a path as a version": (HEAD.replace("v1", "../v1"), ":1: apiVersion is not"),
    "a number as a label": (
        HEAD.replace("web", "web, labels: {version: 1.10}"),
        ":1: metadata.labels.version is not a string",
    ),
    "nothing": ("# a\n---\n", "there is no object in"),
    "deep YAML": (f"{HEAD}a: " + "[" * 300, ":4: a manifest is nested more than 200"),
    "endless YAML": (f"{HEAD}a: " + "[" * 100_000, "nest"),
    "deep JSON": ('{"a":' * 100_000, ":1: a manifest is nested more than 200"),
    "deep aliases": (
        HEAD + "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(400)),
        "nested more than 200",
    ),
    "many aliases": (HEAD + _laughs(30), ":10: the manifests pass"),
    "many values": ('{"a":[' + "{}," * manifests.MAX_NODES, ":1: the manifests pass"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_is_named_with_its_line_and_never_quoted(tmp_path, fault):
    text, cause = BAD[fault]
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(Failure, match=re.escape(cause)) as raised:
        files.read([str(tmp_path / "bad.yaml")], recursive=False)
    assert "bad.yaml" in str(raised.value) and "hunter2" not in str(raised.value)


def test_an_endless_file_is_refused():
    with pytest.raises(Failure, match="pass 64 MiB"):
        files.read(["/dev/zero"], recursive=False)


@given(st.text("ab1:-[]{},&*!<?|>'\"#%. \n", max_size=30))
def test_any_text_is_read_or_refused(text):
    try:
        found = [each.content for each in manifests.Reader().documents(text)]
    except manifests.Unreadable as error:
        assert 1 <= error.line <= text.count("\n") + 2
    else:
        assert json.loads(json.dumps(found)) == found
