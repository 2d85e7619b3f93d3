"""What `check` and `migrate -f` take a manifest to mean is what the deployer makes of it."""

import json

import pytest

from harness.manifests import OLD, deployment
from kubemolt.api import objects as obj
from kubemolt.deployers import merging

PROBE = {"livenessProbe": {"tcpSocket": {"port": 80}}}


def workload(variables, ports, **container):
    env = [{"name": each, "value": "1"} for each in variables]
    web = {"name": "web", "image": "web:1", "env": env, "ports": ports} | container
    return deployment(OLD, replicas=0, pod={"containers": [web]})


@pytest.mark.parametrize(
    "flags", [[], ["--field-manager=argocd-controller"], ["--server-side"]], ids=["kubectl", "Argo CD", "server-side"]
)
def test_the_template_is_the_one_that_the_apply_gives(plain, flags):
    ports = [{"name": "http", "containerPort": 80}, {"name": "admin", "containerPort": 81}]
    plain.apply(workload("ABC", ports, **PROBE), flags=flags)
    added = [{"op": "add", "path": "/spec/template/spec/containers/0/env/1", "value": {"name": name}} for name in "XY"]
    plain.kubectl("patch", "deployment", "web", "--type=json", "-p", json.dumps(added))
    plain.kubectl("rollout", "restart", "deployment/web")
    small = obj.without(deployment(OLD), "spec") | {"spec": {"template": {"spec": {"priorityClassName": "high"}}}}
    plain.call("apply", obj.with_metadata(small, namespace=plain.name), "small")
    live = plain.get("Deployment")
    # As if a mutating webhook had added X and Y, which leaves them without a manager.
    owners = [each for each in obj.claims(live) if each["manager"] != "kubectl-patch"]
    live = plain.call("patch", live, {"metadata": {"managedFields": owners}})

    manifest = workload("ABD", [ports[0] | {"protocol": None}] if not flags else ports[:1], image="web:2")
    foreseen = plain.call(
        "try_update", merging.applied_to(live, obj.with_metadata(manifest, namespace=plain.name), None)
    )
    plain.apply(manifest, flags=flags)
    assert obj.template(foreseen) == obj.template(plain.get("Deployment"))
    assert [each["name"] for each in obj.pod_spec(foreseen)["containers"][0]["env"]] == list("AYXBD")
