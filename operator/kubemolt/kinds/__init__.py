"""The kinds that kubemolt migrates."""

from kubemolt.api.objects import Json
from kubemolt.api.resources import CONTROLLER_REVISIONS, REPLICA_SETS
from kubemolt.kinds.daemon_set import DaemonSet
from kubemolt.kinds.deployment import Deployment
from kubemolt.kinds.job import Job
from kubemolt.kinds.kind import Kind
from kubemolt.kinds.rollout import Rollout
from kubemolt.kinds.service import Service
from kubemolt.kinds.stateful_set import StatefulSet

DEPLOYMENT, ROLLOUT, SERVICE = Deployment(), Rollout(), Service()
ALL: tuple[Kind, ...] = (DEPLOYMENT, ROLLOUT, StatefulSet(), DaemonSet(), Job(), SERVICE)
REPLICATED = tuple(kind for kind in ALL if kind.children == REPLICA_SETS)
WORKLOADS = tuple(kind for kind in ALL if kind.children in (REPLICA_SETS, CONTROLLER_REVISIONS))

_BY_NAME = {kind.resource.kind: kind for kind in ALL}


def find(manifest: Json) -> Kind | None:
    """For an object that may be of any kind, or a namesake from another group."""
    kind = _BY_NAME.get(manifest["kind"])
    return kind if kind and kind.resource.describes(manifest) else None


def of(workload: Json) -> Kind:
    return _BY_NAME[workload["kind"]]
