"""A fresh control plane with the operator in it, and what every section measures with."""

import asyncio
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from harness.namespace import Namespace
from harness.operator import ROOT
from harness.waiting import eventually
from kubemolt.api import names, resources
from kubemolt.sandbox import binaries, control_plane
from kubemolt.sandbox.observer import observing

PATIENCE_SECONDS = 900
AT_ONCE = 16
# Linux keeps a parent's peak memory across exec, so a small parent starts what is measured.
_MEASURER = """
import resource, subprocess, sys, time
started = time.monotonic()
code = subprocess.call(sys.argv[1:])
print(code, time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, file=sys.stderr)
"""


class Rig:
    def __init__(self, sandbox, observer, runs):
        self.sandbox, self.observer, self.runs = sandbox, observer, runs
        self.admin = self.namespace(names.NAME)
        self.admin.kubectl("apply", "--server-side", "-k", ROOT / "manifests")
        self.admin.serves_crds()
        self.token = self.admin.kubectl("create", "token", names.NAME, "--duration=24h").stdout.strip()

    def start_operator(self, *options, server=None):
        """With its default settings, and no more rights than the chart gives it."""
        kubeconfig = self.sandbox.write_kubeconfig(names.NAME, self.token, server)
        self.sandbox.start_operator("--local", "--no-install", *options, kubeconfig=kubeconfig)

    def namespace(self, name, mode=None):
        made = Namespace(self.sandbox, self.observer, name)
        metadata = {"name": name, "labels": {names.MODE: mode} if mode else {}}
        made.call("create", resources.NAMESPACES.type_meta | {"metadata": metadata})
        eventually(lambda: made.get("ServiceAccount", "default"))
        return made

    @contextmanager
    def unthrottled(self):
        """The controller manager without its limit of 20 requests a second for each controller."""
        self._restart_controller_manager("--kube-api-qps=1000", "--kube-api-burst=1000")
        yield
        self._restart_controller_manager()

    def _restart_controller_manager(self, *options):
        self.sandbox.kill("controller-manager")
        self.sandbox.start_controller_manager(*options)
        self.namespace(f"started-{time.monotonic_ns()}")
        time.sleep(3)

    def create(self, objects, manager="bench"):
        """Many objects, a few at a time. Returns them as they were stored."""

        async def create_all():
            slots = asyncio.Semaphore(AT_ONCE)

            async def create(each):
                path = resources.of_kind(each["kind"]).path(each["metadata"]["namespace"])
                async with slots:
                    return await self.observer.cluster.request("POST", path, {"fieldManager": manager}, each)

            return await asyncio.gather(*map(create, objects))

        return self.observer.call(create_all())

    def measured(self, *command, code=0, runs=None):
        """The median seconds and MiB of a command, and what it printed last."""
        results = []
        for _ in range(runs or self.runs):
            with tempfile.TemporaryFile("w+") as output:
                arguments = [sys.executable, "-S", "-c", _MEASURER, *command]
                result = subprocess.run(arguments, env=self.sandbox.environment, stdout=output, stderr=subprocess.PIPE)
                returned, *figures = map(float, result.stderr.split()[-3:])
                output.seek(0)
                printed = output.read()
            assert returned == code, (result.stderr, printed[-2000:])
            results.append(figures)
        return *map(statistics.median, zip(*results, strict=True)), printed

    def counted(self, metric, label=""):
        """The sum of one of the API server's own counters."""
        text = self.admin.kubectl("get", "--raw", "/metrics").stdout
        return sum(map(float, re.findall(rf"^{metric}{{[^}}]*{label}[^}}]*}} (\S+)$", text, re.MULTILINE)))

    def requests(self, figure="count"):
        """For each verb and resource, how many the API server has answered, or the `sum` of their seconds."""
        text, totals = self.admin.kubectl("get", "--raw", "/metrics").stdout, Counter()
        pattern = rf'^apiserver_request_duration_seconds_{figure}{{.*?resource="(\w+)".*verb="(\w+)".*}} (\S+)$'
        for resource, verb, value in re.findall(pattern, text, re.MULTILINE):
            totals[f"{verb} {resource}"] += float(value) * (verb != "WATCH")
        return totals

    def cpu_seconds(self):
        """What each process of the sandbox has used so far."""
        stats = {name: Path(f"/proc/{pid}/stat").read_text() for name, pid in self.sandbox.pids.items()}
        return {name: sum(map(int, stat.rpartition(")")[2].split()[11:13])) / 100 for name, stat in stats.items()}

    def operator_peak_mib(self):
        status = Path(f"/proc/{self.sandbox.pids['operator']}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


@contextmanager
def running(runs):
    with control_plane.running(binaries.fetch()) as sandbox, observing(sandbox.kubeconfig) as observer:
        yield Rig(sandbox, observer, runs)


def seconds_until(check, started):
    eventually(check, PATIENCE_SECONDS)
    return time.monotonic() - started


def table(title, header, rows):
    def line(cells):
        return "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"

    print(f"\n### {title}\n", line(header), "|" + "---|" * len(header), *map(line, rows), sep="\n", flush=True)
