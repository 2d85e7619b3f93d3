"""The kinds that kubemolt migrates, as data."""

from kubemolt.api.objects import Json
from kubemolt.kinds.deployment import DEPLOYMENT
from kubemolt.kinds.kind import Kind

ALL = (DEPLOYMENT,)


def of(workload: Json) -> Kind:
    return next(kind for kind in ALL if kind.resource.kind == workload["kind"])
