"""How a workload's children are kept while it is replaced."""

from kubemolt.api.resources import ENDPOINT_SLICES, REPLICA_SETS
from kubemolt.engine.custody.base import Custody
from kubemolt.engine.custody.direct import Direct
from kubemolt.engine.custody.endpoints import Endpoints
from kubemolt.engine.custody.replicated import Replicated
from kubemolt.kinds.kind import Kind

_BY_CHILDREN = {REPLICA_SETS: Replicated(), ENDPOINT_SLICES: Endpoints()}


def of(kind: Kind) -> Custody:
    return _BY_CHILDREN.get(kind.children) or Direct()
