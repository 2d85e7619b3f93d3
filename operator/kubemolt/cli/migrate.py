"""`kubemolt migrate`."""

import asyncio
import math
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from kubemolt import kinds
from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.cli import check, files, timeline
from kubemolt.cli.connection import connected
from kubemolt.cli.driver import Driver, preview_of
from kubemolt.cli.failure import Failure, errors_as_one_line
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen, counted, placed, reference
from kubemolt.cluster.client import Cluster
from kubemolt.detect import cautions
from kubemolt.detect.outlook import Malformed, Manifest, Outlook, immutable_paths, key_of, remedy_by_hand
from kubemolt.engine import attendance, stateless
from kubemolt.engine.attendance import Attended
from kubemolt.engine.context import together
from kubemolt.engine.rehearsal import Rehearsal
from kubemolt.kinds import untouched
from kubemolt.planning import messages
from kubemolt.planning.ahead import advance
from kubemolt.planning.plans import plan_for, plan_name


@dataclass(frozen=True)
class Request:
    files: list[str]
    recursive: bool
    spec: Json | None
    """Of the one plan that KIND/NAME asks for."""
    timeout: timedelta
    dry_run: bool


async def migrate(flags: Flags, request: Request, *, yes: bool) -> int:
    screen = Screen(flags, yes=yes)
    manifests = files.read(request.files, recursive=request.recursive) if request.files else []
    screen.has_read_stdin = files.STDIN in request.files
    async with connected(Cluster, flags) as (cluster, namespace):
        session = _Session(screen, Attended(cluster), request)
        with errors_as_one_line(Malformed):
            code = await session.run(manifests, namespace)
    screen.emit({"plans": list(map(timeline.as_data, session.results)), "recreated": session.recreated})
    return code


class _Session:
    def __init__(self, screen: Screen, context: Attended, request: Request) -> None:
        self._screen, self._context, self._cluster, self._request = screen, context, context.cluster, request
        self._drivers: dict[str, Driver] = {}
        self._notes: dict[tuple[str, ...], str] = {}
        self._is_well = True
        self.results: list[Json] = []
        self.recreated: list[Json] = []

    async def run(self, manifests: list[Manifest], namespace: str) -> int:
        spec, rehearsal = self._request.spec, Rehearsal(self._context, namespace)
        targets = [each.content for each in await rehearsal.placed(manifests)]
        if spec:
            targets = [plan.target_of({"metadata": {"namespace": namespace}, "spec": spec})]
        for name in sorted({obj.namespace(each) for each in targets if spec or kinds.find(each)}):
            self._drivers[name] = await Driver.of(self._screen, self._context, name)
        await self._resume(targets)
        if not self._is_well:
            return 1
        if spec and any(
            obj.without(each["spec"], "approved", "timeoutSeconds") == obj.without(spec, "approved", "timeoutSeconds")
            for each in self.results
        ):
            return 0
        plans, objects = ([self._plan(targets[0], spec)], []) if spec else await self._changes(rehearsal, manifests)
        return await self._carry_out(plans, objects)

    async def _each_namespace[T](
        self, work: Callable[[Driver, list[Json]], Awaitable[T]], plans: list[Json]
    ) -> list[T]:
        """One after another, since each shows its progress."""
        groups = (
            (driver, [each for each in plans if obj.namespace(each) == name]) for name, driver in self._drivers.items()
        )
        return [await work(driver, group) for driver, group in groups if group]

    async def _see_through(self, plans: list[Json], **spec: bool) -> None:
        """A namespace is begun only if all before it went well."""

        async def see_through(driver: Driver, group: list[Json]) -> None:
            if self._is_well:
                if len(group) < len(plans):
                    self._screen.say(f"Namespace {obj.namespace(group[0])}", "bold")
                ended = await driver.see_through(group, **spec)
                self._is_well = all(map(plan.has_done_as_asked, ended))
                self.results += ended

        await self._each_namespace(see_through, plans)

    async def _agrees(self, question: str, plans: list[Json]) -> bool:
        self._is_well = self._screen.confirm(question) and all(await self._each_namespace(Driver.prepare, plans))
        if not self._is_well:
            self._screen.say("Nothing was changed.", "bold")
        return self._is_well

    async def _resume(self, targets: list[Json]) -> None:
        """Until it has ended, a target may be frozen or missing."""
        keys = set(map(key_of, targets))
        running = [
            each
            for driver in self._drivers.values()
            for each in await driver.plans()
            if key_of(plan.target_of(each)) in keys
            and _has_begun(each)
            and not (driver.is_served and _only_waits(each))
        ]
        halfway = [each for each in targets if untouched.find(each) and stateless.is_unfinished(self._cluster, each)]
        for each in (*running, *halfway):
            self._screen.say(f"{placed(each)} was begun and has not ended", "bold")
            if each in running:
                timeline.show_preview(self._screen, each)
        if self._request.dry_run:
            self._is_well = not (running or halfway)
        elif (running or halfway) and await self._agrees("Resume that first?", running):
            for each in halfway:
                await self._recreate(each)
            await self._see_through(running)

    def _plan(self, target: Json, spec: Json) -> Json:
        timeout = {"timeoutSeconds": math.ceil(self._request.timeout.total_seconds())}
        return plan_for(target, plan_name(target, secrets.token_hex()), None, spec | timeout)

    async def _changes(self, rehearsal: Rehearsal, manifests: list[Manifest]) -> tuple[list[Json], list[Outlook]]:
        plans, objects, deploy = [], [], await rehearsal.of(manifests, tries_creating=False)
        for each in deploy:
            live, wanted, other = each.live, each.wanted, untouched.find(each.wanted)
            if live is None or not (each.refusal or cautions.unannounced_changes(each)):
                continue
            is_fixed = (each.is_immutable or not each.refusal) and immutable_paths(live, wanted)
            if is_fixed and kinds.find(wanted):
                ahead = advance(live, wanted, deploy)
                obstacle = f"it is annotated {names.IGNORE}" if obj.is_ignored(wanted) else ahead.obstacle
                plans += [] if obstacle else [self._plan(live, ahead.spec)]
                self._notes[key_of(live)] = ahead.note
            elif is_fixed and other and other.effect:
                obstacle = "; ".join(await stateless.obstacles(self._cluster, live, wanted))
                objects += [] if obstacle else [each]
            else:
                self._refuse(each, remedy_by_hand(wanted, "") * each.is_immutable)
                continue
            if obstacle:
                self._refuse(each, messages.would_refuse(obstacle))
        return plans, objects

    def _refuse(self, outlook: Outlook, remedy: str) -> None:
        check.show(self._screen, replace(outlook, remedy=remedy))
        self._is_well = False

    async def _carry_out(self, plans: list[Json], objects: list[Outlook]) -> int:
        screen = self._screen
        stored: list[Json] = []
        try:
            # The operator previews with its own rights, so its plans are stored first.
            served = [
                each for each in plans if self._drivers[obj.namespace(each)].is_served and not self._request.dry_run
            ]
            await self._store(served, stored)
            previews = [each for group in await self._each_namespace(Driver.reviewed, stored) for each in group]
            drafts = await together(attendance.draft(self._context, each) for each in plans if each not in served)
            due = self._preview([*previews, *drafts], objects)
            if not self._is_well or not (due or objects) or self._request.dry_run:
                self.results += [*previews, *drafts]
                is_idle = self._is_well and not (due or objects)
                screen.say("Nothing is left to migrate." if is_idle else "Nothing was changed.", "bold")
                return int(not self._is_well)
            drafts = [each for each in due if each in drafts]
            if not await self._agrees(f"Migrate {counted(len(due) + len(objects), 'object')}?", drafts):
                return 1
            ready = [each for each in due if each not in drafts] + await self._confirmed(drafts, stored)
            # A workload's new pods may need the new ConfigMap or rights.
            for each in objects:
                if self._is_well:
                    backup = stateless.begin(self._cluster, each.live or {}, each.wanted)
                    screen.say(f"The backup of {placed(each.wanted)} is {backup}")
                    await self._recreate(each.wanted)
            await self._see_through(ready, approved=True)
        finally:
            await self._each_namespace(Driver.discard, stored)
        if self._is_well:
            screen.say(self._next_step(), "bold")
        return int(not self._is_well)

    async def _store(self, manifests: list[Json], stored: list[Json]) -> None:
        for each in manifests:
            bare = obj.with_metadata(obj.without(each, "status"), generation=None)
            stored.append(await self._drivers[obj.namespace(each)].create(bare))

    async def _confirmed(self, drafts: list[Json], stored: list[Json]) -> list[Json]:
        """Store the drafts. Their own previews must be those that the caller agreed to."""
        await self._store(drafts, stored)
        shown = {obj.name(each): preview_of(each) for each in drafts}
        groups = await self._each_namespace(Driver.reviewed, [each for each in stored if obj.name(each) in shown])
        for each in (each for group in groups for each in group):
            if plan.phase_of(each) != Phase.AWAITING_APPROVAL:
                raise Failure(timeline.message_of(each))
            if preview_of(each) != shown[obj.name(each)]:
                raise Failure(f"{placed(plan.target_of(each))} has changed since the preview. Run this again")
        return [each for group in groups for each in group]

    def _preview(self, plans: list[Json], objects: list[Outlook]) -> list[Json]:
        """Returns the plans that have something to do."""
        screen = self._screen
        for outlook in objects:
            screen.say(f"{placed(outlook.wanted)} is deleted and created again", "bold")
            check.show_fields(screen, outlook)
            screen.say(untouched.BY_KIND[outlook.wanted["kind"]].effect, "yellow", indent=2, label="Note:")
        for each in plans:
            screen.say(placed(plan.target_of(each)), "bold")
            timeline.show_preview(screen, each)
            if note := self._notes.get(key_of(plan.target_of(each))):
                screen.say(note, "yellow", indent=2, label="Note:")
            if plan.phase_of(each) != Phase.AWAITING_APPROVAL:
                timeline.show_outcome(screen, each)
                self._is_well &= plan.phase_of(each) == Phase.SUCCEEDED
            elif len(plans) == 1:
                screen.say(", ".join(step.name for step in plan.status_of(each).steps), "dim", indent=2, label="Steps:")
        return [each for each in plans if plan.phase_of(each) == Phase.AWAITING_APPROVAL]

    async def _recreate(self, target: Json) -> None:
        """Ctrl-C waits until the object is there again, and its fate is told."""

        async def recreate() -> None:
            try:
                await stateless.finish(self._cluster, target)
            except stateless.NotRecreated as error:
                self._is_well = False
                self._screen.say(str(error), "bold red", label="Failed:")
            else:
                self.recreated.append(reference(target))
                self._screen.say(f"{placed(target)} is created again", "bold green", label="Succeeded:")

        work = asyncio.create_task(recreate())
        try:
            await asyncio.shield(work)
        finally:
            await asyncio.wait([work])

    def _next_step(self) -> str:
        if self._request.spec is None:
            return "Now run your deploy, which makes the other changes."
        is_moved = self._request.spec["strategy"] in ("Recreate", "Rename")
        return "Now make the same change in your manifests, the Services' included." if is_moved else "Done."


def _has_begun(stored: Json) -> bool:
    return bool(obj.dig(stored, "status", "startedAt")) and not plan.is_over(stored)


def _only_waits(stored: Json) -> bool:
    """Such as for a rollout that will never end. A new plan takes over from it."""
    return not plan.status_of(stored).has_yet_to(*plan.SWAPPING) and obj.has_condition(stored, "Stalled")
