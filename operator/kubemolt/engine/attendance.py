"""Runs plans in the command line's own process, with its caller's credentials, where no operator serves."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from kubemolt import kinds
from kubemolt.api import names, plan, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Spec
from kubemolt.api.resources import LEASES, PLANS, PODS, SERVICES
from kubemolt.cluster.access import Right
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View, following
from kubemolt.engine import strategies
from kubemolt.engine.approval import blocking
from kubemolt.engine.context import Context, Settings, cancel, process_identity, together
from kubemolt.engine.grants import Grants
from kubemolt.engine.hold_keeper import HoldKeeper
from kubemolt.engine.record import Draft
from kubemolt.engine.supervisor import Supervisor

# As long as the operator gives a swap when it is stopped.
FINISH_SECONDS = 30
_WATCH = ("list", "watch")


class _CallersRights(Grants):
    async def ensure(self, namespace: str) -> None:
        pass

    async def exist(self, namespace: str) -> bool:
        return True

    async def pin(self, stored: Json) -> None:
        pass

    async def unpin(self, stored: Json) -> None:
        pass


class Attended(Context):
    """The caller's word stands in for the namespace's label, and approves nothing by itself."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, Settings(process_identity(), names.NAME))
        self.grants = _CallersRights(cluster, names.NAME)
        self.leadership.assume()

    async def mode_of(self, namespace: str) -> str:
        return names.PLAN


async def draft(context: Attended, manifest: Json) -> Json:
    """The plan with the preview that it would get. Nothing is written, and no CRD is needed."""
    spec = Spec.model_validate(manifest["spec"]).to_json()
    record = Draft(context.cluster, obj.with_metadata(manifest, generation=1) | {"spec": spec})
    async with blocking(record):
        await strategies.of(record.plan).review(context, record)
    return record.plan


def rights_for(stored: Json) -> list[Right]:
    """What running it takes beside the writes that its review tries. To miss one in mid-run would stall it."""
    namespace, target = obj.namespace(stored), resources.of_kind(stored["spec"]["target"]["kind"])
    needed = {
        PLANS: (*_WATCH, "get", "create", "patch", "delete"),
        LEASES: (*_WATCH, "get", "create", "patch", "delete"),
        SERVICES: _WATCH,
        PODS: _WATCH,
        resources.ENDPOINT_SLICES: _WATCH,
        target: (*_WATCH, "get", "create", "update", "patch", "delete"),
    }
    rights = [Right(verb, resource, namespace) for resource, verbs in needed.items() for verb in verbs]
    rights.append(Right("patch", PLANS, namespace, subresource="status"))
    if not plan.retires(stored):
        kind = kinds.of(stored["spec"]["target"])
        rights += [Right(verb, kind.children, namespace) for verb in (*_WATCH, "patch")]
        rights += [Right("patch", target, namespace, subresource="status")] * kind.has_memory
    elif "pods" in obj.dig(stored, "status", "touches", default=[]):
        rights.append(Right("create", PODS, namespace, subresource="eviction"))
    return list(dict.fromkeys(rights))


@asynccontextmanager
async def attending(context: Attended, namespace: str, marks: Collection[str]) -> AsyncIterator[None]:
    """Run the plans whose label has one of these values, and keep their Services."""
    supervisor, keeper = Supervisor(context), HoldKeeper(context)
    plans = View(context.cluster, PLANS, namespace, labels=f"{names.ATTENDED} in ({','.join(marks)})")
    held = View(context.cluster, SERVICES, namespace, labels=names.HELD)

    async def pass_on(changed: asyncio.Event) -> None:
        while True:
            changed.clear()
            for stored in plans.items:
                supervisor.notice(stored)
            for service in held.items[:1]:
                await keeper.notice(service, deleted=False)
            await changed.wait()

    async with following(plans, held) as changed:
        passing = asyncio.create_task(pass_on(changed))
        try:
            yield
        finally:
            await supervisor.finish_swaps(FINISH_SECONDS)
            await cancel([passing])
            await together([supervisor.stop(), keeper.stop()])
