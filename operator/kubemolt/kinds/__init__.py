"""The kinds that kubemolt migrates."""

from kubemolt.api.objects import Json
from kubemolt.kinds.deployment import Deployment
from kubemolt.kinds.kind import Kind
from kubemolt.kinds.rollout import Rollout

DEPLOYMENT, ROLLOUT = ALL = (Deployment(), Rollout())


def of(workload: Json) -> Kind:
    return next(kind for kind in ALL if kind.resource.kind == workload["kind"])
