"""Takes kubemolt out of a cluster's workloads, so that its manifests can be deleted."""

import asyncio
import signal
from datetime import timedelta

import structlog

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.resources import DEPLOYMENTS, PLANS, PODS, ROLE_BINDINGS, SERVICES
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View, until
from kubemolt.engine import departures
from kubemolt.engine.context import Settings, together
from kubemolt.engine.engine import Engine
from kubemolt.runtime.registration import REMOVAL_ORDER

log = structlog.get_logger()


class Unfinished(Exception):
    pass


async def uninstall(settings: Settings, timeout: timedelta, kubeconfig: str | None, context: str | None) -> None:
    """The operator is stopped first, since it would register its webhooks again. This process finishes its work."""
    async with Cluster.connect(kubeconfig, context) as cluster:
        operator = await cluster.get(DEPLOYMENTS, settings.home, names.NAME)
        try:
            async with asyncio.timeout(timeout.total_seconds()) as limit:
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, limit.reschedule, 0)
                if operator:
                    await cluster.patch(operator, {"spec": {"replicas": 0}})
                    pods = View(cluster, PODS, settings.home, labels=selectors.describe(obj.selector(operator)))
                    await until(lambda: all(map(obj.has_finished, pods.items)), pods)
                await _leave(cluster, settings)
        except BaseException as error:
            if operator:
                await cluster.patch(operator, {"spec": {"replicas": obj.replicas(operator) or 1}})
            if not isinstance(error, TimeoutError):
                raise
            busy = [f"{obj.namespace(p)}/{obj.name(p)}" for p in await cluster.find(PLANS, "") if departures.is_busy(p)]
            cause = f"these MigrationPlans have not finished: {', '.join(busy)}" if busy else "time ran out"
            raise Unfinished(f"kubemolt stays installed, because {cause}. See: kubectl get migrationplans -A") from None


async def _leave(cluster: Cluster, settings: Settings) -> None:
    for resource in REMOVAL_ORDER:
        if registered := await cluster.get(resource, "", names.NAME):
            await cluster.delete(registered)
    engine = Engine(cluster, settings)
    try:
        plans, services = await cluster.find(PLANS, ""), await cluster.find(SERVICES, "", names.HELD)
        concerned = {*map(obj.namespace, filter(departures.is_busy, plans)), *map(obj.namespace, services)}
        await together(map(engine.context.grants.ensure, concerned))
        namespaces = concerned & set(map(obj.namespace, await cluster.find(ROLE_BINDINGS, "", names.ACCESS)))
        busy = [each for each in plans if departures.is_busy(each) and obj.namespace(each) in namespaces]
        held = [each for each in services if obj.namespace(each) in namespaces]
        for stored in busy:
            if obj.dig(stored, "status", "startedAt") or obj.dig(stored, "status", "finishedAt"):
                engine.supervisor.notice(stored)
        await together(engine.keeper.notice(service, deleted=False) for service in held)
        await together(departures.drain(engine.context, namespace) for namespace in namespaces)
    finally:
        await engine.stop()
    await together(map(engine.context.grants.revoke, await cluster.find(ROLE_BINDINGS, "", names.ACCESS)))
    log.info("no plan runs and no Service is held; the webhooks and RoleBindings are gone")
