"""Keeps Helm from pruning the CRDs of releases in namespaces that have opted in.

Helm reads the annotation from the live CRD, so the guard holds while kubemolt is down. Which release a CRD belongs to
is read from the CRD too, and never from a Secret.
"""

import asyncio
from collections.abc import Callable

import structlog

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS
from kubemolt.cluster.client import Cluster, missing_is_fine
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.view import View, following
from kubemolt.deployers import helm
from kubemolt.detect.releases import is_guarded
from kubemolt.engine.context import together

RETRY_SECONDS = 1
_HELMS = selectors.as_query(helm.MANAGED)

log = structlog.get_logger()


async def crds_of(cluster: Cluster, namespace: str) -> list[Json]:
    found = await cluster.find(CRDS, "", _HELMS, metadata_only=True)
    return [crd for crd in found if helm.namespace_of(crd) == namespace]


def _change(crd: Json) -> Json:
    if not obj.is_ignored(crd):
        return {} if is_guarded(crd) or obj.is_deleting(crd) else {helm.RESOURCE_POLICY: helm.KEEP}
    is_ours = obj.managers(crd, "f:metadata", "f:annotations", f"f:{helm.RESOURCE_POLICY}") == {names.FIELD_MANAGER}
    return {helm.RESOURCE_POLICY: None} if is_ours else {}


async def _write(cluster: Cluster, crd: Json, change: Json) -> None:
    if change:
        async with missing_is_fine():
            await cluster.patch(crd, {"metadata": {"annotations": change}})


async def before_healing(cluster: Cluster, workload: Json) -> None:
    """An upgrade that no longer fails goes on to prune, perhaps before the watch has caught up."""
    if helm.release_of(workload):
        await together(_write(cluster, crd, _change(crd)) for crd in await crds_of(cluster, obj.namespace(workload)))


def _outline(crd: Json) -> Json:
    identity = CRDS.type_meta | {"metadata": {"name": obj.name(crd), "uid": obj.uid(crd)}}
    return identity | {"release namespace": helm.namespace_of(crd), "change": _change(crd)}


class CrdGuard:
    def __init__(self, cluster: Cluster, has_opted_in: Callable[[str], bool]) -> None:
        self._cluster = cluster
        self._has_opted_in = has_opted_in
        self.news = asyncio.Event()

    async def run(self) -> None:
        view = View(self._cluster, CRDS, "", labels=_HELMS, outline=_outline)
        while True:
            try:
                async with following(view, changed=self.news):
                    while True:
                        self.news.clear()
                        due = (crd for crd in view.items if self._has_opted_in(crd["release namespace"]))
                        await together(_write(self._cluster, crd, crd["change"]) for crd in due)
                        await self.news.wait()
            except ApiError as error:
                log.warning("could not guard Helm's CRDs", cause=str(error))
                await asyncio.sleep(RETRY_SECONDS)
