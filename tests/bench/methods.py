"""The ways to get a changed selector into a cluster. Each is given the new objects, Services first."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors


def _apart(objects):
    services = [each for each in objects if each["kind"] == "Service"]
    return services, [each for each in objects if each not in services]


def apply(ns, objects):
    ns.apply(*objects)


def replace_force(ns, objects):
    """The Services are only applied, so that they keep their addresses."""
    services, workloads = _apart(objects)
    ns.apply(*services)
    ns.kubectl("replace", "--force", "--save-config", "--validate=false", objects=workloads)


def apply_force(ns, objects):
    ns.apply(*objects, flags=["--force"])


def delete_and_create(ns, objects):
    """As Flux with `force` and Argo CD with Force=true do it: try, delete, wait until it is gone, create."""
    _, workloads = _apart(objects)
    ns.apply(*objects, flags=["--dry-run=server"], ok=False)
    ns.kubectl("delete", objects=workloads)
    ns.apply(*objects)


def orphan_by_hand(ns, objects):
    """The recipe that keeps serving: the new workload adopts the old ReplicaSet, and rolls it out."""
    _, workloads = _apart(objects)
    for each in workloads:
        old = selectors.describe(obj.selector(ns.get(each["kind"], obj.name(each))))
        ns.kubectl("label", "replicasets,pods", "-l", old, selectors.as_query(obj.pod_labels(each)))
    ns.kubectl("delete", "--cascade=orphan", objects=workloads)
    ns.apply(*objects)


REPLACE = "`kubectl replace --force`"
APPLY = "`kubectl apply --force`"
PEERS = {
    REPLACE: replace_force,
    APPLY: apply_force,
    "delete and create": delete_and_create,
    "`--cascade=orphan` by hand": orphan_by_hand,
}
