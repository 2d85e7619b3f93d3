from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import DEPLOYMENTS, REPLICA_SETS
from kubemolt.kinds.kind import Hindrance, Kind


class Deployment(Kind):
    resource = DEPLOYMENTS
    children = REPLICA_SETS
    immutable_fields = ("selector",)
    rollout_fields = ("template", "strategy", "minReadySeconds")
    hash_label = "pod-template-hash"
    revision_annotation = "deployment.kubernetes.io/revision"
    resume_command = "kubectl -n {namespace} rollout resume deployment/{name}"
    undo_command = "kubectl -n {namespace} rollout undo deployment/{name}"

    def pausing(self, workload: Json) -> Json:
        return {"spec": {"paused": True}}

    def resuming(self, workload: Json) -> Json:
        return {"spec": {"paused": None}}

    def is_paused(self, workload: Json) -> bool:
        return bool(obj.dig(workload, "spec", "paused"))

    def has_caught_up(self, workload: Json) -> bool:
        return obj.is_observed(workload)

    def is_healthy(self, workload: Json) -> bool:
        return self.is_replaced(workload) and self.available(workload) == obj.replicas(workload)

    def hindrance(self, workload: Json) -> Hindrance:
        if self.is_paused(workload):
            return "Paused"
        reasons = (condition.get("reason") for condition in obj.dig(workload, "status", "conditions", default=[]))
        return "RolloutStalled" if "ProgressDeadlineExceeded" in reasons else ""

    def surge_limits(self, workload: Json) -> Json:
        return dict(obj.dig(workload, "spec", "strategy", "rollingUpdate", default={}))

    def stops_pods_first(self, workload: Json) -> bool:
        return bool(obj.dig(workload, "spec", "strategy", "type") == "Recreate")
