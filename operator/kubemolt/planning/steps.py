"""The steps of a migration, in words."""

from kubemolt.api import objects as obj
from kubemolt.api.plan import Step, StepName
from kubemolt.api.resources import PODS
from kubemolt.planning import messages
from kubemolt.planning.migration import Migration
from kubemolt.planning.readoption import Readoption
from kubemolt.planning.recreation import Recreation

_EVERY = {StepName.AWAIT_UPDATE, StepName.TIDY}
_SWAP = {StepName.FREEZE, StepName.REPLACE}
_SERVED = {StepName.BRIDGE_SERVICES, StepName.AWAIT_SERVICES}
_CLAIMS = {StepName.EXPAND_CLAIMS, StepName.AWAIT_CLAIMS}
_BORROWERS = {StepName.PAUSE_ROLLOUTS, StepName.MOVE_ROLLOUTS}
_RENAME = _EVERY | _SERVED | _BORROWERS | {StepName.SHIFT_REPLICAS, StepName.RETIRE_SOURCE}
_BY_FAMILY = {
    Migration: _EVERY | _SWAP | _SERVED | _BORROWERS | {StepName.MOVE_PODS, StepName.STOP_OLD_PODS, StepName.DRAIN},
    Readoption: _EVERY | _SWAP | _SERVED | _CLAIMS | {StepName.RELABEL_PODS, StepName.OUTDATE_PODS, StepName.DRAIN},
    Recreation: _EVERY | _SWAP | {StepName.REMOVE_PODS},
}


def steps_of(migration: Migration, services: list[str], *, expands: bool = False) -> list[Step]:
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
        StepName.RELABEL_PODS: "Bring the pods and their revisions under the wanted selector",
        StepName.REMOVE_PODS: "Delete its pods, and wait until they are gone",
        StepName.REPLACE: replace or f"Create {target} again with the new {messages.subject(migration)}",
        StepName.AWAIT_UPDATE: "Wait for the deployer's update",
        StepName.MOVE_ROLLOUTS: f"Bring the ReplicaSets of {borrowers} under its selector, and resume it",
        StepName.STOP_OLD_PODS: "Stop the old pods, and start no new one until they are gone",
        StepName.EXPAND_CLAIMS: "Ask for the larger size in each existing claim",
        StepName.OUTDATE_PODS: "Mark the pods that have to restart as out of date",
        StepName.DRAIN: "Wait for the rollout to replace any old pods",
        StepName.SHIFT_REPLICAS: f"Move the replicas to {destination}, as its pods become ready",
        StepName.RETIRE_SOURCE: f"Point Services, budgets and autoscalers at {destination}, and delete {target}",
        StepName.TIDY: "Release the Services and remove temporary labels",
        StepName.AWAIT_CLAIMS: "Wait until the volumes have grown",
        StepName.AWAIT_SERVICES: "Wait until every Service has the selector that its owner declared",
    }
    left_out = dict.fromkeys(_BORROWERS, not borrowers) | dict.fromkeys(_CLAIMS, not expands)
    left_out |= {
        StepName.REMOVE_PODS: migration.kind.children != PODS,
        StepName.AWAIT_UPDATE: migration.awaiting is None,
        StepName.STOP_OLD_PODS: not migration.to_stop,
        StepName.OUTDATE_PODS: not migration.outdates_pods,
        StepName.AWAIT_SERVICES: migration.undoing,
    }
    taken = _RENAME if migration.is_rename else _BY_FAMILY[type(migration)]
    return [
        Step(name=name, description=text)
        for name, text in described.items()
        if name in taken and not left_out.get(name)
    ]
