"""Kubernetes Events."""

from contextlib import suppress

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import EVENTS
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError

MAX_MESSAGE_LENGTH = 1024


async def post(
    cluster: Cluster, about: Json, reason: str, message: str, *, warning: bool = False, once: str = ""
) -> bool:
    """An Event that cannot be written never stops the work that it describes. Nor is one written twice with `once`."""
    named = {"name": f"{names.NAME}-{once}"} if once else {"generateName": f"{names.NAME}-"}
    if len(message) > MAX_MESSAGE_LENGTH:
        # A message ends with its command.
        message = f"{message[: MAX_MESSAGE_LENGTH // 2 - 5]} ... {message[-MAX_MESSAGE_LENGTH // 2 :]}"
    time = obj.now().strftime("%Y-%m-%dT%H:%M:%SZ")
    identity = obj.identity(about)["metadata"]
    event = {
        "metadata": named | {"namespace": obj.namespace(about)},
        "involvedObject": {"apiVersion": about["apiVersion"], "kind": about["kind"]} | identity,
        "type": "Warning" if warning else "Normal",
        "reason": reason,
        "message": message,
        "source": {"component": names.NAME},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }
    with suppress(ApiError):
        await cluster.create(EVENTS.type_meta | event)
        return True
    return False
