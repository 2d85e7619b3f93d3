"""Helm releases that are stuck, and records that Helm did not write."""

import base64
import gzip
import json

from harness.manifests import NEW, OLD, deployment, service
from harness.waiting import eventually
from kubemolt.api import objects as obj

PASSWORD = "hunter2"


def packed(manifest, **release):
    return gzip.compress(json.dumps({"manifest": manifest, "config": {"password": PASSWORD}} | release).encode())


def record(content, *, name="shop", version=1, status="failed"):
    if not isinstance(content, bytes):
        content = packed("\n---\n".join(map(json.dumps, content)))
    labels = {"owner": "helm", "name": name, "version": str(version), "status": status}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {"name": f"sh.helm.release.v1.{name}.v{version}", "labels": labels},
        "data": {"release": base64.b64encode(base64.b64encode(content)).decode()},
    }


def get_stuck(ns, major=3, old=OLD, new=NEW, *, image="web:1", workload=deployment, replicas=3, beside=()):
    """In a namespace that has not opted in. Returns the objects of the revision that failed."""
    ns.release(major, service(old), workload(old, replicas=replicas), *beside)
    ns.rolled_out()
    wanted = service(new), workload(new, image=image, replicas=replicas), *beside
    assert "is invalid" in ns.release(major, *wanted, flags=["--set", f"password={PASSWORD}"], ok=False).stderr
    eventually(lambda: ns.endpoints() == 0)
    return wanted


def records(ns):
    return {obj.name(each): obj.version(each) for each in ns.find("Secret")}


def has_been_searched(ns):
    """Wait for evidence that kubemolt has looked at all that happened so far: it reports a later, broken record."""
    name = f"probe-{len(ns.events('ReleaseUnreadable'))}"
    ns.call("create", obj.merged(record(b"", name=name), {"metadata": {"namespace": ns.name}}))
    eventually(lambda: any(name in each["message"] for each in ns.events("ReleaseUnreadable")))
