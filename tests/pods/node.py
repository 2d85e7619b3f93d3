"""One real node, inside network, mount and process namespaces that `make test-pods` has made."""

import json
import os
import socket
import subprocess
from pathlib import Path

from harness.waiting import eventually
from pods import images

ADDRESS = "10.200.0.1"
POD_RANGE = "10.244.0.0/24"
SOCKET = "/run/containerd/containerd.sock"
# The kubelet insists on these. They are covered by files, so that the machine keeps its own.
_SETTINGS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}


def _run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def isolate():
    """The node's address leads nowhere, so no packet leaves."""
    has_network = any(name not in ("lo", "sit0", "tunl0", "ip6tnl0") for _, name in socket.if_nameindex())
    assert not has_network and os.getppid() == 1, "this changes mounts and routes: run it through make test-pods"
    for folder in ("/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        _run(f"mount -t tmpfs tmpfs {folder}")
    _run("mount --make-rshared /")
    for name, value in _SETTINGS.items():
        cover = Path("/run", name.replace("/", "."))
        cover.write_text(f"{value}\n")
        _run(f"mount --bind {cover} /proc/sys/{name}")
    for command in (
        "link set lo up",
        "link add node type veth peer name nowhere",
        f"address add {ADDRESS}/24 dev node",
        "link set node up",
        "link set nowhere up",
        "route add default via 10.200.0.2",
    ):
        _run(f"ip {command}")


def _write(name, content):
    path = Path("/run/node", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def start(sandbox):
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}
    network = _write("cni/10.conf", {"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": addresses})
    runtime = f"""
        version = 2
        root = "/run/node/containerd"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "/usr/lib/cni"
        conf_dir = "{network.parent}"
    """
    sandbox.spawn("containerd", "containerd", "--config", _write("containerd.toml", runtime))
    eventually(Path(SOCKET).exists)
    for archive in images.ARCHIVES.iterdir():
        _run(f"ctr --namespace k8s.io images import {archive}")
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "featureGates": {"KubeletInUserNamespace": True},
        "failSwapOn": False,
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "authentication": {"webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    programs, common = (
        sandbox.binaries.control_plane,
        (f"--kubeconfig={sandbox.kubeconfig}", "--hostname-override=node"),
    )
    sandbox.spawn(
        "kubelet", programs / "kubelet", *common, f"--config={_write('kubelet.json', kubelet)}", f"--node-ip={ADDRESS}"
    )
    sandbox.wait_for("/api/v1/nodes/node")
    untuned = ("max-per-core=0", "tcp-timeout-established=0", "tcp-timeout-close-wait=0")
    # By default it programs endpoints at most once a second, which would hide a short gap.
    options = ("--proxy-mode=iptables", f"--cluster-cidr={POD_RANGE}", "--iptables-min-sync-period=0")
    sandbox.spawn(
        "kube-proxy", programs / "kube-proxy", *common, *options, *(f"--conntrack-{each}" for each in untuned)
    )
