"""Large clusters, in which little happens."""

import json
import signal
import time
from collections import Counter

import yaml

from bench.rig import seconds_until, table
from harness.manifests import NEW, deployment, service
from harness.namespace import KUBEMOLT
from harness.orphans import GRACE
from harness.releases import get_stuck, record
from harness.waiting import eventually
from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.deployers import kubectl
from kubemolt.sandbox.observer import ready_endpoints

CONTROLLER = "kube-controller-manager"
IDLE_SECONDS = 45
PER_NAMESPACE, REVISIONS = 20, 5
_CONTAINER = {
    "name": "web",
    "ports": [{"name": "http", "containerPort": 8080}],
    "env": [{"name": f"SETTING_{number}", "value": "some value"} for number in range(4)],
    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
}


def _placed(manifest, ns, **metadata):
    return obj.with_metadata(manifest, namespace=ns.name, **metadata)


def _workload(name, labels=None, revision=REVISIONS, replicas=1, **options):
    pod = {"containers": [_CONTAINER | {"image": f"web:{revision}"}]}
    return deployment(labels or {"app": name}, name=name, replicas=replicas, pod=pod, **options)


def _replica_set(owner, revision, *, is_owned=True):
    labels = obj.pod_labels(owner) | {"pod-template-hash": f"hash{revision}"}
    manifest = _workload(f"{obj.name(owner)}-hash{revision}", labels, revision, int(revision == REVISIONS))
    metadata = {
        "namespace": obj.namespace(owner),
        "labels": labels,
        "annotations": {"deployment.kubernetes.io/revision": str(revision)},
    }
    manifest = obj.with_metadata(manifest, **metadata, ownerReferences=[obj.controller_reference(owner)] * is_owned)
    return obj.with_spec(manifest, strategy=None) | {"kind": "ReplicaSet"}


def _pod(owner):
    metadata = {
        "namespace": obj.namespace(owner),
        "generateName": f"{obj.name(owner)}-",
        "ownerReferences": [obj.controller_reference(owner)],
    }
    return resources.PODS.type_meta | obj.with_spec(
        obj.with_metadata(obj.template(owner), **metadata), nodeName="node-0"
    )


def _populate(rig, namespaces):
    """As kubectl and the controller manager would have written it, which would take that a quarter of an hour."""
    manifests = [_placed(_workload(f"web-{index}"), ns) for ns in namespaces for index in range(PER_NAMESPACE)]
    applied = [obj.with_metadata(each, annotations={kubectl.LAST_APPLIED: json.dumps(each)}) for each in manifests]
    owners = rig.create(applied, kubectl.CLIENT_SIDE_APPLY)
    rig.create(
        [
            obj.with_metadata(service(obj.pod_labels(each)), name=obj.name(each), namespace=obj.namespace(each))
            for each in owners
        ]
    )
    children = rig.create(
        [_replica_set(each, 1 + number) for each in owners for number in range(REVISIONS)], CONTROLLER
    )
    rig.create([_pod(each) for each in children if obj.replicas(each)], CONTROLLER)
    time.sleep(5)


def _requests(rig):
    """All but watches and Leases. Beside the operator only the API server itself is running, and it reads few kinds."""
    return Counter({what: count for what, count in rig.requests().items() if not what.endswith(" leases")})


def _operator_row(rig, label, probe):
    """Admission is tried from the moment that the operator says that it is ready."""
    started, slowest = time.monotonic(), 0.0
    rig.start_operator()
    ready = time.monotonic() - started
    for _ in range(15):
        asked = time.monotonic()
        probe.apply(_workload("web-0", NEW), flags=["--dry-run=server"])
        slowest = max(slowest, time.monotonic() - asked)
        time.sleep(1)
    before, cpu = _requests(rig), rig.cpu_seconds()["operator"]
    time.sleep(IDLE_SECONDS)
    idle = ", ".join(f"{count:.0f} {what}" for what, count in (_requests(rig) - before).items()) or "none"
    row = [label, ready, slowest, cpu, round(rig.operator_peak_mib()), idle, rig.cpu_seconds()["operator"] - cpu]
    rig.sandbox.kill("operator", signal.SIGTERM)
    return row


def fleet(rig):
    namespaces = [rig.namespace(f"team-{index}") for index in range(100)]
    rig.sandbox.kill("controller-manager")
    rig.sandbox.kill("scheduler")
    scans, operators = [], []
    for earlier, count in ((0, 10), (10, 100)):
        _populate(rig, namespaces[earlier:count])
        ours, theirs = (
            rig.measured(*command)[:2]
            for command in (
                (KUBEMOLT, "scan", "-A"),
                (rig.sandbox.binaries.kubectl, "get", "deploy,rs", "-A", "-o", "json"),
            )
        )
        size = f"{count * PER_NAMESPACE:,}"
        scans.append([size, ours[0], round(ours[1]), theirs[0], round(theirs[1]), f"{theirs[0] / ours[0]:.1f}x"])
        for opted_in in sorted({max(1, earlier), count} - {1}):
            for ns in namespaces[:opted_in]:
                ns.opt_in()
            operators.append(_operator_row(rig, f"{size}; {opted_in} of {count}", namespaces[0]))
    table(
        "`scan -A` against `kubectl get deploy,rs -A -o json`",
        ["Deployments", "Seconds", "MiB", "kubectl's seconds", "kubectl's MiB", "Ratio"],
        scans,
    )
    header = [
        "Deployments; namespaces opted in",
        "Seconds to start",
        "Slowest dry run meanwhile",
        "CPU seconds until idle",
        "Peak MiB",
    ]
    table(
        "The operator on that cluster",
        [*header, f"Other requests in {IDLE_SECONDS} idle seconds", "Idle CPU seconds"],
        operators,
    )


def orphans(rig):
    rig.start_operator(GRACE)
    rows = []
    for count in (20, 200):
        ns = rig.namespace(f"left-{count}")
        heirs = [_placed(_workload(f"web-{index}", {"name": f"web-{index}"}), ns) for index in range(count)]
        rig.create(heirs)
        owners = (_placed(_workload(obj.name(each)), ns, uid="gone") for each in heirs)
        rig.create([_replica_set(each, REVISIONS, is_owned=False) for each in owners], CONTROLLER)
        seconds_until(lambda ns=ns, count=count: sum(map(obj.is_ready, ns.pods())) == 2 * count, 0)
        eventually(lambda ns=ns: all(map(kinds.DEPLOYMENT.is_healthy, ns.find("Deployment"))), 300)
        scan, *_, printed = rig.measured(KUBEMOLT, "scan", "-n", ns.name, code=1)
        assert f"{count} findings" in printed
        with ns.observer.recording(resources.REPLICA_SETS, ns.name) as seen:
            started = time.monotonic()
            ns.opt_in()
            rows.append(
                [
                    count,
                    scan,
                    seconds_until(lambda seen=seen, count=count: sum(each.gone for each in seen) == count, started),
                ]
            )
    table(
        "Orphans in one namespace, with a grace of 1 s",
        ["Orphans", "Seconds to scan", "Seconds to retire them, one run"],
        rows,
    )


def _release(ns, name):
    content = [_workload(name, replicas=0), service({"app": name}, name=name)]
    marks = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": ns.name}
    return _placed(record(content, name=name, status="deployed"), ns), *(
        _placed(each, ns, annotations=marks) for each in content
    )


def stuck(rig):
    namespaces = {count: rig.namespace(f"releases-{count}") for count in (50, 500)}
    with rig.unthrottled():
        for count, ns in namespaces.items():
            get_stuck(ns)
            rig.create([each for index in range(count - 1) for each in _release(ns, f"other-{index}")], "helm")
            eventually(lambda ns=ns: all(obj.has_condition(each, "Available") for each in ns.find("Deployment")), 300)
        time.sleep(10)
    rig.start_operator()
    rows = []
    for count, ns in namespaces.items():
        scan, *_, printed = rig.measured(KUBEMOLT, "scan", "-n", ns.name, code=1)
        assert "The upgrade to revision 2 of Helm release shop failed" in printed
        with ns.observer.recording(resources.ENDPOINT_SLICES, ns.name) as seen:
            started = time.monotonic()
            ns.opt_in()
            rows.append(
                [count, scan, seconds_until(lambda seen=seen: ready_endpoints(seen, "web")[-1][1] == 3, started)]
            )
    table(
        "One stuck release among many in its namespace",
        ["Releases", "Seconds to scan", "Seconds from opting in to endpoints, one run"],
        rows,
    )


def check(rig):
    namespaces = {count: rig.namespace(f"checked-{count}") for count in (10, 1000)}
    rig.sandbox.kill("controller-manager")
    rows, program = [], rig.sandbox.binaries.kubectl
    for count, ns in namespaces.items():
        for file, revision, key in (("old", 1, "app"), ("image", 2, "app"), ("labels", 1, "name")):
            pairs = (
                (service({key: name}, name=name), _workload(name, {key: name}, revision))
                for name in map("web-{}".format, range(count // 2))
            )
            (rig.sandbox.folder / file).write_text(
                yaml.safe_dump_all(json.loads(json.dumps([*pair for pair in pairs])))
            )
        old = rig.sandbox.folder / "old"
        ns.apply(*yaml.safe_load_all(old.read_text()))
        for file, code, change in (("image", 0, "every image"), ("labels", 1, "every selector")):
            options = ("-n", ns.name, "-f", rig.sandbox.folder / file)
            ours, offline = (
                rig.measured(KUBEMOLT, "check", *each, *options, code=code)[0] for each in ((), ("--against", old))
            )
            theirs = rig.measured(program, "apply", "--dry-run=server", *options, code=code, runs=int(count > 10))[0]
            rows.append([f"{count:,}", change, ours, offline, theirs, f"{theirs / ours:.1f}x"])
    table(
        "`check -f`, in seconds. kubectl ran once on the large set",
        ["Objects", "Changed", "With the cluster", "`--against`", "`kubectl apply --dry-run=server`", "Ratio"],
        rows,
    )
