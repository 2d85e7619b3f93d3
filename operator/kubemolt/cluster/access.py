"""Asks the API server what somebody may do."""

from dataclasses import dataclass

from kubemolt.api.objects import Json
from kubemolt.api.resources import ACCESS_REVIEWS, OWN_ACCESS_REVIEWS, Resource
from kubemolt.cluster.client import Cluster


@dataclass(frozen=True)
class Right:
    verb: str
    resource: Resource
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource.kind} {self.name}" if self.name else f"{self.verb} {self.resource.plural}"


async def has_right(cluster: Cluster, user: Json | None, right: Right) -> bool:
    """Without a user, the question is about the caller."""
    attributes = {"verb": right.verb, "namespace": right.namespace, "name": right.name}
    spec: Json = {"resourceAttributes": attributes | {"group": right.resource.group, "resource": right.resource.plural}}
    if user is not None:
        spec |= {"user": user.get("username")} | {key: user.get(key) for key in ("uid", "groups", "extra")}
    asked = OWN_ACCESS_REVIEWS if user is None else ACCESS_REVIEWS
    return bool((await cluster.create(asked.type_meta | {"metadata": {}, "spec": spec}))["status"]["allowed"])
