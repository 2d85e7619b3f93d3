"""What a person does with a Rollout named web."""

import time

from harness.manifests import service
from harness.waiting import eventually
from kubemolt.api import argo
from kubemolt.api import objects as obj


def services(labels):
    return service(labels), service(labels, name="preview")


def status(ns):
    return ns.get("Rollout").get("status") or {}


def deploy(ns, *objects):
    ns.apply(*objects)
    return watch(ns)


def watch(ns):
    """Also wait until the controller steers the Services that the Rollout names."""
    ns.rolled_out()
    if ns.get("Service", "preview"):
        eventually(lambda: steered_to(ns) == steered_to(ns, "preview") == status(ns)["stableRS"])
    return ns.watch()


def steered_to(ns, name="web"):
    return obj.selector(ns.get("Service", name)).get(argo.HASH)


def pauses(ns):
    eventually(lambda: obj.is_observed(ns.get("Rollout")) and status(ns).get("pauseConditions"))
    eventually(lambda: status(ns)["phase"] == "Paused")
    return status(ns)


def _tell(ns, **changes):
    """The controller overwrites its cache with its own last write, and so can miss one that follows at once."""
    ns.patch("rollout", "web", {"status": changes}, "--subresource=status")

    def has_noticed():
        if is_paused := status(ns).get("phase") == "Paused":
            ns.kubectl("annotate", "rollout/web", "--overwrite", f"look={time.time()}")
        return not is_paused

    eventually(has_noticed)


def promote(ns):
    _tell(ns, pauseConditions=None)


def abort(ns):
    _tell(ns, abort=True)
    eventually(lambda: status(ns)["phase"] == "Degraded" and len(set(ns.images())) == 1)


def revisions(ns):
    return {obj.name(each): obj.annotations(each)[argo.REVISION] for each in ns.find("ReplicaSet")}


def assert_always_steered(trace, *allowed):
    seen = {obj.selector(each).get(argo.HASH) for each in trace.every("Service") if obj.name(each) == "web"}
    assert seen == set(allowed)
