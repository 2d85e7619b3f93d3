"""The names that the shell completes, also as `kubectl molt`."""

import asyncio
import os
import shlex
import sys
from contextlib import suppress

from kubemolt.api import objects as obj
from kubemolt.cli.options import Flags
lazy from kubemolt.api.resources import NAMESPACES, PLANS
lazy from kubemolt.cli.connection import connected
lazy from kubemolt.cli.failure import Failure
lazy from kubemolt.cli.main import app
lazy from kubemolt.cluster.client import Cluster
lazy from kubemolt.cluster.credentials import Credentials
lazy from kubemolt.cluster.errors import ApiError, NoCredentials

PATIENCE_SECONDS = 2
# To kubectl: complete file names, or do not.
_FILES, _NO_FILES = ":0", ":4"


def candidates(what: str, flags: Flags) -> list[str]:

    async def ask() -> list[str]:
        async with asyncio.timeout(PATIENCE_SECONDS), connected(Cluster, flags) as (cluster, namespace):
            place = (PLANS, namespace) if what == "plans" else (NAMESPACES, "")
            return list(map(obj.name, await cluster.find(*place, metadata_only=True)))

    try:
        return Credentials(flags.kubeconfig).contexts() if what == "contexts" else asyncio.run(ask())
    except NoCredentials, ApiError, Failure, OSError:
        return []


def for_kubectl() -> None:
    """kubectl runs kubectl_complete-molt with the words so far, and Typer takes them from bash's variables."""
    words = sys.argv[1:] or [""]
    if words[-2:-1] in (["-f"], ["--filename"], ["--against"], ["--kubeconfig"]):
        print(_FILES)
        return

    os.environ.update(
        _KUBEMOLT_COMPLETE="complete_bash", COMP_WORDS=shlex.join(["kubemolt", *words]), COMP_CWORD=str(len(words))
    )
    with suppress(SystemExit):
        app(prog_name="kubemolt", args=[])
    print(_NO_FILES)
