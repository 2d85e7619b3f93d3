from kubemolt.api.resources import CRDS
from kubemolt.sandbox import kubelet

OLD = {"app": "web"}
NEW = {"app.kubernetes.io/name": "web"}
V1 = {"app": "web", "version": "v1"}
V2 = {"app": "web", "version": "v2"}
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
MAY_RECREATE = {"annotations": {"kubemolt.dev/recreate": "true"}}
NO_UNAVAILABLE = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}


def deployment(
    labels, *, name="web", selector=None, image="web:1", replicas=3, start=0, stop=0, pod=None, meta=None, **spec
):
    timing = {key: str(value) for key, value in ((kubelet.START_SECONDS, start), (kubelet.STOP_SECONDS, stop)) if value}
    template = {
        "metadata": {"labels": labels} | ({"annotations": timing} if timing else {}),
        "spec": {"containers": [{"name": "web", "image": image}]} | (pod or {}),
    }
    spec = {"selector": selector or {"matchLabels": labels}, "template": template, "strategy": NO_UNAVAILABLE} | spec
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name} | (meta or {}),
        "spec": spec | ({} if replicas is None else {"replicas": replicas}),
    }


def _owning_pods(kind, labels, **options):
    manifest = deployment(labels, **options) | {"kind": kind}
    del manifest["spec"]["strategy"]
    return manifest


def daemon_set(labels, **options):
    """On the first three nodes."""
    term = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-0", "node-1", "node-2"]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}
    pod = {"affinity": {"nodeAffinity": required}} | options.pop("pod", {})
    return _owning_pods("DaemonSet", labels, pod=pod, **options | {"replicas": None})


def stateful_set(labels, **options):
    return _owning_pods("StatefulSet", labels, **{"serviceName": "web"} | options)


def claim_template(storage_class, size="1Gi", name="data", labels=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}} | spec
    return {
        "metadata": {"name": name} | ({"labels": labels} if labels else {}),
        "spec": {"storageClassName": storage_class} | spec,
    }


def job(image="job:1", *, meta=None, run=0, **spec):
    """Without `run`, its pod never ends."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "job", "image": image}]}
    timing = {"metadata": {"annotations": {kubelet.RUN_SECONDS: str(run)}}} if run else {}
    spec = {"template": timing | {"spec": pod}} | spec
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "web"} | (meta or {}), "spec": spec}


def headless(manifest):
    return manifest | {"spec": manifest["spec"] | {"clusterIP": "None"}}


def plan_for(manifest, **spec):
    target = {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "name": manifest["metadata"]["name"]}
    return migration_plan({}, name="by-hand") | {"spec": {"target": target} | spec}


STEPS = [{"setWeight": 50}, {"pause": {}}]
CANARY = {"canary": {"steps": STEPS, "maxSurge": 1, "maxUnavailable": 0}}
STEERED_CANARY = {"canary": CANARY["canary"] | {"stableService": "web", "canaryService": "preview"}}
BLUE_GREEN = {
    "blueGreen": {
        "activeService": "web",
        "previewService": "preview",
        "autoPromotionEnabled": False,
        "scaleDownDelaySeconds": 2,
    }
}
_ROLLOUT = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}


def rollout(labels, *, strategy=CANARY, replicas=2, **options):
    return deployment(labels, strategy=strategy, replicas=replicas, **options) | _ROLLOUT


def borrowing_rollout(labels=None, **options):
    """Its template is that of the Deployment web, and without labels its selector too."""
    manifest = rollout(labels, workloadRef={"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, **options)
    for field in ("template", *([] if labels else ["selector"])):
        del manifest["spec"][field]
    return manifest


def rollout_plan(plan):
    return plan | {"spec": plan["spec"] | {"target": _ROLLOUT | {"name": "web"}}}


def retire_plan(replica_set, **spec):
    target = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": replica_set}
    return migration_plan({}, name="by-hand") | {"spec": {"target": target, "strategy": "Retire"} | spec}


def removal_plan(*paths, name="by-hand", **spec):
    return plan_for(deployment(OLD), strategy="Remove", remove=paths, **spec) | {"metadata": {"name": name}}


def replica_set(labels):
    manifest = deployment(labels, name="by-hand", meta={"labels": labels})
    del manifest["spec"]["strategy"]
    return manifest | {"kind": "ReplicaSet"}


def service(selector, *, name="web", meta=None):
    spec = {"selector": selector, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name} | (meta or {}), "spec": spec}


def destination_rule(labels, host="web"):
    spec = {"host": host, "subsets": [{"name": "one", "labels": labels}]}
    return {
        "apiVersion": "networking.istio.io/v1alpha3",
        "kind": "DestinationRule",
        "metadata": {"name": "web"},
        "spec": spec,
    }


def definition(resource, spec=ANYTHING, subresources=None):
    schema = {"type": "object", "properties": {"spec": spec, "status": ANYTHING}}
    version = {"name": resource.version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return CRDS.type_meta | {
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [version | {"subresources": subresources or {}}],
        },
    }


def network_policy(labels, *, name="web", **spec):
    spec = {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"]} | spec
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}


def budget(labels, *, name="web", **spec):
    spec = {"selector": {"matchLabels": labels}} | (spec or {"minAvailable": 1})
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec}


def migration_plan(labels, *, name="web-labels", target="web", **spec):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}
    spec = {"target": target, "selector": {"matchLabels": labels}} | spec
    return {"apiVersion": "kubemolt.dev/v1alpha1", "kind": "MigrationPlan", "metadata": {"name": name}, "spec": spec}


def autoscaler(target="web", **meta):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}
    spec = {"maxReplicas": 10, "scaleTargetRef": reference}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"} | meta,
        "spec": spec,
    }


def rename_plan(labels, **spec):
    return migration_plan(labels, **{"strategy": "Rename", "newName": "shop", "approved": True} | spec)
