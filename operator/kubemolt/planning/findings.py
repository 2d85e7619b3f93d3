"""The plans for a drift and for leftover fields, and how they are explained."""

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.snapshot import Request
from kubemolt.detect.drift import Drift
from kubemolt.detect.leftovers import Leftover
from kubemolt.detect.releases import Report
from kubemolt.planning import messages, ownership
from kubemolt.planning.plans import plan_for, plan_name


def drift_plan(drift: Drift) -> Json:
    """The name stands for the content, so an approval covers no other, and a plan that was undone is not made again."""
    spec = {"selector": drift.selector, "fields": drift.fields}
    name = plan_name(drift.live, drift.live["kind"], obj.uid(drift.record), spec)
    return plan_for(drift.live, name, drift.origin, spec)


def as_request(drift: Drift) -> Request:
    """The update that the deployer would have sent, had it changed nothing else."""
    live, kind = drift.live, kinds.of(drift.live)
    labels = obj.pod_labels(obj.with_spec(live, **drift.fields or {}))
    return Request(
        username=drift.origin,
        resource_version=obj.version(live),
        managed_fields=ownership.following_selector(ownership.of(live), obj.pod_labels(live), labels),
        paused=kind.is_paused(live),
        stops_pods_first=kind.stops_pods_first(live),
    )


def drift_report(drift: Drift, stored: Json, *, waits: bool) -> Report:
    command = f"approve it with: {messages.approve_command(stored)}" if waits else messages.describe_command(stored)
    message = f"{drift.description}. MigrationPlan {obj.name(stored)} makes that change. {drift.remedy}."
    about = drift.record if drift.origin == names.OLM else drift.live
    return Report(about, "UpgradeStuck", f"{message} {'If the plan is right,' if waits else 'See:'} {command}")


def planless_report(drift: Drift) -> Report:
    return Report(drift.live, "UpgradeStuck", f"{drift.description}. {drift.remedy}")


def removal_plan(live: Json, leftovers: list[Leftover]) -> Json:
    name = f"remove-{plan_name(live, live['kind'], [(each.path, each.value) for each in leftovers])}"
    return plan_for(live, name, names.LEFTOVERS, {"strategy": "Remove", "remove": [each.path for each in leftovers]})


def described(live: Json, leftovers: list[Leftover]) -> str:
    return f"In {obj.title(live)}, {'; '.join(f'{each} {each.cause}' for each in leftovers)}"


def removal_report(live: Json, leftovers: list[Leftover], stored: Json) -> Report:
    remedy = f"MigrationPlan {obj.name(stored)} removes that, and restarts the pods"
    return Report(live, "FieldLeftOver", f"{described(live, leftovers)}. {remedy}: {messages.approve_command(stored)}")


def asks_the_same(stored: Json, manifest: Json) -> bool:
    content = obj.without(stored["spec"], "approved", "undo", "timeoutSeconds")
    return (
        obj.name(stored) == obj.name(manifest)
        and content == {"strategy": "Recreate", "pods": "Keep"} | manifest["spec"]
    )
