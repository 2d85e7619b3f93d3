"""The RoleBinding that gives the operator its rights in a namespace.

The operator makes it itself, so that a label is all it takes to opt in. A policy allows that only where the label is.
"""

import asyncio

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CLUSTER_ROLES, NAMESPACES, ROLE_BINDINGS, SECRETS
from kubemolt.cluster.access import Right, has_right
from kubemolt.cluster.client import STRATEGIC, Cluster, missing_is_fine
from kubemolt.cluster.errors import UNREACHABLE, ApiError

PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 0)
_LABELS = {names.ACCESS: "true"}


def _pin_of(stored: Json) -> str:
    return f"{names.GROUP}/{obj.uid(stored)}"


class Grants:
    def __init__(self, cluster: Cluster, home: str) -> None:
        self._cluster = cluster
        self._home = home
        self._confirmed: set[str] = set()
        self._making: dict[str, asyncio.Task[str | None]] = {}

    async def ensure(self, namespace: str) -> None:
        """Wait until the rights are in force, if the namespace has opted in."""
        if namespace in self._confirmed:
            return
        live = await self._cluster.get(NAMESPACES, "", namespace)
        if live is None or obj.is_deleting(live) or not obj.mode(live):
            return
        # Those who ask at once share one attempt, so that admission never queues behind several.
        if namespace not in self._making:
            self._making[namespace] = asyncio.create_task(self._make(namespace))
            self._making[namespace].add_done_callback(lambda _: self._making.pop(namespace))
        if cause := await asyncio.shield(self._making[namespace]):
            raise ApiError(
                UNREACHABLE, f"the RoleBinding {names.NAME} in namespace {namespace} is not in force: {cause}"
            )
        self._confirmed.add(namespace)

    def forget(self, namespace: str) -> None:
        self._confirmed.discard(namespace)

    async def _make(self, namespace: str) -> str | None:
        """Returns why it failed."""
        binding = ROLE_BINDINGS.type_meta | {
            "metadata": {"name": names.NAME, "namespace": namespace, "labels": _LABELS},
            "roleRef": {"apiGroup": CLUSTER_ROLES.group, "kind": CLUSTER_ROLES.kind, "name": names.NAMESPACE_ROLE},
            "subjects": [{"kind": "ServiceAccount", "name": names.NAME, "namespace": self._home}],
        }
        cause = f"the ClusterRole {names.NAMESPACE_ROLE} is missing"
        # The policy sees the label, and the authorizer the binding, each a moment late.
        for pause in PAUSES:
            try:
                if (live := await self.read(namespace)) is None:
                    await self._cluster.create(binding)
                elif live.get("subjects") != binding["subjects"] or names.ACCESS not in obj.labels(live):
                    await self._cluster.patch(live, {"subjects": binding["subjects"], "metadata": {"labels": _LABELS}})
                if await has_right(self._cluster, None, Right("list", SECRETS, namespace)):
                    return None
            except ApiError as error:
                cause = str(error)
            await asyncio.sleep(pause)
        return cause

    async def read(self, namespace: str) -> Json | None:
        """Somebody else's binding of the same name is left alone."""
        live = await self._cluster.get(ROLE_BINDINGS, namespace, names.NAME)
        return live if obj.dig(live, "roleRef", "name") == names.NAMESPACE_ROLE else None

    async def exist(self, namespace: str) -> bool:
        return await self.read(namespace) is not None

    async def _patch(self, namespace: str, metadata: Json) -> None:
        path, headers = ROLE_BINDINGS.path(namespace, names.NAME), {"Content-Type": STRATEGIC}
        await self._cluster.request(
            "PATCH", path, {"fieldManager": names.FIELD_MANAGER}, {"metadata": metadata}, headers
        )

    async def pin(self, stored: Json) -> None:
        """A namespace that is being deleted would take the binding before the plan has removed its finalizers."""
        try:
            await self._patch(obj.namespace(stored), {"finalizers": [_pin_of(stored)]})
        except ApiError:
            binding = await self.read(obj.namespace(stored))
            if binding is None:
                self.forget(obj.namespace(stored))
            # One that is being deleted takes no finalizer, and is kept for as long as any plan runs.
            if binding is None or not obj.is_deleting(binding):
                raise

    async def unpin(self, stored: Json) -> None:
        async with missing_is_fine():
            await self._patch(obj.namespace(stored), {"$deleteFromPrimitiveList/finalizers": [_pin_of(stored)]})

    async def tell_leader_of_update(self, namespace: str) -> None:
        """It keeps the timers of held Services."""
        async with missing_is_fine():
            await self._patch(namespace, {"annotations": {names.UPDATE_SEEN: obj.now().isoformat()}})

    async def revoke(self, binding: Json) -> None:
        """This fails if a plan has begun since the binding was read."""
        if obj.finalizers(binding):
            binding = await self._cluster.patch(binding, {"metadata": {"finalizers": None}}, unchanged=True)
        await self._cluster.delete(binding, unchanged=True)
        self.forget(obj.namespace(binding))
