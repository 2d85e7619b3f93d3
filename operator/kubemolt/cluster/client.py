"""Reads and writes Kubernetes objects as plain JSON."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import orjson

from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.transport import JSON, REQUEST_SECONDS, Transport

PAGE_SIZE = 500
WATCH_SECONDS = 600

STRATEGIC = "application/strategic-merge-patch+json"
MERGE = "application/merge-patch+json"
_METADATA_ONLY = JSON + ";as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_WRITE = {"fieldManager": names.FIELD_MANAGER}


@dataclass(frozen=True)
class Listing:
    items: list[Json]
    version: str


def _dry(dry_run: bool) -> Json:
    return {"dryRun": "All"} if dry_run else {}


def path_of(target: Json, subresource: str = "") -> str:
    return resources.of_kind(target["kind"]).path(obj.namespace(target), obj.name(target), subresource)


class Cluster(Transport):
    async def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        try:
            return await self.request("GET", resource.path(namespace, name))
        except ApiError as error:
            if error.is_missing:
                return None
            raise

    async def reread(self, target: Json) -> Json | None:
        """Whatever has this object's name now, which may be another object."""
        return await self.get(resources.of_kind(target["kind"]), obj.namespace(target), obj.name(target))

    async def refresh(self, target: Json) -> Json | None:
        """This very object, if it still exists."""
        live = await self.reread(target)
        return live if live and obj.uid(live) == obj.uid(target) else None

    async def pages(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = "", *, metadata_only: bool = False
    ) -> AsyncIterator[Listing]:
        query: Json = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE_SIZE}
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        while True:
            page = await self.request("GET", resource.path(namespace), query, headers=headers)
            type_meta, query["continue"] = resource.type_meta, page["metadata"].get("continue")
            yield Listing([item | type_meta for item in page.get("items") or []], page["metadata"]["resourceVersion"])
            if not query["continue"]:
                return

    async def listing(
        self, resource: Resource, namespace: str, labels: str = "", fields: str = "", *, metadata_only: bool = False
    ) -> Listing:
        pages = [page async for page in self.pages(resource, namespace, labels, fields, metadata_only=metadata_only)]
        return Listing([item for page in pages for item in page.items], pages[-1].version)

    async def find(
        self, resource: Resource, namespace: str, labels: str = "", *, metadata_only: bool = False
    ) -> list[Json]:
        try:
            return (await self.listing(resource, namespace, labels, metadata_only=metadata_only)).items
        except ApiError as error:
            if resource.is_optional and await self.means_absence(error, resource):
                return []
            raise

    async def served(self, root: str) -> list[Json]:
        """The resources of a group and version. Anybody may ask."""
        async with missing_is_fine():
            return [each for each in (await self.request("GET", root))["resources"] if "/" not in each["name"]]
        return []

    async def serves(self, resource: Resource) -> bool:
        return any(each["name"] == resource.plural for each in await self.served(resource.root))

    async def means_absence(self, error: ApiError, resource: Resource) -> bool:
        """Whether a list failed because the cluster has no such resource. Rights are checked before that is."""
        return error.is_missing or (error.is_forbidden and not await self.serves(resource))

    async def watch(
        self,
        resource: Resource,
        namespace: str,
        since: str,
        labels: str = "",
        fields: str = "",
        *,
        metadata_only: bool = False,
    ) -> AsyncIterator[Json]:
        query = {"labelSelector": labels, "fieldSelector": fields, "resourceVersion": since, "watch": "true"}
        query |= {"allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        path, headers = resource.path(namespace), {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        async with self._exchange("GET", path, query, None, headers, WATCH_SECONDS + 30) as response:
            async for line in response.content:
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event

    async def create(self, manifest: Json, *, dry_run: bool = False) -> Json:
        path = resources.of_kind(manifest["kind"]).path(obj.namespace(manifest))
        return await self.request("POST", path, _WRITE | _dry(dry_run), manifest)

    async def apply(self, manifest: Json, manager: str = names.FIELD_MANAGER) -> Json:
        headers = {"Content-Type": "application/apply-patch+yaml"}
        return await self.request(
            "PATCH", path_of(manifest), {"fieldManager": manager, "force": "true"}, manifest, headers
        )

    async def update(self, target: Json, *, dry_run: bool = False) -> Json:
        query = _WRITE | _dry(dry_run) | {"fieldValidation": "Strict"}
        return await self.request("PUT", path_of(target), query, target)

    async def try_update(self, target: Json) -> Json:
        """A dry run against whatever version is current. A custom resource insists on being told which that is."""
        live = await self.reread(target) if resources.of_kind(target["kind"]).is_optional else None
        return await self.update(obj.with_metadata(target, resourceVersion=live and obj.version(live)), dry_run=True)

    async def patch(
        self,
        target: Json,
        changes: Json,
        *,
        unchanged: bool = False,
        strategic: bool = False,
        subresource: str = "",
        dry_run: bool = False,
        manager: str = names.FIELD_MANAGER,
        metadata_only: bool = False,
    ) -> Json:
        """Patch this very object, never a namesake. With `unchanged`, only at the version that was read."""
        expected = {"uid": obj.uid(target)} | ({"resourceVersion": obj.version(target)} if unchanged else {})
        body = changes | {"metadata": changes.get("metadata", {}) | expected}
        query, headers = {"fieldManager": manager} | _dry(dry_run), {"Content-Type": STRATEGIC if strategic else MERGE}
        headers |= {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        return await self.request("PATCH", path_of(target, subresource), query, body, headers)

    async def try_patch(self, target: Json, changes: Json) -> Json:
        return await self.patch(target, changes, strategic=target["kind"] == resources.PODS.kind, dry_run=True)

    async def remove_finalizer(self, target: Json, *, unchanged: bool = False) -> Json:
        if names.FINALIZER in obj.finalizers(target):
            async with missing_is_fine():
                changes = {"metadata": {"finalizers": obj.others_finalizers(target)}}
                return await self.patch(target, changes, unchanged=unchanged)
        return target

    async def evict(self, pod: Json, *, dry_run: bool = False) -> None:
        """Answers 429 while a disruption budget forbids it, with a Retry-After too long to sit out."""
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": obj.name(pod)}}
        options = {"preconditions": {"uid": obj.uid(pod), "resourceVersion": obj.version(pod)}}
        path, body = path_of(pod, "eviction"), eviction | {"deleteOptions": options}
        async with (
            missing_is_fine(),
            self._slots,
            self._exchange("POST", path, _dry(dry_run), body, {}, REQUEST_SECONDS),
        ):
            pass

    async def delete(
        self, target: Json, *, unchanged: bool = False, orphan: bool = False, dry_run: bool = False
    ) -> None:
        expected = {"uid": obj.uid(target)} | ({"resourceVersion": obj.version(target)} if unchanged else {})
        options = {
            "preconditions": expected,
            "propagationPolicy": "Orphan" if orphan else "Background",
            "dryRun": ["All"] if dry_run else [],
        }
        async with missing_is_fine():
            await self.request("DELETE", path_of(target), body=options)


@asynccontextmanager
async def missing_is_fine() -> AsyncIterator[None]:
    try:
        yield
    except ApiError as error:
        if not error.is_missing:
            raise
