"""Finds and patches pods."""

from collections.abc import Iterable

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import PODS
from kubemolt.cluster.client import Cluster, missing_is_fine
from kubemolt.detect.revisions import Revisions
from kubemolt.engine.context import together


async def matching(
    cluster: Cluster, namespace: str, any_of: Iterable[Labels], *, metadata_only: bool = False
) -> list[Json]:
    asked = list(filter(None, any_of))
    widest = (each for each in asked if not any(other.items() < each.items() for other in asked))
    queries = set(map(selectors.as_query, widest))
    found = await together(cluster.find(PODS, namespace, query, metadata_only=metadata_only) for query in queries)
    return list({obj.uid(pod): pod for pods in found for pod in pods}.values())


async def of_revisions(cluster: Cluster, namespace: str, revisions: Revisions, children: list[Json]) -> list[Json]:
    """Every pod with one of these revisions' hashes. A twin workload's are among them."""
    hashes = {value for child in children for value in revisions.hash_of(child).values()}
    query = f"{revisions.kind.hash_label} in ({','.join(sorted(hashes))})"
    return await cluster.find(PODS, namespace, query) if hashes else []


def owned_by(replica_set: Json, pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if obj.controller_uid(pod) == obj.uid(replica_set)]


def label_changes(pod: Json, wanted: dict[str, str | None]) -> Json:
    return {key: value for key, value in wanted.items() if obj.labels(pod).get(key) != value}


async def patch_metadata(cluster: Cluster, dependent: Json, metadata: Json) -> None:
    """A pod or other dependent may go at any moment, and then needs nothing."""
    if any(metadata.values()):
        async with cluster.bulk, missing_is_fine():
            await cluster.patch(
                dependent, {"metadata": {k: v for k, v in metadata.items() if v}}, strategic=True, metadata_only=True
            )


async def label(cluster: Cluster, pods: list[Json], wanted: dict[str, str | None]) -> None:
    await together(patch_metadata(cluster, pod, {"labels": label_changes(pod, wanted)}) for pod in pods)


def disowning(dependent: Json) -> list[Json]:
    """The strategic merge patch of ownerReferences that removes the controller."""
    owner = obj.controller_uid(dependent)
    return [{"$patch": "delete", "uid": owner}] if owner else []
