"""What `kubemolt scan` reports, each with the command to run next."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Literal

from kubemolt.api import names, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Finding, Phase
from kubemolt.api.resources import REPLICA_SETS
from kubemolt.deployers import helm
from kubemolt.detect import drift as drifts
from kubemolt.detect import releases
from kubemolt.detect.drift import Drift
from kubemolt.detect.leftovers import Leftover
from kubemolt.detect.orphans import Orphan
from kubemolt.detect.releases import Report

Sort = Literal["StuckUpgrade", "SelectorDrift", "NoEndpoints", "Orphan", "LeftoverField", "Release"]
_COMMAND = re.compile(r": (?=(?:kubectl|helm|kubemolt) )")


@dataclass(frozen=True)
class Problem:
    sort: Sort
    about: Json
    message: str
    command: str
    figures: Json = field(default_factory=dict)


def _migrate(target: Json, *options: str) -> str:
    named = f"{target['kind'].lower()}/{obj.name(target)}"
    return shlex.join(["kubemolt", "migrate", "-n", obj.namespace(target), named, *options])


def _of_plan(verb: str, stored: Json) -> str:
    return f"kubemolt {verb} -n {obj.namespace(stored)} {obj.name(stored)}"


def _unless_planned(command: str, target: Json, plans: list[Json], strategy: str) -> str:
    for each in plans:
        if (
            plan.is_for(each, target)
            and each["spec"]["strategy"] == strategy
            and plan.phase_of(each) not in plan.FINISHED
        ):
            return _of_plan("approve" if plan.phase_of(each) == Phase.AWAITING_APPROVAL else "status", each)
    return command


def of_drift(drift: Drift, plans: list[Json]) -> Problem:
    live = drift.live
    if drift.origin == names.HELM:
        command = releases.migrate_command(drift.record)
    else:
        command = _migrate(live, "--selector", selectors.describe(drift.selector))
    sort: Sort = "StuckUpgrade" if drift.is_stuck else "SelectorDrift"
    return Problem(sort, live, drift.description, _unless_planned(command, live, plans, "Recreate"))


def of_other_selector(live: Json, manifest: Json | None, source: str) -> Problem | None:
    """Somebody has changed the selector since the last deploy, so that the same deploy would now be refused."""
    if (asked := drifts.wanted(live, manifest)) is None:
        return None
    present, recorded = (selectors.describe(each) for each in (obj.selector(live), asked[0]))
    message = (
        f"Its selector is {present}, and {source} has {recorded}. Deploy manifests that have the new one, or go back"
    )
    return Problem("SelectorDrift", live, message, _migrate(live, "--selector", recorded))


def of_plan(stored: Json) -> Problem | None:
    """A migration that has not ended, and will not by itself."""
    stalled = next(
        (each for each in obj.dig(stored, "status", "conditions", default=[]) if each["type"] == "Stalled"), None
    )
    if plan.phase_of(stored) in plan.FINISHED or stored["spec"]["strategy"] not in ("Recreate", "Rename"):
        return None
    if plan.phase_of(stored) == Phase.RUNNING and not stalled:
        if names.ATTENDED not in obj.labels(stored):
            return None
        message = f"MigrationPlan {obj.name(stored)} has not ended. If the command that ran it has, resume it"
        return Problem("StuckUpgrade", plan.target_of(stored), message, _of_plan("approve", stored))
    verb = "approve" if plan.phase_of(stored) in (None, Phase.AWAITING_APPROVAL) else "status"
    message = (
        stalled["message"].partition(". Approve it with")[0]
        if stalled
        else f"No operator has seen MigrationPlan {obj.name(stored)}"
    )
    return Problem("StuckUpgrade", plan.target_of(stored), message, _of_plan(verb, stored))


def of_report(report: Report) -> Problem:
    message, *command = _COMMAND.split(report.message, maxsplit=1)
    history = f"helm -n {obj.namespace(report.about)} history {obj.labels(report.about).get('name')}"
    sort: Sort = "StuckUpgrade" if report.reason == "UpgradeStuck" else "Release"
    return Problem(sort, report.about, message, command[0] if command else history)


def of_orphan(orphan: Orphan, found: Finding, description: str, namespace: str, plans: list[Json]) -> Problem:
    target = REPLICA_SETS.type_meta | {"metadata": {"namespace": namespace, "name": orphan.name}}
    doubts = f". It may still be needed: {'; '.join(found.doubts)}" * bool(found.doubts)
    command = _unless_planned(_migrate(target, "--retire"), target, plans, "Retire")
    return Problem("Orphan", target, description + doubts, command, found.to_json())


def of_leftovers(live: Json, found: list[Leftover], plans: list[Json]) -> Problem:
    command = _migrate(live, *(word for each in found for word in ("--remove", each.path)))
    message = "; ".join(f"{each} {each.cause}" for each in found)
    return Problem("LeftoverField", live, message, _unless_planned(command, live, plans, "Remove"))


def of_empty_service(service: Json, workloads: list[Json], others: list[Problem]) -> Problem:
    message = f"It selects no pod, by {selectors.describe({'matchLabels': selectors.of_service(service)})}"
    kubectl, release = f"kubectl -n {obj.namespace(service)}", helm.release_of(service)
    stuck = [
        each for each in others if each.sort == "StuckUpgrade" and release and helm.release_of(each.about) == release
    ]
    if stuck:
        return Problem(
            "NoEndpoints", service, f"{message}, while the upgrade of its release is stuck", stuck[0].command
        )
    likeliest = max(workloads, key=lambda each: drifts.likeness(service, each), default=None)
    if likeliest and drifts.likeness(service, likeliest)[::2] != (False, 0):
        message += (
            f". The pods of {obj.title(likeliest)} have "
            f"{selectors.describe({'matchLabels': obj.pod_labels(likeliest)})}"
        )
        return Problem("NoEndpoints", service, message, f"{kubectl} edit service {obj.name(service)}")
    return Problem("NoEndpoints", service, message, f"{kubectl} describe service {obj.name(service)}")
