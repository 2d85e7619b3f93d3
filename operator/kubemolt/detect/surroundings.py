"""The objects around a workload that a migration has to reckon with."""

from dataclasses import dataclass

from kubemolt.api.objects import Json


@dataclass(frozen=True)
class Surroundings:
    pods: list[Json]
    """The workload's own."""
    other_pods: list[Json]
    """The metadata of the rest. Read only where budgets move, or the workload adopts pods itself."""
    controllers: list[Json]
    """Everything else in the namespace that adopts pods by their labels."""
    services: list[Json]
    policies: list[Json]
    budgets: list[Json]
    destination_rules: list[Json]
    autoscalers: list[Json]
    """Those that scale this workload."""
    claims: list[Json]
    """Read only for a rename, or a change to claim templates."""
    namesake: Json | None
    """Whatever has the name that a rename wants."""
