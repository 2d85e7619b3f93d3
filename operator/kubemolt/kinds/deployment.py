from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import DEPLOYMENTS, REPLICA_SETS
from kubemolt.kinds.kind import Kind


def _is_rolled_out(deployment: Json) -> bool:
    counts = ("replicas", "updatedReplicas", "availableReplicas")
    complete = all(obj.dig(deployment, "status", count, default=0) == obj.replicas(deployment) for count in counts)
    return complete and obj.is_observed(deployment)


def _has_stalled(deployment: Json) -> bool:
    conditions = obj.dig(deployment, "status", "conditions", default=[])
    return any(condition.get("reason") == "ProgressDeadlineExceeded" for condition in conditions)


DEPLOYMENT = Kind(
    resource=DEPLOYMENTS,
    immutable_fields=("spec.selector",),
    rollout_fields=("template", "strategy", "minReadySeconds"),
    children=REPLICA_SETS,
    hash_label="pod-template-hash",
    revision_annotation="deployment.kubernetes.io/revision",
    stops_pods_first=lambda deployment: obj.dig(deployment, "spec", "strategy", "type") == "Recreate",
    is_rolled_out=_is_rolled_out,
    has_stalled=_has_stalled,
)
