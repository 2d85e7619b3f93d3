"""`kubemolt scan`."""

from contextlib import suppress
from decimal import Decimal

from kubemolt.api import quantities
from kubemolt.api.resources import NAMESPACES
from kubemolt.cli.connection import connected
from kubemolt.cli.failure import ERROR, Failure
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen, counted, placed, reference
from kubemolt.cli.suggestions import aimed
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.reading import Reading
from kubemolt.detect.problems import Problem
from kubemolt.engine import sweep

_HEADINGS = {
    "StuckUpgrade": "Stuck upgrades",
    "NoEndpoints": "Services without endpoints",
    "SelectorDrift": "Selector drift",
    "Orphan": "Orphans",
    "LeftoverField": "Leftover fields",
    "Release": "Helm releases",
}


async def scan(flags: Flags, *, everywhere: bool) -> int:
    async with connected(Reading, flags) as (cluster, namespace):
        found = await sweep.sweep(cluster, "" if everywhere else namespace)
        if not (everywhere or found or cluster.unseen):
            with suppress(ApiError):
                if await cluster.get(NAMESPACES, "", namespace) is None:
                    raise Failure(f"namespace {namespace} does not exist")
    screen, is_partial = Screen(flags), bool(cluster.unseen.keys() - set(sweep.EXPENDABLE) or cluster.denials)
    if screen.wants_data:
        items = [
            {"problem": each.sort}
            | reference(each.about)
            | {"message": each.message, "command": aimed(each.command, flags)}
            | each.figures
            for each in found
        ]
        screen.emit({"items": items, "unseen": cluster.gaps})
    else:
        _show(screen, found)
        for gap in cluster.gaps:
            screen.say(gap, "yellow", label="Not seen:")
        scope = "what you may see" if is_partial else "any namespace" if everywhere else f"namespace {namespace}"
        screen.say(f"{counted(len(found), 'finding')}." if found else f"Nothing was found in {scope}.", "bold")
    # What could not be looked at is not known to be clean.
    return 1 if found else ERROR if is_partial else 0


def _show(screen: Screen, found: list[Problem]) -> None:
    for sort, heading in _HEADINGS.items():
        if some := [each for each in found if each.sort == sort]:
            screen.say(heading + (_requested(some) if sort == "Orphan" else ""), "bold underline")
            for each in some:
                screen.say(placed(each.about), "bold", indent=2)
                screen.say(each.message, indent=4)
                screen.say(each.command, "green", indent=4, label="Next:")
            screen.say()


def _requested(orphans: list[Problem]) -> str:
    cpu, memory = (
        sum((quantities.parse(each.figures[part]) or Decimal() for each in orphans), Decimal())
        for part in ("cpu", "memory")
    )
    return f", requesting {quantities.as_cpu(cpu)} CPU and {quantities.as_memory(memory)} of memory"
