"""What `kubemolt migrate -f` changes ahead of the deploy: as little as lets that pass.

The deploy has an order. Its hooks, ConfigMaps and Secrets come before the pods that need them, so the pod template is
left to it. Only where old pods would otherwise carry a new version's labels, and nothing has to come first, is it not.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources, selectors
from kubemolt.api.objects import Json
from kubemolt.api.resources import CLAIMS, CONFIG_MAPS, SECRETS, SERVICES
from kubemolt.api.values import are_same
from kubemolt.detect import cautions, drift
from kubemolt.detect.outlook import Outlook
from kubemolt.planning.plans import fields_of

_NEEDED_BY_PODS = (CONFIG_MAPS, SECRETS, resources.SERVICE_ACCOUNTS, CLAIMS)


@dataclass(frozen=True)
class Advance:
    spec: Json
    note: str = ""
    obstacle: str = ""


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
    elif isinstance(value, str):
        yield value


def _prerequisites(workload: Json, deploy: list[Outlook]) -> list[str]:
    """What the deploy would run, make or change before it started these pods."""
    named = set(_strings(obj.pod_spec(workload)))

    def comes_first(each: Outlook) -> bool:
        is_named = obj.name(each.wanted) in named and obj.namespace(each.wanted) == obj.namespace(workload)
        is_needed = is_named and any(resource.describes(each.wanted) for resource in _NEEDED_BY_PODS)
        content = [obj.without(one or {}, "metadata", "status") for one in (each.live, each.wanted)]
        return cautions.runs_first(each.wanted) or (is_needed and content[0] != content[1])

    return [obj.title(each.wanted) for each in deploy if comes_first(each)]


def advance(live: Json, wanted: Json, deploy: list[Outlook]) -> Advance:
    kind, whole = kinds.of(live), fields_of(live, wanted)
    first, selector = " and ".join(_prerequisites(wanted, deploy)[:3]), kind.selector(wanted)
    if not selector:
        return Advance(
            {"fields": whole},
            obstacle=f"it would run before the deploy has got to {first}" * bool(kind.runs_once and first),
        )
    labels = obj.pod_labels(wanted)
    services = (
        each.wanted
        for each in deploy
        if SERVICES.describes(each.wanted) and obj.namespace(each.wanted) == obj.namespace(live)
    )
    change = drift.relabelling(
        live, selector, labels, [each for each in services if selectors.selects(selectors.of_service(each), labels)]
    )
    posed = change.new_values if not are_same(obj.pod_spec(live), obj.pod_spec(wanted)) else ""
    if posed and not first:
        return Advance({"selector": selector, "fields": whole})
    fields = obj.without(whole, *kind.rollout_fields) | ({"template": change.template} if "template" in whole else {})
    note = f"its pods answer to {posed} with their old spec until the deploy, which has to get to {first} first"
    return Advance({"selector": selector, "fields": fields}, note * bool(posed))
