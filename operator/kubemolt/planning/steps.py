"""The steps of a migration, in words."""

from kubemolt.api import objects as obj
from kubemolt.api.plan import Step, StepName
from kubemolt.planning.migration import Migration

_RECREATE_ONLY = (StepName.FREEZE, StepName.MOVE_PODS, StepName.REPLACE, StepName.DRAIN)
_RENAME_ONLY = (StepName.SHIFT_REPLICAS, StepName.RETIRE_SOURCE)


def steps_of(migration: Migration, services: list[str]) -> list[Step]:
    target, destination = obj.title(migration.source), obj.title(migration.destination)
    listed = ", ".join(f"Service {name}" for name in services) or "any Service that selects them"
    move = "Hand over the ReplicaSets, leaving the old pods' labels alone"
    replace = f"Hand the ReplicaSets back to {target}" if migration.is_in_place else None
    borrowers = ", ".join(f"Rollout {name}" for name in migration.snapshot.borrowers)
    described = {
        StepName.PAUSE_ROLLOUTS: f"Stop the controller of {borrowers}; its pods keep running",
        StepName.FREEZE: f"Stop the controller of {target}; its pods keep running",
        StepName.BRIDGE_SERVICES: f"Keep the pods in {listed}",
        StepName.MOVE_PODS: move if migration.change.rolls else "Give the ReplicaSets and their pods the new labels",
        StepName.REPLACE: replace or f"Create {target} again with the new selector",
        StepName.AWAIT_UPDATE: "Wait for the deployer's update",
        StepName.MOVE_ROLLOUTS: f"Bring the ReplicaSets of {borrowers} under its selector, and resume it",
        StepName.STOP_OLD_PODS: "Stop the old pods, and start no new one until they are gone",
        StepName.DRAIN: "Wait for the rollout to replace any pods with old labels",
        StepName.SHIFT_REPLICAS: f"Move the replicas to {destination}, as its pods become ready",
        StepName.RETIRE_SOURCE: f"Point Services, budgets and autoscalers at {destination}, and delete {target}",
        StepName.TIDY: "Release the Services and remove temporary labels",
        StepName.AWAIT_SERVICES: "Wait until every Service has the selector that its owner declared",
    }
    left_out = {
        StepName.PAUSE_ROLLOUTS: not borrowers,
        StepName.MOVE_ROLLOUTS: not borrowers,
        StepName.AWAIT_UPDATE: migration.awaiting is None,
        StepName.STOP_OLD_PODS: not migration.to_stop,
        StepName.AWAIT_SERVICES: migration.undoing,
    }
    left_out |= dict.fromkeys(_RECREATE_ONLY if migration.is_rename else _RENAME_ONLY, True)
    return [Step(name=name, description=text) for name, text in described.items() if not left_out.get(name)]
