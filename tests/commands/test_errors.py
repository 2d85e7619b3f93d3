"""A command that cannot start says why, in one line."""

import json
import os
import socket
import subprocess
import sys

import pytest


def run(tmp_path, *options, kubeconfig=None):
    path = tmp_path / "kubeconfig"
    if kubeconfig is not None:
        path.write_text(kubeconfig)
    command = [sys.executable, "-m", "kubemolt", "run", "--local", *options]
    result = subprocess.run(command, env=os.environ | {"KUBECONFIG": str(path)}, capture_output=True, text=True)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize("content", [None, "", "clusters: [", "just text", "clusters: []"])
def test_a_bad_kubeconfig_is_named(tmp_path, content):
    [line] = run(tmp_path, kubeconfig=content).splitlines()
    assert str(tmp_path / "kubeconfig") in line


def test_an_unreachable_cluster_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        content = {
            "clusters": [{"name": "c", "cluster": {"server": server}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "current-context": "c",
        }
        [line] = run(tmp_path, kubeconfig=json.dumps(content)).splitlines()
    assert f"no answer from {server}" in line


@pytest.mark.parametrize("option", ["--service-hold=soon", "--service-hold=-1s", "--answer-within=1m"])
def test_a_bad_duration_is_named(tmp_path, option):
    assert option.split("=")[0] in run(tmp_path, option)
