"""One look at a cluster by somebody who may not see all of it."""

import asyncio
from collections import defaultdict
from collections.abc import Collection

from kubernetes.aio.client.api_client import ApiClient

from kubemolt.api.objects import Json
from kubemolt.api.resources import PLANS, Resource
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.credentials import Credentials
from kubemolt.cluster.errors import ApiError

MAX_NAMED = 5


class Reading(Cluster):
    """Each list is read once."""

    def __init__(self, api: ApiClient, credentials: Credentials) -> None:
        super().__init__(api, credentials)
        self._lists: dict[tuple[Resource, str, str, bool], asyncio.Task[list[Json]]] = {}
        self.expendable: Collection[Resource] = ()
        """These count as empty where the caller may not list them."""
        self.unseen: defaultdict[Resource, set[str]] = defaultdict(set)
        """The namespaces in which the caller may not list each resource. An empty name stands for all."""
        self.denials: set[str] = set()
        """The API server's words for any other request that the caller may not make."""

    async def find(
        self, resource: Resource, namespace: str, labels: str = "", *, metadata_only: bool = False
    ) -> list[Json]:
        key = resource, namespace, labels, metadata_only
        if key not in self._lists:
            self._lists[key] = asyncio.create_task(super().find(*key[:3], metadata_only=metadata_only))
        try:
            return await asyncio.shield(self._lists[key])
        except ApiError as error:
            if resource == PLANS and await self.means_absence(error, resource):
                return []
            if error.is_forbidden:
                self.unseen[resource].add(namespace)
                if resource in self.expendable:
                    return []
            raise

    @property
    def gaps(self) -> list[str]:
        """What the caller's rights kept from view."""
        found = []
        for resource, places in sorted(self.unseen.items(), key=lambda each: each[0].plural):
            named = ", ".join(sorted(places)[:MAX_NAMED]) + f" and {len(places) - MAX_NAMED} more" * (
                len(places) > MAX_NAMED
            )
            found.append(
                f"you may not list {resource.plural} {'across the cluster' if '' in places else f'in {named}'}"
            )
        return found + sorted(each for each in self.denials if "cannot list" not in each)[:MAX_NAMED]

    def forget(self, namespace: str) -> None:
        self._lists = {key: task for key, task in self._lists.items() if key[1] != namespace}
