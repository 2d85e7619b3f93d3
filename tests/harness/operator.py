"""The operator under test, with no more rights than the chart gives it."""

import signal
from contextlib import contextmanager
from pathlib import Path

from harness.waiting import eventually

ROOT = Path(__file__).parents[2]
HOLD_SECONDS = 4
OPTIONS = ("--no-install", "--verbose", "--identity=test", f"--service-hold={HOLD_SECONDS}s", "--update-within=3s")


class Operator:
    def __init__(self, admin):
        self.admin, self._sandbox = admin, admin.sandbox
        admin.kubectl("apply", "--server-side", "-k", ROOT / "manifests")
        admin.serves_crds()
        self.token = admin.kubectl("create", "token", "kubemolt", "--duration=24h").stdout.strip()
        self.kubeconfig = self._sandbox.write_kubeconfig("kubemolt", self.token)
        self.is_running = False
        self._started_with = (), None

    def start(self, *options, kubeconfig=None, local=True):
        self._started_with = options, kubeconfig
        options = ("--local", *options) if local else options
        self._sandbox.start_operator(*OPTIONS, *options, kubeconfig=kubeconfig or self.kubeconfig)
        self.is_running = True
        eventually(self._is_called)

    def _is_called(self):
        """The API server takes a moment to load a changed webhook configuration."""
        change = {"spec": {"selector": {"app": "other"}}}
        self.admin.patch("service", "probe", change, "--dry-run=server")
        return any(entry["event"] == "answered" for entry in self.admin.operator_log())

    def stop(self, how=signal.SIGKILL):
        self.is_running = False
        return self._sandbox.kill("operator", how)

    @contextmanager
    def down(self, how=signal.SIGKILL):
        options, kubeconfig = self._started_with
        self.stop(how)
        try:
            yield
        finally:
            if self.is_running:
                self.stop()
            self.start(*options, kubeconfig=kubeconfig)

    @contextmanager
    def running_with(self, *options, kubeconfig=None):
        with self.down():
            self.start(*options, kubeconfig=kubeconfig)
            yield
