"""Reads the plans that can still act. A namespace keeps ten times as many finished ones as it has workloads."""

from kubemolt.api import plan
from kubemolt.api.resources import PLANS
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View

_UNFINISHED = ",".join(f"status.phase!={phase}" for phase in plan.FINISHED)


def plans(cluster: Cluster, namespace: str) -> View:
    """Kubernetes 1.30 cannot select by phase, and sends the finished ones too."""
    return View(cluster, PLANS, namespace, at_least=_UNFINISHED)
