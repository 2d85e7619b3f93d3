"""Sees the plans of one namespace through: by the operator where one serves it, and otherwise in this process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS, PLANS, POLICIES
from kubemolt.cli import timeline
from kubemolt.cli.failure import Failure
from kubemolt.cli.screen import Screen, placed
from kubemolt.cluster.access import missing_rights
from kubemolt.cluster.errors import ApiError
from kubemolt.engine import attendance, presence
from kubemolt.engine.attendance import Attended, attending
from kubemolt.engine.context import together
from kubemolt.runtime import install

REVIEW_SECONDS = 60


class Driver:
    def __init__(self, screen: Screen, context: Attended, namespace: str, *, is_served: bool) -> None:
        self._screen, self._context, self._cluster = screen, context, context.cluster
        self.namespace, self.is_served = namespace, is_served

    @classmethod
    async def of(cls, screen: Screen, context: Attended, namespace: str) -> Self:
        return cls(screen, context, namespace, is_served=await presence.is_served(context.cluster, namespace))

    async def plans(self) -> list[Json]:
        return await self._cluster.find(PLANS, self.namespace) if await self._cluster.serves(PLANS) else []

    async def install(self) -> bool:
        """False if the caller declines."""
        if self.is_served:
            return True
        try:
            missing = await install.missing_for_plans(self._cluster, self.namespace)
            if missing:
                policies = sum(each["kind"] == POLICIES.kind for each in missing)
                parts = ["the MigrationPlan CRD"] * any(map(CRDS.describes, missing)) + [
                    f"{policies} of kubemolt's admission policies"
                ] * bool(policies)
                self._screen.say(
                    "A plan is stored in the cluster, and policies keep other controllers off its pods while it runs."
                )
                if not self._screen.confirm(
                    f"Install {' and '.join(parts) or 'their bindings'}, for the whole cluster?"
                ):
                    return False
                await install.install_for_plans(self._cluster, self.namespace)
                self._screen.say(f"Installed {' and '.join(parts) or 'their bindings'}.")
        except (ApiError, install.NotReady) as error:
            raise Failure(
                f"cannot install the MigrationPlan CRD and its policies, which takes the cluster's "
                f"administrator: {error}"
            ) from None
        return True

    async def require_rights(self, plans: list[Json]) -> None:
        rights = list(dict.fromkeys(right for each in plans for right in attendance.rights_for(each)))
        if not self.is_served and (missing := await missing_rights(self._cluster, None, rights)):
            raise Failure(
                f"no operator serves namespace {self.namespace}, and to run a plan yourself you must be "
                f"allowed to {', '.join(missing)}"
            )

    async def create(self, manifest: Json) -> Json:
        query = {"fieldManager": names.COMMAND_MANAGER}
        return await self._cluster.request(
            "POST", PLANS.path(self.namespace), query, obj.patched(manifest, self._mark(manifest))
        )

    def _mark(self, stored: Json) -> Json:
        is_due = not self.is_served and names.ATTENDED not in obj.labels(stored)
        return {"metadata": {"labels": {names.ATTENDED: obj.digest(obj.name(stored))}}} if is_due else {}

    async def ask(self, stored: Json, **spec: bool) -> Json:
        """Change the plan that was shown, and no later one. Its status may move on meanwhile."""
        while True:
            changes = self._mark(stored) | {"spec": spec}
            try:
                return await self._cluster.patch(stored, changes, unchanged=True, manager=names.COMMAND_MANAGER)
            except ApiError as error:
                live = await self._cluster.refresh(stored) if error.is_conflict else None
                if live is None:
                    raise
                if spec.get("approved") and (live["spec"], preview_of(live)) != (stored["spec"], preview_of(stored)):
                    raise Failure(
                        f"{placed(stored)} has just changed. See: {timeline.command('status', stored)}"
                    ) from None
                stored = live

    @asynccontextmanager
    async def _running(self, plans: list[Json]) -> AsyncIterator[None]:
        if self.is_served:
            yield
            return
        for each in plans[:1]:
            try:
                await self._cluster.patch(each, {"status": {}}, subresource="status", dry_run=True)
            except ApiError as error:
                if error.is_forbidden:
                    raise Failure(
                        f"only an administrator may run a plan beside the operator. Let that run it: kubemolt "
                        f"enable --mode plan {self.namespace}"
                    ) from None
                raise
        async with attending(self._context, self.namespace, {obj.labels(each)[names.ATTENDED] for each in plans}):
            yield

    async def reviewed(self, plans: list[Json]) -> list[Json]:
        """Wait for their previews."""
        try:
            async with asyncio.timeout(REVIEW_SECONDS + len(plans)), self._running(plans):
                return await timeline.follow(self._screen, self._cluster, plans, timeline.is_answered)
        except TimeoutError:
            raise Failure("the operator has not previewed the plan. See: kubemolt doctor") from None

    async def see_through(self, plans: list[Json]) -> list[Json]:
        """Follow them until they end. One that stalls gets its timeout, and as much again for being undone."""
        patience = 2 * max(plan.spec_of(each).timeout_seconds for each in plans) + REVIEW_SECONDS
        try:
            async with asyncio.timeout(patience), self._running(plans):
                ended = await timeline.follow(self._screen, self._cluster, plans)
        except (TimeoutError, asyncio.CancelledError) as cause:
            ended = list(filter(None, await together(map(self._cluster.refresh, plans))))
            for each in (each for each in ended if not plan.is_over(each)):
                advice = (
                    "The operator goes on. Follow it with" if self.is_served else "It has not ended. Resume it with"
                )
                self._screen.say(
                    f"{advice}: {timeline.command('status --watch' if self.is_served else 'approve', each)}", "yellow"
                )
            if isinstance(cause, TimeoutError):
                return ended
            raise
        for each in ended:
            timeline.show_outcome(self._screen, each)
        return ended

    async def discard(self, plans: list[Json]) -> None:
        """Those that have not started. An approved one that is Blocked would start by itself, with nobody watching."""
        for live in filter(None, await together(map(self._cluster.refresh, plans))):
            if not obj.dig(live, "status", "startedAt"):
                await self._cluster.delete(await self._cluster.remove_finalizer(live, unchanged=True), unchanged=True)


def preview_of(stored: Json) -> tuple[object, ...]:
    """What an approval is given for."""
    status = plan.status_of(stored)
    return status.change, status.target_revision, bool(status.restarts), status.services, status.notes
