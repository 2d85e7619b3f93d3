"""The commands. Their imports are lazy, so that --help answers at once."""

from collections.abc import Awaitable
from dataclasses import asdict
from datetime import timedelta
from enum import StrEnum
from typing import Annotated
lazy from importlib import metadata

import typer

from kubemolt.api import names
from kubemolt.cli import operating
from kubemolt.cli.options import (
    PLAN_NAME,
    Everywhere,
    Files,
    Flags,
    Namespaces,
    Recursive,
    Watch,
    Yes,
    duration_option,
    with_flags,
)
lazy from kubemolt.cli import check as checking
lazy from kubemolt.cli import decisions, shipped, targets
lazy from kubemolt.cli import doctor as examining
lazy from kubemolt.cli import migrate as migrating
lazy from kubemolt.cli import namespaces as labelling
lazy from kubemolt.cli import scan as scanning
lazy from kubemolt.cli import status as listing

app = typer.Typer(
    help="Makes upgrades that change an immutable field pass on the first try, with no outage.",
    epilog="Exit codes: 0 all is well, 1 something is refused or wrong, 2 the command could not do its work.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"kubemolt {metadata.version(names.NAME)}")
        raise typer.Exit


@app.callback()
@with_flags
def _before_the_command(
    flags: Flags,
    ctx: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    given, name = {key: value for key, value in asdict(flags).items() if value}, ctx.invoked_subcommand or ""
    command = ctx.command.get_command(ctx, name)  # type: ignore[attr-defined]
    if unknown := given.keys() - {each.name for each in command.params}:
        raise typer.BadParameter(f"`kubemolt {name}` takes no {min(unknown)}")
    ctx.default_map = {name: given}


@app.command()
@with_flags
def check(
    flags: Flags,
    files: Files = None,
    recursive: Recursive = False,
    against: Annotated[
        list[str] | None, typer.Option(metavar="OLD", help="Compare with these manifests, and use no cluster.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
) -> Awaitable[int]:
    """Say what a deploy would be refused, and what kubemolt would do. Changes nothing."""

    if not files:
        raise typer.BadParameter("name the manifests to check", param_hint="-f")
    return checking.check(flags, files, against or [], recursive=recursive, strict=strict)


@app.command()
@with_flags
def scan(flags: Flags, everywhere: Everywhere = False) -> Awaitable[int]:
    """List stuck upgrades, selector drift, empty Services, orphans and leftover fields. Changes nothing."""

    return scanning.scan(flags, everywhere=everywhere)


@app.command()
@with_flags
def migrate(
    flags: Flags,
    timeout: Annotated[timedelta, duration_option("How long a plan may run before it is undone.", "10m")],
    target: Annotated[str | None, typer.Argument(metavar="[KIND/NAME]", help="A workload, in place of -f.")] = None,
    files: Files = None,
    recursive: Recursive = False,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Its new selector, such as app=web,tier in (a,b).")
    ] = None,
    new_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="Move its replicas to a workload of this name.")
    ] = None,
    replace_pods: Annotated[
        bool, typer.Option("--replace-pods", help="Stop all of its pods, then start new ones.")
    ] = False,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Remove a leftover field, such as nodeSelector.disk.")
    ] = None,
    retire: Annotated[
        bool, typer.Option("--retire", help="Retire this orphaned ReplicaSet, or the pods that it left.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only preview.")] = False,
    yes: Yes = False,
) -> Awaitable[int]:
    """Preview, ask, and make the changes that Kubernetes refuses. Run again, it resumes."""

    changes = {
        "--selector": selector,
        "--new-name": new_name,
        "--replace-pods": replace_pods,
        "--remove": remove,
        "--retire": retire,
    }
    given = [option for option, value in changes.items() if value not in (None, False)]
    if bool(files) == bool(target):
        raise typer.BadParameter("give either -f or KIND/NAME")
    if files and given:
        raise typer.BadParameter("it goes with KIND/NAME, and not with -f", param_hint=given[0])
    if timeout > timedelta(days=1):
        raise typer.BadParameter("a day is the most", param_hint="--timeout")
    spec = target and targets.spec_for(target, selector, new_name, remove, replaces_pods=replace_pods, retires=retire)
    request = migrating.Request(files or [], recursive, spec or None, timeout, dry_run)
    return migrating.migrate(flags, request, yes=yes)


@app.command()
@with_flags
def status(
    flags: Flags, name: Annotated[str | None, PLAN_NAME] = None, everywhere: Everywhere = False, watch: Watch = False
) -> Awaitable[int]:
    """List the MigrationPlans, or show the steps of one."""

    if name and everywhere:
        raise typer.BadParameter("a plan is named within its namespace", param_hint="-A")
    if name:
        return listing.of_one(flags, name, watch=watch)
    return listing.of_all(flags, everywhere=everywhere, watch=watch)


@app.command()
@with_flags
def approve(flags: Flags, name: Annotated[str, PLAN_NAME], watch: Watch = False, yes: Yes = False) -> Awaitable[int]:
    """Approve a MigrationPlan. Where no operator serves its namespace, also run or resume it."""

    return decisions.approve(flags, name, watch=watch, yes=yes)


@app.command()
@with_flags
def undo(flags: Flags, name: Annotated[str, PLAN_NAME], watch: Watch = False, yes: Yes = False) -> Awaitable[int]:
    """Take back a MigrationPlan that is running or has succeeded."""

    return decisions.undo(flags, name, watch=watch, yes=yes)


class Mode(StrEnum):
    AUTO = names.AUTO
    PLAN = names.PLAN


@app.command()
@with_flags
def enable(
    flags: Flags,
    namespaces: Namespaces = None,
    mode: Annotated[
        Mode | None,
        typer.Option(help="auto migrates by itself, plan after approval. By default its mode stays, or is auto."),
    ] = None,
) -> Awaitable[int]:
    """Let the operator act in namespaces."""

    return labelling.enable(flags, namespaces or [], mode)


@app.command()
@with_flags
def disable(flags: Flags, namespaces: Namespaces = None) -> Awaitable[int]:
    """Take namespaces away from the operator, which first finishes its running plans."""

    return labelling.disable(flags, namespaces or [])


@app.command()
@with_flags
def doctor(flags: Flags) -> Awaitable[int]:
    """Check the install from end to end. Changes nothing."""

    return examining.doctor(flags)


@app.command()
@with_flags
def crds(
    flags: Flags,
    release: Annotated[str, typer.Argument(help="The Helm release.")],
    only: Annotated[list[str] | None, typer.Argument(metavar="[CRD]...", help="Print only these.")] = None,
) -> Awaitable[int]:
    """Print the CRDs that a release's chart ships in crds/ or in hooks, which Helm never upgrades."""

    return shipped.crds(flags, release, only or [])


app.add_typer(operating.app)
