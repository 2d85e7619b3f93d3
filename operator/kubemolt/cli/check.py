"""`kubemolt check`."""

import shlex

from kubemolt.api.objects import Json
from kubemolt.cli import files
from kubemolt.cli.failure import Failure, errors_as_one_line
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen, brief, counted, placed, reference
from kubemolt.detect.outlook import Malformed, Manifest, Outlook, immutable_paths
from kubemolt.planning import comparison

# Loading the client would take longer than a whole comparison.
lazy from kubemolt.cli.connection import connected
lazy from kubemolt.cluster.reading import Reading
lazy from kubemolt.engine import forecast


def _migrate_command(flags: Flags, named: list[str], *, recursive: bool) -> str:
    options = [*(["-n", flags.namespace] if flags.namespace else []), *(["-R"] if recursive else [])]
    return shlex.join(["kubemolt", "migrate", *options, *(word for each in named for word in ("-f", each))])


async def check(flags: Flags, named: list[str], against: list[str], *, recursive: bool, strict: bool) -> int:
    if [*named, *against].count(files.STDIN) > 1:
        raise Failure("stdin can be read only once")
    manifests, command = files.read(named, recursive=recursive), _migrate_command(flags, named, recursive=recursive)
    gaps: list[str] = []
    with errors_as_one_line(Malformed):
        if against:
            old = files.read(against, recursive=recursive)
            outlooks = comparison.from_manifests(old, manifests, flags.namespace or "default", command)
        else:
            outlooks, gaps = await _with_cluster(flags, manifests, command)
    screen, notable = Screen(flags), [each for each in outlooks if each.refusal or each.services or each.warnings]
    totals = {
        "objects": sum(bool(each.manifest.source) for each in outlooks),
        "refused": sum(each.is_refused for each in notable),
        "migrated": sum(each.is_healed for each in notable),
        "warnings": sum(len(each.warnings) + (0 if each.refusal else len(each.services)) for each in notable),
    }
    if screen.wants_data:
        screen.emit({"summary": totals, "items": list(map(_as_data, notable)), "unseen": gaps})
    else:
        for each in notable:
            show(screen, each)
        for gap in gaps:
            screen.say(gap, "yellow", label="Not seen:")
        healed = f", {totals['migrated']:,} migrated by the operator" * bool(totals["migrated"])
        screen.say(
            f"Of {counted(totals['objects'], 'object')}, {totals['refused']:,} would be refused{healed}; "
            f"{counted(totals['warnings'], 'warning')}.",
            "bold",
        )
    return int(bool(totals["refused"] or (strict and totals["warnings"])))


async def _with_cluster(flags: Flags, manifests: list[Manifest], command: str) -> tuple[list[Outlook], list[str]]:

    async with connected(Reading, flags) as (cluster, namespace):
        return await forecast.from_cluster(cluster, manifests, namespace, command), cluster.gaps


def _verdict(outlook: Outlook) -> str:
    return "Migrated" if outlook.is_healed else "Refused" if outlook.refusal else "Warning"


def _as_data(outlook: Outlook) -> Json:
    return reference(outlook.wanted) | {
        "source": outlook.manifest.source,
        "verdict": _verdict(outlook),
        "refusal": outlook.refusal,
        "fields": list(map(vars, outlook.fields)),
        "services": outlook.services,
        "remedy": outlook.remedy,
        "notes": outlook.notes,
        "warnings": outlook.warnings,
    }


def show_fields(screen: Screen, outlook: Outlook) -> None:
    for each in outlook.fields:
        screen.say(f"{each.path}: {brief(each.old)} -> {brief(each.new)}", indent=2)


def show(screen: Screen, outlook: Outlook) -> None:
    source, verdict = outlook.manifest.source, _verdict(outlook)
    color = {"Migrated": "green", "Refused": "red", "Warning": "yellow"}[verdict]
    screen.say(placed(outlook.wanted) + f" ({source})" * bool(source), f"bold {color}", label=verdict.upper())
    show_fields(screen, outlook)
    if outlook.refusal and not (outlook.fields and immutable_paths(outlook.live or {}, outlook.wanted)):
        screen.say(outlook.refusal, indent=2)
    for each in outlook.services:
        screen.say(each, "red", indent=2, label="Without kubemolt:" if outlook.refusal else "Outage:")
    for label, lines in (("Warning:", outlook.warnings), ("Note:", outlook.notes)):
        for line in lines:
            screen.say(line, "yellow", indent=2, label=label)
    if outlook.remedy:
        screen.say(outlook.remedy, "green", indent=2)
    screen.say()
