"""Learns from the API server's behaviour whether an operator is there, which takes no right over the cluster."""

from enum import Enum, auto

from kubemolt.api import names
from kubemolt.api.resources import LEASES
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.context import mode_of

VALIDATING_WEBHOOK = f"migrate.{names.GROUP}"


class Presence(Enum):
    ANSWERS = auto()
    DOWN = auto()
    ABSENT = auto()
    UNKNOWN = auto()


async def probe(cluster: Cluster, namespace: str) -> ApiError | None:
    """The validating webhook refuses a marker that it has not signed."""
    metadata = {"generateName": "probe-", "namespace": namespace, "annotations": {names.MARKER: "probe"}}
    try:
        # Not `create`, which would try again while the webhook is down.
        await cluster.attempt(
            "POST", LEASES.path(namespace), {"dryRun": "All"}, LEASES.type_meta | {"metadata": metadata}
        )
    except ApiError as error:
        return error
    return None


async def presence(cluster: Cluster, namespace: str) -> Presence:
    error = await probe(cluster, namespace)
    if error is None:
        return Presence.ABSENT
    if VALIDATING_WEBHOOK not in str(error):
        return Presence.UNKNOWN
    return Presence.ANSWERS if names.MARKER in str(error) else Presence.DOWN


async def is_served(cluster: Cluster, namespace: str) -> bool:
    """Somebody who may not even ask could not run a plan either, and so relies on the label."""
    is_labelled = bool(await mode_of(cluster, namespace))
    return is_labelled and await presence(cluster, namespace) in (Presence.ANSWERS, Presence.UNKNOWN)
