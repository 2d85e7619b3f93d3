"""Builds the images, none of which can be pulled here: kubemolt's from its Dockerfile, a web server and pause."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from kubemolt.sandbox import binaries

ROOT = Path(__file__).parents[2]
ARCHIVES = ROOT / ".venv" / "images"
OPERATOR, WEB, PAUSE = "localhost/kubemolt", "localhost/web:1", "localhost/pause:1"
TAG = "test"


def _copy(path, root):
    target = root / Path(path).relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, target)


def _assemble_base(root):
    """conda-forge's Python, where the official image has its own, and this machine's C library."""
    python = binaries.install(f"python={(ROOT / '.python-version').read_text().strip()}", "pip")
    unneeded = shutil.ignore_patterns(
        "include", "share", "conda-meta", "*.a", "compiler_compat", "tcl*", "tk*", "libicu*"
    )
    shutil.copytree(python.parent, root / "usr/local", symlinks=True, ignore=unneeded)
    linked = subprocess.run(["ldd", python / "python3"], capture_output=True, text=True, check=True).stdout
    system = [Path(path) for path in re.findall(r"(/\S+) \(0x", linked) if not path.startswith(str(python.parent))]
    folder = next(path.parent for path in system if path.name == "libc.so.6")
    for path in {*system, *(folder / name for name in ("librt.so.1", "libresolv.so.2", "libz.so.1"))}:
        _copy(path, root)
    (root / "etc").mkdir()
    (root / "etc/ca.crt").write_bytes(
        Path(
            os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
        ).read_bytes()
    )
    (root / "tmp").mkdir()
    # orjson publishes no wheel for an older C library, and the image has no compiler.
    pins = f"--constraint={ROOT / 'constraints.txt'}"
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", pins, "-w", root / "wheels", "orjson"], check=True)


def build(work):
    def buildah(*arguments):
        storage = ("--storage-driver=vfs", f"--root={work / 'storage'}", f"--runroot={work / 'run'}")
        return subprocess.run(
            ("buildah", *storage, *arguments), check=True, stdout=subprocess.PIPE, text=True
        ).stdout.strip()

    def from_folder(name, folder, *config):
        container = buildah("from", "scratch")
        buildah("copy", container, folder, "/")
        buildah("config", *config, container)
        buildah("commit", "--quiet", "--rm", container, name)

    _assemble_base(work / "base")
    index = [f"--env={key}={os.environ[key]}" for key in ("PIP_INDEX_URL",) if key in os.environ]
    own = ("--env=PATH=/usr/local/bin", "--env=PIP_CERT=/etc/ca.crt", "--env=PIP_FIND_LINKS=/wheels")
    from_folder("localhost/base", work / "base", *own, *index)
    options = ("--isolation=chroot", "--build-arg=BASE=localhost/base", "--pull-never", "--quiet")
    buildah("bud", *options, f"--tag={OPERATOR}:{TAG}", ROOT)

    _copy("/bin/busybox", work / "web")
    (work / "web/www").mkdir()
    (work / "web/www/index.html").write_text("ok")
    from_folder(WEB, work / "web", "--cmd=/bin/busybox httpd -f -p 8080 -h /www")
    from_folder(PAUSE, work / "web", "--cmd=/bin/busybox sleep 86400")
    shutil.rmtree(ARCHIVES, ignore_errors=True)
    ARCHIVES.mkdir(parents=True)
    for number, name in enumerate((f"{OPERATOR}:{TAG}", WEB, PAUSE)):
        buildah("push", "--quiet", name, f"docker-archive:{ARCHIVES / f'{number}.tar'}:{name}")


if __name__ == "__main__":
    binaries.fetch()
    with tempfile.TemporaryDirectory(prefix="images-") as folder:
        build(Path(folder))
