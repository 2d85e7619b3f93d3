"""Compares a namespace's workloads with their deployers' records, and keeps a plan or an Event for each difference.

A namespace where nothing changes and nothing is wrong costs only watches of metadata.
"""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress

import structlog

from kubemolt import kinds
from kubemolt.api import names, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import PLANS, SECRETS
from kubemolt.cluster import events
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following
from kubemolt.deployers import helm
from kubemolt.detect import releases
from kubemolt.detect.change import revision_of
from kubemolt.detect.releases import Report
from kubemolt.engine import examine, release_reports
from kubemolt.engine.context import mode_of, together
from kubemolt.engine.patrol import Search
from kubemolt.engine.supervisor import Supervisor
from kubemolt.planning import findings

# `helm --atomic` records its failure a moment before its rollback.
SETTLE_SECONDS = 2
# Services are not watched.
RECHECK_SECONDS = 60
# An Event lasts an hour.
REMIND_SECONDS = 1200
MAX_REST_SECONDS = 20
_ORIGINS = (names.HELM, names.OLM, names.LEFTOVERS)

log = structlog.get_logger()


def _of_secret(secret: Json) -> Json:
    return obj.with_metadata(secret, managedFields=None, annotations=None)


def _of_workload(workload: Json) -> Json:
    """What changes when anybody but its controller writes to it."""
    claims = [entry for entry in obj.claims(workload) if not entry.get("subresource")]
    return {"digest": obj.digest(obj.uid(workload), obj.annotations(workload), claims, obj.generation(workload))}


class DriftSearch(Search):
    sought = "stuck upgrades"

    def __init__(self, supervisor: Supervisor, namespace: str) -> None:
        super().__init__(supervisor, namespace)
        self._is_asked = False
        self._awaits_health = False
        self._rest = 0.0
        self._wait: float | None = None
        self._reviewed: dict[str, object] = {}
        self._unpacked: dict[tuple[str, str], float | None] = {}
        self._posted: dict[str, float] = {}

    def look_again(self) -> None:
        self._is_asked = True
        super().look_again()

    async def _until_opted_out(self) -> None:
        cluster, namespace = self._cluster, self._namespace
        secrets = View(cluster, SECRETS, namespace, labels=selectors.as_query(helm.RECORDS), outline=_of_secret)
        # Kopf's watches call `look_again` for the kinds that a cluster may not have.
        served = [kind.resource for kind in kinds.WORKLOADS if not kind.resource.is_optional]
        views = [secrets, *(View(cluster, each, namespace, outline=_of_workload) for each in served)]
        # A plan has to stand before a held Service's timer ends, and keeps it from ending.
        settle = min(SETTLE_SECONDS, self._context.settings.service_hold.total_seconds() / 8)
        try:
            async with following(*views, changed=self._news, turn=self._context.background.turn):
                while True:
                    seen, self._is_asked = [view.items for view in views], False
                    await asyncio.sleep(settle)
                    async with self._context.background.turn():
                        started = time.monotonic()
                        if (mode := await mode_of(cluster, namespace)) is None:
                            return
                        self._context.releases.keep_only(namespace, secrets.items)
                        earlier, now = helm.histories(seen[0]), helm.histories(secrets.items)
                        await self._look(mode, {name: each for name, each in now.items() if earlier.get(name) == each})
                    # A large, busy namespace gets a bounded share of the operator's time.
                    await asyncio.sleep(min(10 * (time.monotonic() - started), 2 * settle))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._until_changed(views, seen), self._wait)
        finally:
            self._context.releases.keep_only(namespace, [])

    async def _until_changed(self, views: list[View], seen: list[list[Json]]) -> None:
        """Other news, which a restless controller can send without end, is taken ever more slowly."""
        rested = time.monotonic() + self._rest
        while [view.items for view in views] == seen:
            if self._is_asked and time.monotonic() >= rested:
                was_restless = time.monotonic() - rested < SETTLE_SECONDS
                self._rest = min(self._rest * 2 + 0.1, MAX_REST_SECONDS) if was_restless else 0
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), rested - time.monotonic() if self._is_asked else None)
                self._news.clear()
                self._is_asked |= self._awaits_health
        self._rest = 0

    async def _apart[T](self, about: Json, work: Awaitable[T]) -> T | None:
        """What is wrong with one object keeps no other from being looked at."""
        try:
            return await work
        except Exception as error:
            log.warning(
                "could not examine it",
                target=obj.title(about),
                cause=str(error),
                exc_info=not isinstance(error, ApiError),
            )
            self._look_within(SETTLE_SECONDS if isinstance(error, ApiError) and error.is_conflict else MAX_REST_SECONDS)
            return None

    def _look_within(self, seconds: float) -> None:
        self._wait = min(self._wait or seconds, seconds)

    async def _look(self, mode: str, histories: dict[str, list[Json]]) -> None:
        self._wait, self._awaits_health = None, False
        plans, compared = await self._cluster.find(PLANS, self._namespace), kinds.ALL if histories else kinds.WORKLOADS
        lists = await together(self._cluster.find(kind.resource, self._namespace) for kind in compared)
        workloads = [each for items in lists for each in items]
        found = await together(self._apart(each, self._compare(each, mode, histories, plans)) for each in workloads)
        standing = dict(filter(None, found))
        for stored in plans:
            name, is_ours = obj.name(stored), plan.origin_of(stored) in _ORIGINS
            if is_ours and plan.phase_of(stored) in plan.WAITING and standing.get(name) != self._reviewed.get(name, ""):
                self._supervisor.wake(stored)
        self._reviewed = standing
        newest = {(obj.uid(history[0]), obj.version(history[0])) for history in histories.values()}
        self._unpacked = {key: due for key, due in self._unpacked.items() if key in newest}
        for history in histories.values():
            if helm.is_over(history[0]):
                await self._apart(history[0], self._report_on(history, workloads))

    async def _compare(
        self, live: Json, mode: str, histories: dict[str, list[Json]], plans: list[Json]
    ) -> tuple[str, object] | None:
        """Returns the name of the workload's plan, and all that its review depends on."""
        history = histories.get(helm.local_release_of(live) or "", [])
        unfinished = [each for each in plans if plan.is_for(each, live) and plan.phase_of(each) not in plan.FINISHED]
        others = [each for each in unfinished if plan.origin_of(each) not in _ORIGINS]
        if drift := await examine.drift_of(self._context, live, history):
            self._look_within(RECHECK_SECONDS)
            manifest = findings.drift_plan(drift)
            if waiting := [each for each in others if plan.phase_of(each) in plan.WAITING]:
                await self._post(findings.drift_report(drift, waiting[0], waits=True))
                return None
            if drift.fields is None:
                await self._post(findings.planless_report(drift))
            elif drift.is_stuck and not others and await self._keep(manifest, plans):
                await self._post(findings.drift_report(drift, manifest, waits=bool(drift.doubts) or mode != names.AUTO))
            return obj.name(manifest), (mode, manifest, drift.doubts)
        if found := await examine.leftovers_of(self._context, live, history):
            manifest = findings.removal_plan(live, found)
            if any(plan.phase_of(each) == Phase.RUNNING for each in unfinished):
                self._look_within(RECHECK_SECONDS)
            elif await self._keep(manifest, plans):
                await self._post(findings.removal_report(live, found, manifest))
            return obj.name(manifest), (revision_of(live), found)
        return None

    async def _keep(self, manifest: Json, plans: list[Json]) -> bool:
        """Make this plan, unless it exists or was undone. Returns whether it is yet to run."""
        existing = next((each for each in plans if obj.name(each) == obj.name(manifest)), None)
        if existing and plan.phase_of(existing) in (Phase.SUPERSEDED, Phase.SUCCEEDED):
            # The plans are listed before the workloads, so what a plan that has succeeded did has come back.
            await self._write(self._cluster.delete(existing, unchanged=True))
        elif existing:
            if plan.phase_of(existing) not in plan.FINISHED and not findings.asks_the_same(existing, manifest):
                self._look_within(SETTLE_SECONDS)
            return plan.phase_of(existing) in plan.WAITING
        if await self._write(self._cluster.create(manifest)) is None:
            self._look_within(SETTLE_SECONDS)
        return True

    async def _report_on(self, history: list[Json], workloads: list[Json]) -> None:
        secret, key = history[0], (obj.uid(history[0]), obj.version(history[0]))
        revision = await self._context.releases.outcome(secret)
        if isinstance(revision, helm.UnreadableRelease):
            await self._post(release_reports.unreadable(secret, revision))
        if not isinstance(revision, helm.Revision):
            return
        if report := releases.false_failure(revision, workloads):
            await self._post(report)
        elif revision.status == helm.FAILED and revision.timed_out:
            self._awaits_health = True
        if (due := self._unpacked.get(key, 0)) is not None and due <= time.monotonic():
            try:
                reports = await release_reports.from_manifests(self._context, revision, history)
            except helm.UnreadableRelease as error:
                reports = [release_reports.unreadable(secret, error)]
            await together(map(self._post, reports))
            stands = any(each.is_warning for each in reports)
            self._unpacked[key] = time.monotonic() + REMIND_SECONDS / 2 if stands else None
        if self._unpacked[key]:
            self._look_within(REMIND_SECONDS)

    async def _post(self, report: Report) -> None:
        """Its name makes it one Event, however often it is found and by whichever process."""
        name, now = obj.digest(obj.uid(report.about), report.message), time.monotonic()
        self._look_within(REMIND_SECONDS)
        self._posted = {key: due for key, due in self._posted.items() if due > now}
        if name not in self._posted:
            self._posted[name] = now + REMIND_SECONDS / 2
            about, warning = report.about, report.is_warning
            if await events.post(self._cluster, about, report.reason, report.message, warning=warning, once=name):
                (log.warning if warning else log.info)(report.message, reason=report.reason, target=obj.title(about))
