"""A workload's pod template as its owner declared it."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.values import are_same


def unbridged_template(workload: Json) -> Json:
    template = obj.template(workload)
    return obj.with_metadata(template, labels=selectors.unbridged(obj.labels(template)))


def has_template(workload: Json, template: Json) -> bool:
    return are_same(unbridged_template(workload), template)
