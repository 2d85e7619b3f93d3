"""OLM in the sandbox: the real operator if the environment names one, and otherwise a replay of its requests."""

import os
import threading
from contextlib import contextmanager, suppress

from harness.manifests import definition, deployment
from kubemolt.api import objects as obj
from kubemolt.api.resources import CSVS, DEPLOYMENTS
from kubemolt.cluster.errors import ApiError

OPERATOR = os.environ.get("KUBEMOLT_OLM_OPERATOR")
CRDS = os.environ.get("KUBEMOLT_OLM_CRDS")
HASH = "olm.deployment-spec-hash"


def version(number, labels):
    spec = {
        "displayName": "Shop",
        "version": f"{number}.0.0",
        "installModes": [{"type": "OwnNamespace", "supported": True}],
        "install": {
            "strategy": "deployment",
            "spec": {"deployments": [{"name": "web", "spec": deployment(labels, image=f"web:{number}")["spec"]}]},
        },
    }
    replaces = {"replaces": f"shop.v{number - 1}"} if number > 1 else {}
    return CSVS.type_meta | {"metadata": {"name": f"shop.v{number}"}, "spec": spec | replaces}


def phases(ns):
    return {obj.name(each): obj.dig(each, "status", "phase") for each in ns.find(CSVS.kind)}


def install(admin):
    if CRDS:
        admin.kubectl("apply", "--server-side", "-f", CRDS)
    else:
        admin.apply(definition(CSVS, subresources={"status": {}}))
    admin.serves_crds()


@contextmanager
def running(ns):
    if OPERATOR:
        group = {"apiVersion": f"{CSVS.group}/v1", "kind": "OperatorGroup", "metadata": {"name": "own"}}
        ns.apply(group | {"spec": {"targetNamespaces": [ns.name]}})
        ns.sandbox.spawn(
            "olm", OPERATOR, "--writeStatusName=", "--writePackageServerStatusName=", "--namespace=default"
        )
        try:
            yield
        finally:
            ns.sandbox.kill("olm")
        return
    stop = threading.Event()
    replay = threading.Thread(target=_replay, args=(ns, stop))
    replay.start()
    try:
        yield
    finally:
        stop.set()
        replay.join()


def _replay(ns, stop):
    while not stop.wait(0.2):
        versions = {obj.name(each): each for each in ns.find(CSVS.kind)}
        replaced = {each["spec"].get("replaces") for each in versions.values()}
        for name, each in versions.items():
            with suppress(ApiError):
                if name in replaced:
                    _enter(ns, each, "Replacing")
                else:
                    _step(ns, each, versions.get(each["spec"].get("replaces")))


def _enter(ns, csv, phase):
    if obj.dig(csv, "status", "phase") != phase:
        conditions = [*obj.dig(csv, "status", "conditions", default=[]), {"phase": phase}][-20:]
        ns.call("patch", csv, {"status": {"phase": phase, "conditions": conditions}}, subresource="status")


def _step(ns, csv, earlier):
    phase, live = obj.dig(csv, "status", "phase"), ns.get("Deployment")
    if phase == "Pending":
        # The whole Deployment, with no resourceVersion or UID. A 403 would be final.
        wanted = _deployment_of(csv)
        method, path = ("PUT", DEPLOYMENTS.path(ns.name, "web")) if live else ("POST", DEPLOYMENTS.path(ns.name))
        try:
            ns.call("request", method, path, {"fieldManager": "olm"}, wanted)
            _enter(ns, csv, "Installing")
        except ApiError as error:
            _enter(ns, csv, "FailedForGood" if error.code == 403 else "Failed")
    elif phase in (None, "Failed"):
        _enter(ns, csv, "Pending")
    elif phase in ("Installing", "Succeeded"):
        counts = {obj.dig(live, "status", count) for count in ("replicas", "updatedReplicas", "availableReplicas")}
        if not live or not obj.labels(_deployment_of(csv)).items() <= obj.labels(live).items():
            _enter(ns, csv, "Pending")
        elif obj.is_observed(live) and counts == {obj.replicas(live)}:
            _enter(ns, csv, "Succeeded")
            if earlier:
                ns.call("delete", earlier)


def _deployment_of(csv):
    spec = csv["spec"]["install"]["spec"]["deployments"][0]["spec"] | {"revisionHistoryLimit": 1}
    labels = {"olm.managed": "true", "olm.owner": obj.name(csv), "olm.owner.kind": CSVS.kind, HASH: obj.digest(spec)}
    owner = obj.controller_reference(csv) | {"controller": False, "blockOwnerDeletion": False}
    metadata = {
        "name": "web",
        "labels": labels | {"olm.owner.namespace": obj.namespace(csv)},
        "ownerReferences": [owner],
    }
    return DEPLOYMENTS.type_meta | {"metadata": metadata, "spec": spec}
