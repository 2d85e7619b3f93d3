"""The options that commands share, kubectl's among them."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import timedelta
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import durationpy
import typer

lazy from kubemolt.cli.completion import candidates
lazy from kubemolt.cli.failure import finish

_CONNECTION = "As in kubectl"
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def _duration(text: str) -> timedelta:
    try:
        duration: timedelta = durationpy.from_str(text)
    except durationpy.DurationError, OverflowError:
        duration = timedelta()
    if not timedelta() < duration <= timedelta(days=3650):
        raise typer.BadParameter(f"{text!r} is not a positive duration, such as 30s or 5m")
    return duration


def duration_option(help_text: str, default: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        default_factory=lambda: default, show_default=default, parser=_duration, metavar="DURATION", help=help_text
    )
    return option


def _namespace(name: str) -> str:
    if not _DNS_LABEL.fullmatch(name):
        raise typer.BadParameter(f"{name!r} is not the name of a namespace")
    return name


def _completing(what: str) -> Callable[[typer.Context, str], list[str]]:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:

        given = {key: value for each in (ctx.parent, ctx) if each for key, value in each.params.items() if value}
        flags = Flags(**{each.name: given.get(each.name) for each in fields(Flags)})
        return [name for name in candidates(what, flags) if name.startswith(incomplete)]

    return complete


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


@dataclass(frozen=True)
class Flags:
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            parser=_namespace,
            metavar="NAME",
            autocompletion=_completing("namespaces"),
            help="The context's by default.",
            rich_help_panel=_CONNECTION,
        ),
    ] = None
    context: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            autocompletion=_completing("contexts"),
            help="The kubeconfig's context to use.",
            rich_help_panel=_CONNECTION,
        ),
    ] = None
    kubeconfig: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="KUBECONFIG or ~/.kube/config by default.", rich_help_panel=_CONNECTION),
    ] = None
    user: Annotated[
        str | None, typer.Option("--as", metavar="USER", help="Act as this user.", rich_help_panel=_CONNECTION)
    ] = None
    output: Annotated[
        Format | None, typer.Option("--output", "-o", help="Print the result as data.", rich_help_panel=_CONNECTION)
    ] = None


def with_flags(command: Callable[..., Any]) -> Callable[..., None]:
    """Gives a command kubectl's options, as its first argument. It returns its exit code, or a coroutine for that."""
    shared = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(Flags).parameters.values()]
    own = [each.replace(kind=each.KEYWORD_ONLY) for each in inspect.signature(command).parameters.values()][1:]

    @wraps(command)
    def run(**given: Any) -> None:
        result = command(Flags(**{each.name: given.pop(each.name) for each in shared}), **given)
        if result is not None:
            finish(result)

    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return run


Files = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="PATH", help="A file of manifests, a folder of them, or - for stdin."),
]
Recursive = Annotated[bool, typer.Option("--recursive", "-R", help="Read the folders within folders too.")]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Watch = Annotated[bool, typer.Option("--watch", "-w", help="Follow it until it ends.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
PLAN_NAME = typer.Argument(metavar="PLAN", autocompletion=_completing("plans"), help="A MigrationPlan's name.")
Namespaces = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAMESPACE]...",
        parser=_namespace,
        autocompletion=_completing("namespaces"),
        help="That of -n or the context by default.",
    ),
]
