"""A sandbox for a person at a terminal."""

import shlex
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from rich.console import Console

from kubemolt.api import names
from kubemolt.sandbox import binaries, control_plane
from kubemolt.sandbox.control_plane import Sandbox

console = Console(highlight=False, markup=False, soft_wrap=True)
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def progress(task: str) -> Iterator[None]:
    started = time.monotonic()
    with console.status(task):
        yield
    console.print(f"{task} ({time.monotonic() - started:.1f} s)", style="dim")


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the clean-up short.
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def started(*, with_operator: bool) -> Iterator[Sandbox]:
    for each in _STOP_SIGNALS:
        signal.signal(each, _interrupt)
    with ExitStack() as stack:
        with progress("Fetching Kubernetes, etcd and Helm, unless they are cached"):
            programs = binaries.fetch()
        with progress("Starting etcd, the API server, the controller manager and the scheduler"):
            sandbox = stack.enter_context(control_plane.running(programs))
        if with_operator:
            with progress("Starting kubemolt"):
                sandbox.start_operator("--local")
        yield sandbox


def keep_running(*, with_operator: bool) -> None:
    with suppress(KeyboardInterrupt), started(with_operator=with_operator) as sandbox:
        programs = f"{sandbox.binaries.kubectl.parent}:{sandbox.binaries.helm4.parent}"
        console.print("\nIn another terminal:\n")
        console.print(f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}")
        console.print(f'  export PATH={shlex.quote(programs)}:"$PATH"')
        console.print(f"  kubectl label namespace default {names.MODE}={names.AUTO}")
        console.print(f"\nLogs are in {sandbox.folder}. Ctrl-C stops the sandbox and removes it.")
        while True:
            signal.pause()
