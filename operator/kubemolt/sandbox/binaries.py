"""Fetches Kubernetes, etcd and Helm from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

lazy import rattler

DEFAULT_KUBERNETES = "1.34.3"


class SandboxError(Exception):
    pass


@dataclass(frozen=True)
class Binaries:
    control_plane: Path
    kubectl: Path
    helm3: Path
    helm4: Path


def fetch() -> Binaries:
    version = os.environ.get("KUBEMOLT_SANDBOX_KUBERNETES", DEFAULT_KUBERNETES)
    kubernetes = install(f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd=3.4.16")
    return Binaries(
        control_plane=kubernetes,
        kubectl=kubernetes / "kubectl",
        helm3=install("kubernetes-helm=3.19.0") / "helm",
        helm4=install("kubernetes-helm=4.2.0") / "helm",
    )


def install(*specs: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubemolt"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / specs[0].replace("=", "-")
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            # The installer can crash at interpreter exit, so it gets its own process and leaves proof of success.
            command = [sys.executable, "-m", __name__, str(prefix), *specs]
            result = subprocess.run(command, capture_output=True, text=True)
            if not (prefix / "complete").exists():
                cause = result.stderr.strip().rpartition("\n")[2]
                raise SandboxError(f"could not install {', '.join(specs)} from conda-forge: {cause}")
    return prefix / "bin"


async def _solve_and_install(prefix: Path, specs: list[str]) -> None:

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
    (prefix / "complete").touch()


if __name__ == "__main__":
    asyncio.run(_solve_and_install(Path(sys.argv[1]), sys.argv[2:]))
