"""Finds the Istio DestinationRules for a namespace's Services. They may stand in any namespace."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import DESTINATION_RULES
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError


async def destination_rules(cluster: Cluster, namespace: str) -> list[Json]:
    def applies(rule: Json) -> bool:
        host = str(obj.dig(rule, "spec", "host")).split(".")
        return namespace == (host[1] if len(host) > 1 else obj.namespace(rule))

    try:
        found = await cluster.find(DESTINATION_RULES, "")
    except ApiError as error:
        if not error.is_forbidden:
            raise
        # The command line has its caller's rights, which may end at the namespace.
        found = await cluster.find(DESTINATION_RULES, namespace)
    return list(filter(applies, found))
