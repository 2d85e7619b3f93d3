"""The steps. Each derives its work from live state and the snapshot, so it can be cut off and run again."""

from collections.abc import Awaitable, Callable

from kubemolt.api.plan import StepName
from kubemolt.engine.run import Run
from kubemolt.engine.steps import (
    borrowers,
    bridge,
    claims,
    drain,
    freeze,
    move,
    own_pods,
    rename,
    replace,
    tidy,
    update,
)

BY_NAME: dict[StepName, Callable[[Run], Awaitable[None]]] = {
    StepName.PAUSE_ROLLOUTS: borrowers.pause_rollouts,
    StepName.MOVE_ROLLOUTS: borrowers.move_rollouts,
    StepName.FREEZE: freeze.freeze,
    StepName.BRIDGE_SERVICES: bridge.bridge_services,
    StepName.MOVE_PODS: move.move_pods,
    StepName.RELABEL_PODS: own_pods.relabel_pods,
    StepName.REMOVE_PODS: own_pods.remove_pods,
    StepName.OUTDATE_PODS: own_pods.outdate_pods,
    StepName.EXPAND_CLAIMS: claims.expand_claims,
    StepName.AWAIT_CLAIMS: claims.await_claims,
    StepName.REPLACE: replace.replace,
    StepName.AWAIT_UPDATE: update.await_update,
    StepName.STOP_OLD_PODS: drain.stop_old_pods,
    StepName.DRAIN: drain.drain,
    StepName.SHIFT_REPLICAS: rename.shift_replicas,
    StepName.RETIRE_SOURCE: rename.retire_source,
    StepName.TIDY: tidy.tidy,
    StepName.AWAIT_SERVICES: bridge.await_services,
}
