"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import durationpy
import typer

from kubemolt.api import names

app = typer.Typer(
    help="Makes upgrades that change an immutable field pass on the first try, with no outage.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _duration(text: str) -> timedelta:
    try:
        duration: timedelta = durationpy.from_str(text)
    except (durationpy.DurationError, OverflowError):
        duration = timedelta()
    if not timedelta() < duration <= timedelta(days=3650):
        raise typer.BadParameter(f"{text!r} is not a positive duration, such as 30s or 5m")
    return duration


def _duration_option(help_text: str, default: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        default_factory=lambda: default, show_default=default, parser=_duration, metavar="DURATION", help=help_text
    )
    return option


_Home = Annotated[str, typer.Option(help="The operator's own namespace.")]


def _identity() -> str:
    return f"{socket.gethostname()}-{os.getpid()}"


@contextmanager
def _errors_as_one_line(*expected: type[Exception]) -> Iterator[None]:
    try:
        yield
    except expected as error:
        typer.echo(f"kubemolt: {error}", err=True)
        raise typer.Exit(2) from None


@app.command()
def run(
    service_hold: Annotated[timedelta, _duration_option("How long a Service waits for pods to match it.", "30s")],
    answer_within: Annotated[timedelta, _duration_option("How long an update is kept in admission.", "25s")],
    update_within: Annotated[timedelta, _duration_option("How long an admitted update has to land.", "10s")],
    keep_plans_for: Annotated[timedelta, _duration_option("How long a finished plan is kept.", "30d")],
    orphan_grace: Annotated[
        timedelta, _duration_option("How long an orphan stands before auto mode retires it.", "5m")
    ],
    certificate_lifetime: Annotated[timedelta, _duration_option("How long the webhooks' certificate lasts.", "72h")],
    watch_timeout: Annotated[timedelta, _duration_option("How often a watch is renewed, to prove it works.", "2m")],
    max_retiring: Annotated[int, typer.Option(min=1, help="How many orphans are retired at once.")] = 5,
    keep_plans: Annotated[int, typer.Option(min=1, help="How many finished plans each workload keeps.")] = 10,
    local: Annotated[bool, typer.Option("--local", help="Serve a control plane on this machine, on loopback.")] = False,
    install: Annotated[bool, typer.Option(help="With --local, apply the CRD and the policies.")] = True,
    address: Annotated[str, typer.Option(help="Without --local, the address to listen on: all by default.")] = "",
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The webhooks' port: 9443, or any with --local.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The port of /metrics, /healthz and /readyz: none by default.")
    ] = None,
    certificate_dir: Annotated[
        Path | None, typer.Option(help="Serve with the tls.crt, tls.key and ca.crt in this folder.")
    ] = None,
    namespace: _Home = names.NAME,
    identity: Annotated[str | None, typer.Option(help="This replica's name in leases: its host and process.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log every step and admission request.")] = False,
) -> None:
    """Run the operator."""
    import asyncio

    from kubemolt.cluster.client import NoCredentials
    from kubemolt.cluster.errors import ApiError
    from kubemolt.engine.context import Settings
    from kubemolt.runtime import logs, operator
    from kubemolt.runtime.install import NotReady

    if answer_within > timedelta(seconds=29):
        raise typer.BadParameter("the API server gives a webhook 30s, so 29s is the most", param_hint="--answer-within")
    logs.configure(verbose=verbose)
    settings = Settings(
        identity=identity or _identity(),
        home=namespace,
        service_hold=service_hold,
        answer_within=answer_within,
        update_within=update_within,
        keep_plans=keep_plans,
        keep_plans_for=keep_plans_for,
        orphan_grace=orphan_grace,
        max_retiring=max_retiring,
    )
    serving = operator.Serving(
        local=local,
        address=address,
        port=port or (0 if local else 9443),
        metrics_port=metrics_port,
        installs=local and install,
        certificate_folder=certificate_dir,
        certificate_lifetime=certificate_lifetime,
        watch_timeout=watch_timeout,
    )
    in_cluster = not local and "KUBECONFIG" not in os.environ
    with _errors_as_one_line(NoCredentials, ApiError, NotReady, OSError):
        asyncio.run(operator.run(settings, serving, in_cluster=in_cluster))


@app.command()
def uninstall(
    timeout: Annotated[timedelta, _duration_option("How long running plans and held Services get.", "4m")],
    service_hold: Annotated[timedelta, _duration_option("How long a Service waits for pods to match it.", "30s")],
    namespace: _Home = names.NAME,
) -> None:
    """Stop the operator, finish its plans, release its holds and remove its webhooks. `helm uninstall` does this."""
    import asyncio

    from kubemolt.cluster.client import NoCredentials
    from kubemolt.cluster.errors import ApiError
    from kubemolt.engine.context import Settings
    from kubemolt.runtime import logs
    from kubemolt.runtime.uninstall import Unfinished, uninstall

    logs.configure(verbose=False)
    settings = Settings(identity=_identity(), home=namespace, service_hold=service_hold)
    in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
    with _errors_as_one_line(NoCredentials, ApiError, Unfinished):
        asyncio.run(uninstall(settings, timeout, in_cluster=in_cluster))


@app.command()
def crds(
    release: Annotated[str, typer.Argument(help="The Helm release.")],
    only: Annotated[list[str] | None, typer.Argument(metavar="[CRD]...", help="Print only these.")] = None,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="The release's namespace.")] = "default",
) -> None:
    """Print the CRDs that a release's chart ships in crds/ or in hooks, which Helm never upgrades."""
    import asyncio

    from kubemolt.cli import shipped
    from kubemolt.cluster.client import NoCredentials
    from kubemolt.cluster.errors import ApiError
    from kubemolt.deployers.helm import UnreadableRelease

    with _errors_as_one_line(NoCredentials, ApiError, UnreadableRelease, shipped.NotFound):
        typer.echo(asyncio.run(shipped.crds(namespace, release, only or [])), nl=False)


@app.command()
def sandbox(
    operator: Annotated[bool, typer.Option(help="Run kubemolt in it.")] = True,
) -> None:
    """Start a local control plane to try things on, until Ctrl-C."""
    from kubemolt.cli import trial
    from kubemolt.sandbox.binaries import SandboxError

    with _errors_as_one_line(SandboxError):
        trial.keep_running(with_operator=operator)


@app.command()
def demo() -> None:
    """Run one Helm upgrade with and without kubemolt, on a local control plane."""
    from kubemolt.cli.demo import show
    from kubemolt.sandbox.binaries import SandboxError

    with _errors_as_one_line(SandboxError):
        show()
