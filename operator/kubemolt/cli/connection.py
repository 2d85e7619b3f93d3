"""The cluster and the namespace that a command's options mean."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kubemolt.cli.failure import Failure
from kubemolt.cli.options import Flags
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.runtime import logs


@asynccontextmanager
async def connected[C: Cluster](client: type[C], flags: Flags) -> AsyncIterator[tuple[C, str]]:
    logs.configure(verbose=False, only="kubemolt.engine.supervisor")
    async with client.connect(flags.kubeconfig, flags.context) as cluster:
        if flags.user:
            cluster.credentials.impersonation = {"Impersonate-User": flags.user}
        try:
            yield cluster, flags.namespace or cluster.credentials.namespace
        except ApiError as error:
            if error.is_unauthorized:
                raise Failure(f"{cluster.server} does not accept the kubeconfig's credentials. Log in again") from None
            raise
