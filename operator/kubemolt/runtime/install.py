"""Puts the CRD, the policies and the webhooks in place, in an order that is safe at every moment."""

import asyncio
from collections.abc import Awaitable, Callable

from kubemolt.api import crd, names
from kubemolt.api.objects import Json
from kubemolt.api.resources import DEPLOYMENTS, MUTATING_WEBHOOKS, PLANS, VALIDATING_WEBHOOKS
from kubemolt.cluster.client import Cluster
from kubemolt.engine.preflight import PROBE_SPEC, refusal, reservations_hold
from kubemolt.runtime import policies, webhooks

READY_SECONDS = 60
PROBE_NAMESPACE = "default"


class NotReady(Exception):
    pass


async def _wait_until(check: Callable[[], Awaitable[bool]], otherwise: str) -> None:
    """The API server reports nowhere that it has loaded a webhook or a policy, so it has to be tried."""
    try:
        async with asyncio.timeout(READY_SECONDS):
            while not await check():
                await asyncio.sleep(0.05)
    except TimeoutError:
        raise NotReady(otherwise) from None


async def apply_definitions(cluster: Cluster) -> None:
    for manifest in (*policies.all_policies(), crd.definition()):
        await cluster.apply(manifest)
    await _wait_until(lambda: _serves_plans(cluster), f"the API server does not serve {crd.NAME}")


async def _serves_plans(cluster: Cluster) -> bool:
    groups = await cluster.request("GET", "/apis")
    return any(group["name"] == PLANS.group for group in groups["groups"])


async def check_definitions(cluster: Cluster) -> None:
    if not await _serves_plans(cluster):
        raise NotReady(f"the CRD {crd.NAME} is missing. Run: kubectl apply -f crds -f manifests")


async def register(cluster: Cluster, mutate: Json, validate: Json) -> None:
    """The validating webhook comes first: without it, a marker would be stored and the selector left as it was."""
    await cluster.apply(webhooks.validating(validate))
    metadata = {"name": "kubemolt-probe", "namespace": PROBE_NAMESPACE, "annotations": {names.MARKER: "probe"}}
    probe = DEPLOYMENTS.type_meta | {"metadata": metadata, "spec": PROBE_SPEC}

    async def is_called() -> bool:
        error = await refusal(cluster.create(probe, dry_run=True))
        return error is not None and not error.is_transient

    hint = "--local needs one that runs on this machine" if "url" in validate else "Check the Service kubemolt"
    await _wait_until(is_called, f"the API server cannot reach kubemolt's webhook. {hint}")
    await _wait_until(
        lambda: reservations_hold(cluster, PROBE_NAMESPACE),
        f"the policy {names.RESERVATION_POLICY} is missing. Run: kubectl apply -f manifests",
    )
    await cluster.apply(webhooks.mutating(mutate))


async def unregister(cluster: Cluster, mutate: Json) -> None:
    """Remove the webhooks, unless another process has taken them over."""
    for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        registered = await cluster.get(resource, "", names.NAME)
        if registered and registered["webhooks"][0]["clientConfig"]["caBundle"] == mutate["caBundle"]:
            await cluster.delete(registered, unchanged=True)
        elif registered:
            return
