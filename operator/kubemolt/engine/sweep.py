"""Finds all that `kubemolt scan` reports, by the operator's own detection, and changes nothing."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.api.objects import Json
from kubemolt.api.resources import BUDGETS, CRDS, DESTINATION_RULES, PLANS, PODS, SERVICES, Resource
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.reading import Reading
from kubemolt.deployers import helm, kubectl
from kubemolt.detect import orphans, problems, releases
from kubemolt.detect.endpoints import empty_services
from kubemolt.detect.problems import Problem
from kubemolt.detect.releases import Report
from kubemolt.engine import examine, release_reports
from kubemolt.engine.attendance import Attended
from kubemolt.engine.census import Census, Tally
from kubemolt.engine.context import Context, together
from kubemolt.planning import retirement

NAMESPACES_AT_ONCE = 8
# Without these a finding is only less detailed.
EXPENDABLE = (PLANS, CRDS, DESTINATION_RULES, resources.AUTOSCALERS, BUDGETS)


async def sweep(cluster: Reading, namespace: str) -> list[Problem]:
    """An empty name stands for all."""
    cluster.expendable = EXPENDABLE
    context, census, slots = Attended(cluster), Census(cluster), asyncio.Semaphore(NAMESPACES_AT_ONCE)
    await census.take(namespace)

    async def examine_in_turn(name: str) -> list[Problem]:
        async with slots:
            found = await _Look(context, cluster, name, census.tallies.pop(name)).problems()
        cluster.forget(name)
        context.releases.keep_only(name, [])
        return [
            replace(
                each,
                about=obj.with_metadata(
                    obj.without(each.about, "spec", "status"), managedFields=None, annotations=None
                ),
            )
            for each in found
        ]

    return [each for found in await together(map(examine_in_turn, sorted(census.tallies))) for each in found]


class _Look:
    def __init__(self, context: Context, cluster: Reading, namespace: str, tally: Tally) -> None:
        self._context, self._cluster, self._namespace, self._tally = context, cluster, namespace, tally
        found = tally.unpacked()
        self._plans = [each for each in found if each["kind"] == PLANS.kind]
        self._targets = [each for each in found if each["kind"] != PLANS.kind]
        self._histories = helm.histories(tally.records)

    def _has_seen(self, *listed: Resource) -> bool:
        return not any(self._namespace in self._cluster.unseen.get(each, ()) for each in listed)

    async def _permitting(self, work: Awaitable[list[Problem]]) -> list[Problem]:
        try:
            return await work
        except ApiError as error:
            if not error.is_forbidden:
                raise
            self._cluster.denials.add(str(error))
            return []

    async def problems(self) -> list[Problem]:
        checks = [
            *map(self._of_target, self._targets),
            *map(self._of_release, self._histories.values()),
            self._orphans(),
        ]
        found = [each for some in await together(map(self._permitting, checks)) for each in some]
        named = {each.command.rpartition(" ")[2] for each in found}
        found += filter(None, (problems.of_plan(each) for each in self._plans if obj.name(each) not in named))
        return found + self._empty_services(found)

    async def _of_target(self, live: Json) -> list[Problem]:
        history = self._histories.get(helm.local_release_of(live) or "", [])
        if drift := await examine.drift_of(self._context, live, history):
            return [problems.of_drift(drift, self._plans)]
        if helm.release_of(live):
            is_deployed = history and helm.status(history[0]) == helm.DEPLOYED
            revision = await self._context.releases.read(history[0]) if is_deployed else None
            other = problems.of_other_selector(live, revision.manifest_of(live), str(revision)) if revision else None
        else:
            other = problems.of_other_selector(live, kubectl.last_applied(live), "its last-applied manifest")
        stale = await examine.leftovers_of(self._context, live, history)
        return [*filter(None, [other]), *([problems.of_leftovers(live, stale, self._plans)] if stale else [])]

    async def _of_release(self, history: list[Json]) -> list[Problem]:
        revision = await self._context.releases.outcome(history[0]) if helm.is_over(history[0]) else None
        reports: list[Report] = []
        try:
            if isinstance(revision, helm.UnreadableRelease):
                raise revision
            if revision:
                reports += filter(None, [releases.false_failure(revision, self._targets)])
                reports += await release_reports.from_manifests(self._context, revision, history)
        except helm.UnreadableRelease as error:
            reports.append(release_reports.unreadable(history[0], error))
        return [problems.of_report(each) for each in reports if each.is_warning]

    async def _orphans(self) -> list[Problem]:
        if not self._tally.has_suspects:
            return []
        inventory = await self._context.inventories.read(self._namespace)
        found = ((orphan, retirement.finding(orphan, inventory)) for orphan in orphans.find(inventory))
        return [
            problems.of_orphan(*each, retirement.description(*each), self._namespace, self._plans) for each in found
        ]

    def _empty_services(self, others: list[Problem]) -> list[Problem]:
        if not self._has_seen(PODS, *(kind.resource for kind in kinds.ALL)):
            return []
        services = [each for each in self._targets if each["kind"] == SERVICES.kind]
        workloads = [each for each in self._targets if each["kind"] != SERVICES.kind]
        empty = empty_services(services, map(dict, self._tally.pod_labels), workloads)
        return [problems.of_empty_service(each, workloads, others) for each in empty]
