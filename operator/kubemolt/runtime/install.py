"""Puts the CRD and the policies in place, or checks that they are."""

import asyncio
from collections.abc import Awaitable, Callable

from kubemolt.api import crd, names
from kubemolt.api.resources import NAMESPACES, PLANS, POLICY_BINDINGS
from kubemolt.cluster.client import Cluster
from kubemolt.engine.preflight import reservations_hold
from kubemolt.runtime.confinement import all_policies

READY_SECONDS = 60


class NotReady(Exception):
    pass


async def wait_until(check: Callable[[], Awaitable[bool]], otherwise: str) -> None:
    """The API server reports nowhere that it has loaded a webhook or a policy, so it has to be tried."""
    try:
        async with asyncio.timeout(READY_SECONDS):
            while not await check():
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise NotReady(otherwise) from None


async def apply_definitions(cluster: Cluster, home: str) -> None:
    for manifest in (NAMESPACES.type_meta | {"metadata": {"name": home}}, *all_policies(home), crd.definition()):
        await cluster.apply(manifest)
    await wait_until(lambda: _serves_plans(cluster), f"the API server does not serve {crd.NAME}")
    await wait_until(lambda: reservations_hold(cluster, home), f"{names.RESERVATION_POLICY} is not enforced")


async def _serves_plans(cluster: Cluster) -> bool:
    groups = await cluster.request("GET", "/apis")
    return any(group["name"] == PLANS.group for group in groups["groups"])


async def check_definitions(cluster: Cluster, home: str) -> None:
    """Helm creates policies after the operator, so they are given a moment."""

    async def are_there() -> bool:
        bindings = (each["metadata"]["name"] for each in all_policies(home) if each["kind"] == POLICY_BINDINGS.kind)
        found = await asyncio.gather(*(cluster.get(POLICY_BINDINGS, "", name) for name in bindings))
        return all(found) and await _serves_plans(cluster)

    await wait_until(are_there, f"the CRD {crd.NAME} or one of kubemolt's policies is missing. Install the chart")
