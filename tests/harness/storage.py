"""Volumes for a StatefulSet's claims. The real controller binds them; no driver stands behind them."""

from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import quantities

CLAIM = "PersistentVolumeClaim"
DELETE_CLAIMS = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"}}


def provide(ns, count=3, *, expands=True):
    """Returns the name of their StorageClass."""
    storage_class = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": ns.name}}
    objects = [storage_class | {"provisioner": "example.com/disk", "allowVolumeExpansion": expands}]
    for index in range(count):
        spec = {
            "storageClassName": ns.name,
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "csi": {"driver": "example.com", "volumeHandle": f"{ns.name}-{index}"},
        }
        metadata = {"name": f"{ns.name}-{index}"}
        objects.append({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
    ns.apply(*objects)
    return ns.name


def claims(ns):
    """The UID of each claim that is not being deleted."""
    return {obj.name(each): obj.uid(each) for each in ns.find(CLAIM) if not obj.is_deleting(each)}


def sizes(ns):
    return [quantities.storage(each) for each in ns.find(CLAIM)]


def grow(ns, claim):
    """As a storage driver reports it."""
    capacity = {"status": {"capacity": {"storage": quantities.storage(claim)}}}
    ns.patch("pvc", obj.name(claim), capacity, "--subresource=status")


def are_owned_by(ns, workload):
    return eventually(
        lambda: {owner["uid"] for each in ns.find(CLAIM) for owner in obj.owners(each)} == {obj.uid(workload)}
    )
