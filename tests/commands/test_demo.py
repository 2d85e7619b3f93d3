"""The demo and the sandbox command, as a user runs them. Each starts a control plane of its own."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.waiting import eventually


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def start(command, scratch):
    environment = os.environ | {"TMPDIR": str(scratch), "KUBECONFIG": str(scratch / "absent"), "COLUMNS": "120"}
    arguments = [sys.executable, "-m", "kubemolt", command]
    return subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True)


def processes_using(scratch):
    def uses(process):
        try:
            return str(scratch).encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if uses(process)]


def assert_cleaned_up(scratch):
    assert processes_using(scratch) == []
    assert list(scratch.iterdir()) == []


def test_the_demo_measures_an_outage_without_kubemolt_and_none_with_it(scratch):
    demo = start("demo", scratch)
    output = demo.communicate()[0]
    assert demo.returncode == 0
    rows = {cells[0]: cells[1:] for line in output.splitlines() if (cells := re.findall(r"│ (.*?) +(?=│)", line))}
    assert rows["Result"] == ["failed", "succeeded"]
    without, with_kubemolt = rows["Seconds without endpoints"]
    assert float(without.split(",")[0]) > 1 and with_kubemolt == "0.0"
    assert rows["Pods restarted"] == ["0", "0"]
    assert_cleaned_up(scratch)


def test_ctrl_c_while_the_demo_starts_leaves_nothing(scratch):
    demo = start("demo", scratch)
    eventually(lambda: len(processes_using(scratch)) >= 3)
    os.killpg(demo.pid, signal.SIGINT)
    demo.communicate()
    assert demo.returncode == 130
    assert_cleaned_up(scratch)


def test_the_sandbox_runs_until_it_is_stopped(scratch):
    sandbox = start("sandbox", scratch)
    try:
        advice = [next(line for line in sandbox.stdout if "export" in line), next(sandbox.stdout), next(sandbox.stdout)]
        script = "".join(advice) + "helm list && kubectl get mutatingwebhookconfiguration kubemolt"
        subprocess.run(["sh", "-ec", script], env=os.environ | {"HOME": str(scratch / "home")}, check=True)
    finally:
        sandbox.terminate()
        sandbox.communicate()
    assert sandbox.returncode == 0
    assert processes_using(scratch) == []
    assert not list(scratch.glob("kubemolt-*"))
