"""What a Remove plan writes."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Step, StepName
from kubemolt.detect.leftovers import FIELDS, POD_SPEC, scheduling
from kubemolt.planning import ownership

_DRAIN = Step(name=StepName.DRAIN, description="Wait for the rollout, by the workload's own strategy")


def scheduled(workload: Json, fields: Json) -> Json:
    pod_spec = obj.without(obj.pod_spec(workload), *FIELDS) | fields
    return obj.with_spec(workload, template=obj.template(workload) | {"spec": pod_spec})


def owners(original: Json, fields: Json) -> list[Json]:
    """Who owns what a write of these fields claims for kubemolt: those who owned it before the plan."""
    claimed = fields.keys() if fields == scheduling(original) else fields.keys() - {"affinity"}
    return ownership.graft([], ownership.of(original), *((*POD_SPEC, f"f:{key}") for key in claimed))


def steps(paths: list[str]) -> list[Step]:
    return [Step(name=StepName.REMOVE_FIELDS, description=f"Remove {', '.join(paths)}"), _DRAIN.model_copy()]


def undo_steps() -> list[Step]:
    return [Step(name=StepName.RESTORE_FIELDS, description="Put the fields back"), _DRAIN.model_copy()]
