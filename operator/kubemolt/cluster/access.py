"""Asks the API server what somebody may do."""

from dataclasses import dataclass

from kubemolt.api.objects import Json
from kubemolt.api.resources import ACCESS_REVIEWS, Resource
from kubemolt.cluster.client import Cluster


@dataclass(frozen=True)
class Right:
    verb: str
    resource: Resource
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.resource.kind} {self.name}" if self.name else f"{self.verb} {self.resource.plural}"


async def has_right(cluster: Cluster, user: Json, right: Right) -> bool:
    attributes = {"verb": right.verb, "namespace": right.namespace, "name": right.name}
    attributes |= {"group": right.resource.group, "resource": right.resource.plural}
    spec = {"user": user.get("username"), "resourceAttributes": attributes}
    spec |= {key: user.get(key) for key in ("uid", "groups", "extra")}
    review = await cluster.create(ACCESS_REVIEWS.type_meta | {"metadata": {}, "spec": spec})
    return bool(review["status"]["allowed"])
