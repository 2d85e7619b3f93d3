"""A real etcd, API server, controller manager and scheduler on loopback, in a temporary folder."""

import json
import os
import secrets
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kubemolt.cluster.certificates import LOOPBACK, self_signed
from kubemolt.sandbox import kubelet
from kubemolt.sandbox.binaries import Binaries, SandboxError

START_SECONDS = 120
API_SERVICE_ADDRESS = "10.96.0.1"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class Sandbox:
    def __init__(self, binaries: Binaries, folder: Path, node_address: str | None = None) -> None:
        """With `node_address`, pods can reach the API server there, and the caller runs a real kubelet."""
        self._node_address = node_address
        self.binaries = binaries
        self.folder = folder
        self.certificate = self_signed([LOOPBACK, API_SERVICE_ADDRESS], folder)
        self.token = secrets.token_hex(16)
        self._etcd_port, self._peer_port, self._api_port = free_ports(3)
        self.server = f"https://{LOOPBACK}:{self._api_port}"
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @property
    def environment(self) -> dict[str, str]:
        """The caller's environment, with kubectl and Helm pointed at the sandbox and away from the user's files."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBECTL_"))}
        private = ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "XDG_STATE_HOME")
        folders = {key: str(self.folder / key.lower()) for key in private}
        return inherited | folders | {"KUBECONFIG": str(self.kubeconfig), "KUBERC": "off"}

    def write_kubeconfig(self, name: str, token: str, server: str | None = None) -> Path:
        cluster = {"server": server or self.server, "certificate-authority": str(self.certificate.pem)}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(mode=0o600)
        path.write_text(json.dumps(content))
        return path

    def spawn(self, name: str, *command: str | Path) -> None:
        # A session of its own keeps Ctrl-C from stopping the processes in the wrong order.
        with self.log(name).open("ab") as log:
            self._processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.environment, start_new_session=True
            )

    @property
    def pids(self) -> dict[str, int]:
        return {name: process.pid for name, process in self._processes.items()}

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def kill(self, name: str, how: signal.Signals = signal.SIGKILL) -> int:
        process = self._processes.pop(name)
        process.send_signal(how)
        return process.wait()

    def start(self) -> None:
        programs = self.binaries.control_plane
        peer = f"http://{LOOPBACK}:{self._peer_port}"
        self.spawn(
            "etcd",
            programs / "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls=http://{LOOPBACK}:{self._etcd_port}",
            f"--advertise-client-urls=http://{LOOPBACK}:{self._etcd_port}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        self.start_api_server()
        self.start_controller_manager()
        self.spawn("scheduler", programs / "kube-scheduler", *self._client_options)
        if self._node_address is None:
            self.spawn("kubelet", sys.executable, "-m", kubelet.__name__, self.kubeconfig)
            self.wait_for(f"/api/v1/nodes/node-{kubelet.NODE_COUNT - 1}")
        self.wait_for("/api/v1/namespaces/default/serviceaccounts/default")

    @property
    def _client_options(self) -> tuple[str, ...]:
        return f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"

    def start_controller_manager(self, *options: str) -> None:
        self.spawn(
            "controller-manager",
            self.binaries.control_plane / "kube-controller-manager",
            *self._client_options,
            "--controllers=*,-nodelifecycle",
            "--use-service-account-credentials",
            f"--root-ca-file={self.certificate.pem}",
            *options,
        )

    def start_operator(self, *options: str, name: str = "operator", kubeconfig: Path | None = None) -> None:
        self.log(name).write_text("")
        command = ("env", f"KUBECONFIG={kubeconfig or self.kubeconfig}", sys.executable, "-m", "kubemolt", "run")
        self.spawn(name, *command, *options)
        self._wait_until(lambda: '"event": "ready"' in self.log(name).read_text(), "start kubemolt")

    def start_api_server(self) -> None:
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.spawn(
            "api-server",
            self.binaries.control_plane / "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:{self._etcd_port}",
            f"--bind-address={'0.0.0.0' if self._node_address else LOOPBACK}",
            f"--advertise-address={self._node_address or LOOPBACK}",
            f"--secure-port={self._api_port}",
            f"--tls-cert-file={self.certificate.pem}",
            f"--tls-private-key-file={self.certificate.key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.certificate.key}",
            f"--service-account-signing-key-file={self.certificate.key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--endpoint-reconciler-type={'lease' if self._node_address else 'none'}",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        self.wait_for("/readyz")

    def wait_for(self, path: str) -> None:
        """Wait until the API server serves this path."""
        context = ssl.create_default_context(cafile=self.certificate.pem)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(0, context))
        request = urllib.request.Request(self.server + path, headers={"Authorization": f"Bearer {self.token}"})

        def is_served() -> bool:
            with suppress(OSError), opener.open(request, timeout=5):
                return True
            return False

        self._wait_until(is_served, f"serve {path}")

    def _wait_until(self, condition: Callable[[], bool], goal: str) -> None:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            if condition():
                return
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise SandboxError(f"the sandbox's {name} stopped:\n{self.log(name).read_text()[-2000:]}")
            time.sleep(0.1)
        raise SandboxError(f"the sandbox did not {goal} within {START_SECONDS} s")

    def stop(self) -> None:
        for name in reversed(list(self._processes)):
            self.kill(name)


@contextmanager
def running(binaries: Binaries, node_address: str | None = None) -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory(prefix="kubemolt-") as folder:
        sandbox = Sandbox(binaries, Path(folder), node_address)
        try:
            sandbox.start()
            yield sandbox
        finally:
            sandbox.stop()
