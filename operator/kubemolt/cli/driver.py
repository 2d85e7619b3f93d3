"""Sees the plans of one namespace through: by the operator where one serves it, and otherwise in this process."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Self

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import CRDS, PLANS
from kubemolt.cli import timeline
from kubemolt.cli.failure import Failure, errors_as_one_line
from kubemolt.cli.screen import Screen, placed
from kubemolt.cluster.access import has_right, missing_rights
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

    async def prepare(self, plans: list[Json]) -> bool:
        """See that these can be run here. False if the caller declines what that takes."""
        if self.is_served:
            return True
        if not await has_right(self._cluster, None, attendance.ADMINISTRATORS):
            raise Failure(
                f"no operator serves namespace {self.namespace}, and only the cluster's administrators may run a plan "
                f"themselves. Ask one to, or to install kubemolt and run: kubemolt enable {self.namespace}"
            )
        rights = list(dict.fromkeys(right for each in plans for right in attendance.rights_for(each)))
        if lacking := await missing_rights(self._cluster, None, rights):
            raise Failure(f"to run a plan in namespace {self.namespace}, you must be allowed to {', '.join(lacking)}")
        if not (missing := await install.missing_for_plans(self._cluster)):
            return True
        policies = {obj.name(each) for each in missing if not CRDS.describes(each)}
        parts = ["the MigrationPlan CRD"] * any(map(CRDS.describes, missing))
        parts += [f"{len(policies)} of kubemolt's admission policies"] * bool(policies)
        self._screen.say("A plan is stored in the cluster, and policies keep other controllers off its pods meanwhile.")
        if not self._screen.confirm(f"Install {' and '.join(parts)}, for the whole cluster?"):
            return False
        with errors_as_one_line(install.NotReady):
            await install.install_for_plans(self._cluster, self.namespace)
        self._screen.say(f"Installed {' and '.join(parts)}.")
        return True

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

    def _running(self, plans: list[Json]) -> AbstractAsyncContextManager[None]:
        def explain() -> None:
            with suppress(OSError):  # The terminal may have gone.
                self._screen.say("Going on until the workload runs again. Ctrl-C again stops at once.", "yellow")

        if self.is_served:
            return nullcontext()
        return attending(self._context, self.namespace, {obj.labels(each)[names.ATTENDED] for each in plans}, explain)

    async def reviewed(self, plans: list[Json]) -> list[Json]:
        """With their previews. None of them is approved."""
        if not self.is_served:
            return await together(attendance.preview(self._context, each) for each in plans)
        try:
            async with asyncio.timeout(REVIEW_SECONDS + len(plans)):
                return await timeline.follow(self._screen, self._cluster, plans, timeline.is_answered)
        except TimeoutError:
            raise Failure("the operator has not previewed the plan. See: kubemolt doctor") from None

    async def see_through(self, plans: list[Json], **spec: bool) -> list[Json]:
        """Ask this of them, and follow them until they end. One that stalls gets its timeout twice, for undoing too."""
        patience = 2 * max(plan.spec_of(each).timeout_seconds for each in plans) + REVIEW_SECONDS
        try:
            asked = [await self.ask(each, **spec) for each in plans]
            async with asyncio.timeout(patience), self._running(asked):
                for each in await timeline.follow(self._screen, self._cluster, asked):
                    timeline.show_outcome(self._screen, each)
        except TimeoutError:
            pass
        finally:
            latest = list(filter(None, await together(map(self._withdraw, plans))))
            for each in (each for each in latest if plan.phase_of(each) == Phase.RUNNING):
                advice = (
                    "The operator goes on. Follow it with" if self.is_served else "It has not ended. Resume it with"
                )
                self._screen.say(
                    f"{advice}: {timeline.command('status --watch' if self.is_served else 'approve', each)}", "yellow"
                )
        return latest

    async def _unless_started(self, stored: Json, act: Callable[[Json], Awaitable[object]]) -> Json | None:
        """Returns the plan as it was last seen."""
        while (live := await self._cluster.refresh(stored)) and not obj.dig(live, "status", "startedAt"):
            try:
                await act(live)
                break
            except ApiError as error:
                if not error.is_conflict:
                    raise
        return live

    async def _withdraw(self, stored: Json) -> Json | None:
        """An approved plan that has not started would do so later, with nobody watching."""

        async def withdraw(live: Json) -> None:
            if live["spec"]["approved"] and plan.phase_of(live) not in plan.FINISHED:
                await self._cluster.patch(
                    live, {"spec": {"approved": False}}, unchanged=True, manager=names.COMMAND_MANAGER
                )

        return await self._unless_started(stored, withdraw)

    async def discard(self, plans: list[Json]) -> None:
        async def delete(live: Json) -> None:
            await self._cluster.delete(await self._cluster.remove_finalizer(live, unchanged=True), unchanged=True)

        await together(self._unless_started(each, delete) for each in plans)


def preview_of(stored: Json) -> tuple[object, ...]:
    """What an approval is given for."""
    status = plan.status_of(stored)
    return status.change, status.target_revision, bool(status.restarts), status.services, status.notes
