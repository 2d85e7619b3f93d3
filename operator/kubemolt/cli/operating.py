"""The commands that run the operator and the sandbox."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer
lazy import uvloop

from kubemolt.api import names
from kubemolt.cli.options import duration_option
lazy from kubemolt.cli import trial
lazy from kubemolt.cli.demo import show
lazy from kubemolt.cli.failure import errors_as_one_line
lazy from kubemolt.cluster.errors import ApiError, NoCredentials
lazy from kubemolt.engine.context import Settings, process_identity
lazy from kubemolt.runtime import logs, operator
lazy from kubemolt.runtime import uninstall as removal
lazy from kubemolt.runtime.install import NotReady
lazy from kubemolt.sandbox.binaries import SandboxError

app: typer.Typer = typer.Typer()

_PANEL = "The operator and the sandbox"
_Home = Annotated[str, typer.Option(help="The operator's own namespace.")]


@app.command(rich_help_panel=_PANEL)
def run(
    service_hold: Annotated[timedelta, duration_option("How long a Service waits for pods to match it.", "30s")],
    answer_within: Annotated[timedelta, duration_option("How long an update is kept in admission.", "25s")],
    update_within: Annotated[timedelta, duration_option("How long an admitted update has to land.", "10s")],
    keep_plans_for: Annotated[timedelta, duration_option("How long a finished plan is kept.", "30d")],
    orphan_grace: Annotated[timedelta, duration_option("How long an orphan stands before auto mode retires it.", "5m")],
    certificate_lifetime: Annotated[timedelta, duration_option("How long the webhooks' certificate lasts.", "72h")],
    watch_timeout: Annotated[timedelta, duration_option("How often a watch is renewed, to prove it works.", "2m")],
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

    if answer_within > timedelta(seconds=29):
        raise typer.BadParameter("the API server gives a webhook 30s, so 29s is the most", param_hint="--answer-within")
    logs.configure(verbose=verbose)
    settings = Settings(
        identity=identity or process_identity(),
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
    with errors_as_one_line(NoCredentials, ApiError, NotReady):
        # asyncio's own loop keeps 256 KiB for each TLS connection, and each watch is one.
        uvloop.run(operator.run(settings, serving, in_cluster=in_cluster))


@app.command(rich_help_panel=_PANEL)
def uninstall(
    timeout: Annotated[timedelta, duration_option("How long running plans and held Services get.", "4m")],
    service_hold: Annotated[timedelta, duration_option("How long a Service waits for pods to match it.", "30s")],
    namespace: _Home = names.NAME,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context to use.")] = None,
    kubeconfig: Annotated[str | None, typer.Option(help="KUBECONFIG or ~/.kube/config by default.")] = None,
) -> None:
    """Stop the operator, finish its plans, release its holds and remove its webhooks. `helm uninstall` does this."""

    logs.configure(verbose=False)
    settings = Settings(identity=process_identity(), home=namespace, service_hold=service_hold)
    with errors_as_one_line(NoCredentials, ApiError, removal.Unfinished):
        asyncio.run(removal.uninstall(settings, timeout, kubeconfig, context))


@app.command(rich_help_panel=_PANEL)
def sandbox(
    operator: Annotated[bool, typer.Option(help="Run kubemolt in it.")] = True,
) -> None:
    """Start a local control plane to try things on, until Ctrl-C."""

    with errors_as_one_line(SandboxError):
        trial.keep_running(with_operator=operator)


@app.command(rich_help_panel=_PANEL)
def demo(
    picture: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save what it shows, as SVG.")] = None,
) -> None:
    """Run one Helm upgrade with and without kubemolt, on a local control plane."""

    with errors_as_one_line(SandboxError):
        show(picture)
