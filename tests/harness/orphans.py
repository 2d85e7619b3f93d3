"""Ways to leave an orphan behind."""

from harness.manifests import deployment
from harness.waiting import eventually
from kubemolt.api import objects as obj

GRACE = "--orphan-grace=1s"
BEFORE, AFTER = {"app": "web", "version": "v1"}, {"app": "web", "version": "v2"}


def leave_replica_set(ns, *beside, name="web", replicas=2, **options):
    """Follow the first half of the upgrade note that says --cascade=orphan. Returns the ReplicaSet's name."""
    ns.apply(deployment(BEFORE | {"app": name}, name=name, replicas=replicas, **options), *beside)
    ns.rolled_out()
    ns.kubectl("delete", "deployment", name, "--cascade=orphan")
    [left] = [each for each in ns.find("ReplicaSet") if obj.labels(each)["app"] == name]
    return obj.name(left)


def leave_pods(ns, *beside, **options):
    name = leave_replica_set(ns, *beside, **options)
    ns.kubectl("delete", "replicaset", name, "--cascade=orphan")
    return name


def succeed(ns, *, name="web", replicas=2, **options):
    ns.apply(deployment(AFTER | {"app": name}, name=name, replicas=replicas, **{"image": "web:2"} | options))


def waits_because(ns, cause):
    def check():
        message = ns.reaches("AwaitingApproval")
        assert cause in message.partition("waits for approval, because")[2]
        return message

    return eventually(check)
