"""`kubemolt enable` and `kubemolt disable`."""

import asyncio
from contextlib import suppress

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import NAMESPACES, PLANS, ROLE_BINDINGS
from kubemolt.cli import timeline
from kubemolt.cli.connection import connected
from kubemolt.cli.failure import Failure
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, until
from kubemolt.engine import presence
from kubemolt.engine.context import together

IN_FORCE_SECONDS = 10
_MEANINGS = {
    names.AUTO: "an update to an immutable field is migrated while it waits, a stuck Helm release is healed, "
    "and an orphan that nothing needs is retired",
    names.PLAN: "each migration waits until its plan is approved",
}


async def _existing(cluster: Cluster, wanted: list[str]) -> list[Json]:
    """None is changed unless all exist."""
    found = await together(cluster.get(NAMESPACES, "", name) for name in wanted)
    if missing := [name for name, live in zip(wanted, found, strict=True) if live is None]:
        raise Failure(f"namespace {', '.join(missing)} does not exist")
    return list(filter(None, found))


async def _label(cluster: Cluster, namespace: Json, mode: str | None) -> Json:
    await cluster.patch(namespace, {"metadata": {"labels": {names.MODE: mode}}}, manager=names.COMMAND_MANAGER)
    return {"namespace": obj.name(namespace), "mode": mode and str(mode)}


async def _is_taken_up(cluster: Cluster, namespace: str) -> bool:
    """The operator's RoleBinding shows that the API server has seen the label too, so the next deploy is healed."""
    binding = View(cluster, ROLE_BINDINGS, namespace, name=names.NAME)
    try:
        await asyncio.wait_for(until(lambda: binding.items, binding), IN_FORCE_SECONDS)
    except ApiError as error:
        return error.is_forbidden
    except TimeoutError:
        return False
    return True


async def enable(flags: Flags, named: list[str], mode: str | None) -> int:
    screen, done, is_well = Screen(flags), [], True
    async with connected(Cluster, flags) as (cluster, own):
        for live in await _existing(cluster, named or [own]):
            name, wanted = obj.name(live), mode or obj.mode(live) or names.AUTO
            done.append(await _label(cluster, live, wanted))
            screen.say(f"Namespace {name} is in {wanted} mode: {_MEANINGS[wanted]}.")
            if not (await presence.is_served(cluster, name) and await _is_taken_up(cluster, name)):
                screen.say(
                    "no operator answers, so that has no effect yet. See: kubemolt doctor", "yellow", label="Warning:"
                )
                is_well = False
    screen.emit({"items": done})
    return int(not is_well)


async def disable(flags: Flags, named: list[str]) -> int:
    screen, done = Screen(flags), []
    async with connected(Cluster, flags) as (cluster, own):
        for live in await _existing(cluster, named or [own]):
            name = obj.name(live)
            done.append(await _label(cluster, live, None))
            screen.say(f"Namespace {name} has opted out.")
            with suppress(ApiError):
                for each in await cluster.find(PLANS, name):
                    if plan.phase_of(each) == Phase.RUNNING:
                        screen.say(
                            f"{obj.title(each)} is finished first. Follow it with: "
                            f"{timeline.command('status --watch', each)}"
                        )
    screen.emit({"items": done})
    return 0
