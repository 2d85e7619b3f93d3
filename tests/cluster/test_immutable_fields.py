"""kubemolt's tables of immutable fields, held against the API server's verdict on every field."""

import json

import pytest

from harness.manifests import OLD, claim_template, daemon_set, deployment, headless, job, service, stateful_set
from harness.waiting import eventually
from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.cluster.errors import ApiError
from kubemolt.kinds import untouched

LABELS = OLD | {"tier": "front"}
_WORKLOAD = {
    "selector": {"matchLabels": OLD},
    "template": obj.template(deployment(LABELS, image="web:2")),
    "minReadySeconds": 5,
    "revisionHistoryLimit": 2,
}
_ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
_INDEXED = {"completionMode": "Indexed", "completions": 2, "backoffLimitPerIndex": 1, "podReplacementPolicy": "Failed"}
_EXIT_CODES = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [3]}}]}
_MANUAL = {"manualSelector": True, "selector": {"matchLabels": OLD}}
# For each field: another value, or the object that allows it and the fields that have to change together.
SAMPLES = {
    "Deployment": (
        deployment(LABELS, replicas=0),
        _WORKLOAD | {"replicas": 1, "paused": True, "progressDeadlineSeconds": 99, "strategy": {"type": "Recreate"}},
    ),
    "DaemonSet": (daemon_set(LABELS), _WORKLOAD | _ON_DELETE),
    "StatefulSet": (
        stateful_set(LABELS, replicas=0),
        _WORKLOAD
        | _ON_DELETE
        | {
            "replicas": 1,
            "ordinals": {"start": 1},
            "serviceName": "peers",
            "podManagementPolicy": "Parallel",
            "volumeClaimTemplates": [claim_template("any")],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        },
    ),
    "Job": (
        obj.with_pod_labels(job(**_MANUAL, **_INDEXED), LABELS),
        {
            "selector": {"matchLabels": LABELS},
            "template": obj.template(obj.with_pod_labels(job("job:2"), LABELS)),
            "completions": 3,
            "completionMode": {"completionMode": "NonIndexed", "backoffLimitPerIndex": None},
            "podFailurePolicy": _EXIT_CODES,
            "successPolicy": {"rules": [{"succeededCount": 1}]},
            "backoffLimitPerIndex": 2,
            "managedBy": "example.com/other",
            "maxFailedIndexes": 1,
            "parallelism": 2,
            "activeDeadlineSeconds": 999,
            "backoffLimit": 3,
            "ttlSecondsAfterFinished": 9,
            "suspend": True,
            "podReplacementPolicy": "TerminatingOrFailed",
        },
    ),
    "Service": (
        service(OLD),
        {
            "clusterIP": {"clusterIP": "None", "clusterIPs": ["None"]},
            "selector": LABELS,
            "ports": [{"port": 81}],
            "type": "NodePort",
            "externalIPs": ["192.0.2.1"],
            "internalTrafficPolicy": "Local",
            "ipFamilyPolicy": "PreferDualStack",
            "publishNotReadyAddresses": True,
            "sessionAffinity": "ClientIP",
            "trafficDistribution": "PreferClose",
        },
    ),
}
# These are valid only along with another type or selector, or name an address, which kubemolt never changes.
UNTRIED = {
    "Job": {"manualSelector"},
    "Service": {
        *("allocateLoadBalancerNodePorts", "externalName", "externalTrafficPolicy", "healthCheckNodePort"),
        *("loadBalancerClass", "loadBalancerIP", "loadBalancerSourceRanges", "sessionAffinityConfig"),
        *("clusterIPs", "ipFamilies"),
    },
}

# The docs name these.
NOT_MIGRATED = {("StatefulSet", "revisionHistoryLimit", 30)}


def fields_served(ns, resource):
    schemas = ns.call("request", "GET", f"/openapi/v3{resource.path().rpartition('/')[0]}")["components"]["schemas"]
    [spec] = [schema for name, schema in schemas.items() if name.endswith(f".{resource.kind}Spec")]
    return set(spec["properties"])


@pytest.mark.parametrize("name", SAMPLES)
def test_every_field_of_a_kind_that_is_migrated(plain, name):
    manifest, samples = SAMPLES[name]
    plain.apply(manifest)
    minor = int(plain.call("request", "GET", "/version")["minor"])
    assert fields_served(plain, resources.of_kind(name)) - UNTRIED.get(name, set()) - samples.keys() == set()
    for field, value in samples.items():
        live = obj.with_metadata(plain.get(name), resourceVersion=None)
        wanted = obj.with_spec(live, **value if isinstance(value, dict) and field in value else {field: value})
        # What is valid as a new object can only be refused for being a change.
        probe = obj.with_metadata(obj.as_manifest(obj.with_spec(wanted, **_unallocated(wanted))), name="probe")
        is_served = field in plain.call("create", probe, dry_run=True)["spec"]
        if not is_served or (name, field, minor) in NOT_MIGRATED:
            assert minor < 34, field
            continue
        try:
            is_refused = not plain.call("try_update", wanted)
        except ApiError as error:
            is_refused = error.code == 422
        assert bool(kinds.of(live).changes(live, wanted)) == is_refused, field


def _unallocated(manifest):
    return dict.fromkeys(kinds.of(manifest).allocated_fields)


def test_the_one_change_that_the_api_server_ignores(plain):
    plain.apply(headless(service(OLD)))
    live = plain.get("Service")
    wanted = obj.with_spec(live, clusterIP=None)
    assert plain.call("try_update", wanted)["spec"]["clusterIP"] == "None"
    assert kinds.SERVICE.changes(live, wanted)


def _object(api, kind, name, **fields):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}} | fields


def _pairs(ns):
    """Objects that kubemolt leaves alone, each with changes of which some are refused."""
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}
    subjects = [{"kind": "User", "name": "nobody"}]
    binding = _object("rbac.authorization.k8s.io/v1", "RoleBinding", "web", roleRef=role)
    yield binding, [{"roleRef": role | {"name": "edit"}}, {"subjects": subjects}]
    storage_class = _object("storage.k8s.io/v1", "StorageClass", ns.name, provisioner="example.com/a")
    changes = {"provisioner": "example.com/b", "parameters": {"a": "b"}, "reclaimPolicy": "Retain"}
    changes |= {"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": True, "mountOptions": ["ro"]}
    yield storage_class, [*({key: value} for key, value in changes.items()), {"reclaimPolicy": "Delete"}]
    for kind in ("ConfigMap", "Secret"):
        for is_sealed in (True, False):
            sealed = _object("v1", kind, f"{is_sealed}".lower(), immutable=is_sealed, data={"a": "b2xk"})
            retyped = [{"type": "example.com/other"}] * (kind == "Secret")
            yield sealed, [{"data": {"a": "aHVudGVyMg=="}}, {"immutable": not is_sealed}, *retyped]
    claim = claim_template("any") | _object("v1", "PersistentVolumeClaim", "data")
    edits = [{"storageClassName": "other"}, {"accessModes": ["ReadWriteMany"]}, {"volumeMode": "Block"}]
    edits += [{"volumeMode": "Filesystem"}, *({"resources": {"requests": {"storage": s}}} for s in ("1Mi", "1024Mi"))]
    yield claim, [{"spec": claim["spec"] | edit} for edit in edits]


def test_the_kinds_that_are_left_alone(plain):
    pairs = list(_pairs(plain))
    plain.apply(*(manifest for manifest, _ in pairs))
    for manifest, changes in pairs:
        for change in changes:
            is_refused = plain.apply(manifest | change, flags=["--dry-run=server"], ok=None).returncode != 0
            assert bool(untouched.BY_KIND[manifest["kind"]].changes(manifest, manifest | change)) == is_refused, change


def test_a_release_that_is_stuck_on_them_is_told_the_safe_way_out(plain):
    pairs = [(manifest, changes[0]) for manifest, changes in _pairs(plain) if manifest.get("immutable") is not False]
    plain.release(3, *(manifest for manifest, _ in pairs))
    wanted = [manifest | change for manifest, change in pairs]
    plain.release(3, *wanted, ok=False)
    plain.opt_in()
    eventually(lambda: len(plain.events("UpgradeStuck")) == len(pairs))
    reports = [each["message"] for each in plain.events("UpgradeStuck")]
    assert plain.plans() == [] and "aHVudGVyMg" not in json.dumps(reports)
    [about_claim] = [each for each in reports if "spec.storageClassName of PersistentVolumeClaim data" in each]
    assert "Do not delete it" in about_claim
    plain.release(3, *wanted[:-1], pairs[-1][0], ok=False)
    later = eventually(lambda: [each for each in plain.events("UpgradeStuck") if "--revision 3" in each["message"]])
    plain.run_suggested(later[0]["message"], options="--yes")
    plain.release(3, *wanted[:-1], pairs[-1][0])
