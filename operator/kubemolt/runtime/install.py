"""Puts the CRD and the policies in place, or checks that they are."""

import asyncio
from collections.abc import Awaitable, Callable

from kubemolt.api import crd, names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import NAMESPACES, PLANS, POLICY_BINDINGS
from kubemolt.cluster.client import Cluster
from kubemolt.deployers import helm
from kubemolt.engine.preflight import reservations_hold
from kubemolt.runtime.confinement import all_policies
from kubemolt.runtime.policies import safeguards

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
    await _apply(
        cluster, home, [NAMESPACES.type_meta | {"metadata": {"name": home}}, *all_policies(home), crd.definition()]
    )


def _for_plans() -> list[Json]:
    """Marked as the chart's, so that installing it takes them over."""
    release = dict.fromkeys(("meta.helm.sh/release-name", "meta.helm.sh/release-namespace"), names.NAME)
    return [
        obj.with_metadata(each, labels=helm.MANAGED, annotations=release) for each in (*safeguards(), crd.definition())
    ]


async def missing_for_plans(cluster: Cluster) -> list[Json]:
    """What the command line has to install before it can run a plan."""
    return [each for each in _for_plans() if await cluster.reread(each) is None]


async def install_for_plans(cluster: Cluster, namespace: str) -> None:
    """Under Helm's name, since Helm 4 would conflict with any other."""
    await _apply(cluster, namespace, await missing_for_plans(cluster), "helm")


async def _apply(cluster: Cluster, namespace: str, manifests: list[Json], manager: str = names.FIELD_MANAGER) -> None:
    for manifest in manifests:
        await cluster.apply(manifest, manager)
    await wait_until(lambda: cluster.serves(PLANS), f"the API server does not serve {crd.NAME}")
    await wait_until(lambda: reservations_hold(cluster, namespace), f"{names.RESERVATION_POLICY} is not enforced")


async def check_definitions(cluster: Cluster, home: str) -> None:
    """Helm creates policies after the operator, so they are given a moment."""

    async def are_there() -> bool:
        bindings = (each["metadata"]["name"] for each in all_policies(home) if each["kind"] == POLICY_BINDINGS.kind)
        found = await asyncio.gather(*(cluster.get(POLICY_BINDINGS, "", name) for name in bindings))
        return all(found) and await cluster.serves(PLANS)

    await wait_until(are_there, f"the CRD {crd.NAME} or one of kubemolt's policies is missing. Install the chart")
