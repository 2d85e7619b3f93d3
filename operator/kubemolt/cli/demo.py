"""One Helm upgrade that renames a label, in a plain namespace and in one that has opted in."""

import re
import subprocess
import time
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT  # type: ignore[attr-defined]
from rich.padding import Padding
from rich.table import Table

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.resources import ENDPOINT_SLICES, PODS
from kubemolt.cli.trial import console, progress, started
from kubemolt.sandbox.binaries import SandboxError
from kubemolt.sandbox.control_plane import Sandbox
from kubemolt.sandbox.observer import Observer, observing, ready_endpoints, seconds_without

CHART = str(files("kubemolt.sandbox") / "chart")
WATCH_AFTER_SECONDS = 5
# Without the fonts that rich's own template would have every reader fetch.
_SVG = re.sub(r"@font-face \{\{.*?\}\}", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)


@dataclass(frozen=True)
class Outcome:
    upgrade: subprocess.CompletedProcess[str]
    seconds: float
    seconds_without_endpoints: float
    endpoints_at_end: int
    pods_restarted: int

    def cells(self) -> dict[str, str]:
        ongoing = "" if self.endpoints_at_end else ", and counting"
        return {
            "Result": "failed" if self.upgrade.returncode else "succeeded",
            "Seconds that Helm took": f"{self.seconds:.1f}",
            "Seconds without endpoints": f"{self.seconds_without_endpoints:.1f}{ongoing}",
            "Ready endpoints afterwards": str(self.endpoints_at_end),
            "Pods restarted": str(self.pods_restarted),
        }


def _run(sandbox: Sandbox, *command: str | Path, check: bool = True) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, env=sandbox.environment, capture_output=True, text=True)
    if check and result.returncode:
        raise SandboxError(f"{Path(command[0]).name} {command[1]} failed: {result.stderr.strip()}")
    return result


def _measure(sandbox: Sandbox, observer: Observer, namespace: str, *, opted_in: bool) -> Outcome:
    helm, kubectl, release = (
        sandbox.binaries.helm4,
        sandbox.binaries.kubectl,
        ("shop", CHART, "-n", namespace, "--wait"),
    )
    with progress(f"{namespace}: installing a Deployment of 5 pods and its Service"):
        _run(sandbox, kubectl, "create", "namespace", namespace)
        if opted_in:
            _run(sandbox, kubectl, "label", "namespace", namespace, f"{names.MODE}={names.AUTO}")
        _run(sandbox, helm, "install", *release)
    with (
        progress(f"{namespace}: helm upgrade --wait, renaming the label app to app.kubernetes.io/name"),
        observer.recording(ENDPOINT_SLICES, namespace) as slices,
        observer.recording(PODS, namespace) as pods,
    ):
        before, start = {obj.uid(each.item) for each in pods}, time.monotonic()
        upgrade = _run(sandbox, helm, "upgrade", *release, "--set", "recommendedLabels=true", check=False)
        seconds = time.monotonic() - start
        time.sleep(WATCH_AFTER_SECONDS)
        counts = ready_endpoints(slices, "web")
        stopped = {obj.uid(each.item) for each in pods if each.gone or obj.is_deleting(each.item)}
    # Without Helm's log prefixes, and the log line that repeats its error.
    for words in re.findall(r'((?:Error|Warning): .*?)"?$', upgrade.stderr, re.MULTILINE):
        console.print(Padding.indent(words, 2), style="red" if upgrade.returncode else "green", soft_wrap=False)
    return Outcome(upgrade, seconds, seconds_without(counts, time.monotonic()), counts[-1][1], len(before & stopped))


def show(picture: Path | None) -> None:
    with started(with_operator=True) as sandbox, observing(sandbox.kubeconfig) as observer:
        console.record = picture is not None
        plain = _measure(sandbox, observer, "plain", opted_in=False)
        healed = _measure(sandbox, observer, "opted-in", opted_in=True)
        table = Table(
            "", "Plain namespace", "With kubemolt", caption=f"Watched until {WATCH_AFTER_SECONDS} s after Helm ended"
        )
        for row, cell in plain.cells().items():
            table.add_row(row, cell, healed.cells()[row])
        console.print()
        console.print(table)
        console.print("\n" + _run(sandbox, sandbox.binaries.kubectl, "get", "migrationplans", "-A").stdout)
        if picture:
            console.save_svg(str(picture), title="kubemolt demo", code_format=_SVG)
        if healed.upgrade.returncode:
            raise SandboxError(f"the upgrade failed with kubemolt too:\n{sandbox.log('operator').read_text()}")
