"""The steps of a migration, in words."""

from kubemolt.api import objects as obj
from kubemolt.api.plan import Step, StepName
from kubemolt.planning.migration import Migration


def steps_of(migration: Migration, services: list[str]) -> list[Step]:
    target = obj.title(migration.snapshot.target)
    listed = ", ".join(f"Service {name}" for name in services) or "any Service that selects them"
    move = "Hand over the ReplicaSets, leaving the old pods' labels alone"
    described = {
        StepName.FREEZE: f"Stop the controller of {target}; its pods keep running",
        StepName.BRIDGE_SERVICES: f"Keep the pods in {listed}",
        StepName.MOVE_PODS: move if migration.change.rolls else "Give the ReplicaSets and their pods the new labels",
        StepName.REPLACE: f"Create {target} again with the new selector",
        StepName.AWAIT_UPDATE: "Wait for the deployer's update",
        StepName.STOP_OLD_PODS: "Stop the old pods, which the strategy wants gone before new ones start",
        StepName.DRAIN: "Wait for the rollout to replace any pods with old labels",
        StepName.TIDY: "Release the Services and remove temporary labels",
        StepName.AWAIT_SERVICES: "Wait until every Service has the selector that its owner declared",
    }
    left_out = {
        StepName.AWAIT_UPDATE: migration.awaiting is None,
        StepName.STOP_OLD_PODS: not migration.stops_pods_first,
        StepName.AWAIT_SERVICES: migration.undoing,
    }
    return [Step(name=name, description=text) for name, text in described.items() if not left_out.get(name)]
