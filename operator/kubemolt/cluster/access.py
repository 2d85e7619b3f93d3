"""Asks the API server what somebody may do."""

import asyncio
from collections.abc import Sequence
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
    subresource: str = ""

    def __str__(self) -> str:
        plural = "/".join(filter(None, [self.resource.plural, self.subresource]))
        return f"{self.verb} {self.resource.kind} {self.name}" if self.name else f"{self.verb} {plural}"


async def has_right(cluster: Cluster, user: Json | None, right: Right) -> bool:
    """Without a user, the question is about the caller."""
    attributes = {
        "verb": right.verb,
        "namespace": right.namespace,
        "name": right.name,
        "subresource": right.subresource,
    }
    spec: Json = {"resourceAttributes": attributes | {"group": right.resource.group, "resource": right.resource.plural}}
    if user is not None:
        spec |= {"user": user.get("username")} | {key: user.get(key) for key in ("uid", "groups", "extra")}
    asked = OWN_ACCESS_REVIEWS if user is None else ACCESS_REVIEWS
    return bool((await cluster.create(asked.type_meta | {"metadata": {}, "spec": spec}))["status"]["allowed"])


async def missing_rights(cluster: Cluster, user: Json | None, rights: Sequence[Right]) -> list[str]:
    granted = await asyncio.gather(*(has_right(cluster, user, right) for right in rights))
    return [str(right) for right, is_granted in zip(rights, granted, strict=True) if not is_granted]
