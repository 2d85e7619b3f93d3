"""Runs plans in the command line's own process, with its caller's credentials, where no operator serves."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from kubemolt import kinds
from kubemolt.api import names, plan, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, Spec, Status, StepName
from kubemolt.api.resources import LEASES, MUTATING_WEBHOOKS, PLANS, PODS, SERVICES
from kubemolt.cluster.access import Right
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View, following, until
from kubemolt.engine import strategies
from kubemolt.engine.approval import blocking
from kubemolt.engine.context import Context, Settings, cancel, process_identity, together
from kubemolt.engine.grants import Grants
from kubemolt.engine.hold_keeper import HoldKeeper
from kubemolt.engine.record import Draft, Record
from kubemolt.engine.supervisor import Supervisor

# Nothing takes over from this process, so it waits even for pods that stop slowly.
FINISH_SECONDS = 600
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
    return await _review(context, Draft(context.cluster, obj.with_metadata(manifest, generation=1) | {"spec": spec}))


async def preview(context: Attended, stored: Json) -> Json:
    """For a plan that is not approved."""
    return await _review(context, Record(context.cluster, stored))


async def _review(context: Attended, record: Record) -> Json:
    async with blocking(record):
        await strategies.of(record.plan).review(context, record)
    return record.plan


# What the policy on a plan's status asks for. Whoever writes that decides what a later run does with its own rights.
ADMINISTRATORS = Right("patch", MUTATING_WEBHOOKS, "", names.NAME)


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


def _must_go_on(status: Status) -> bool:
    """To stop here would leave a workload frozen, missing or without pods."""
    is_retiring = status.next_step is not None and status.next_step.name == StepName.RETIRE_SOURCE
    return is_retiring or status.has_yet_to(StepName.REPLACE, StepName.STOP_OLD_PODS)


@asynccontextmanager
async def attending(
    context: Attended, namespace: str, marks: Collection[str], on_lingering: Callable[[], None]
) -> AsyncIterator[None]:
    """Run the plans whose label has one of these values, and keep their Services and no others."""
    query = f"{names.ATTENDED} in ({','.join(marks)})"
    plans = View(context.cluster, PLANS, namespace, labels=query)
    held = View(context.cluster, SERVICES, namespace, labels=names.HELD)

    def is_theirs(service: Json) -> bool:
        return any(obj.name(service) in obj.dig(each, "status", "services", default=[]) for each in plans.items)

    supervisor, keeper = Supervisor(context), HoldKeeper(context, is_theirs)

    async def pass_on(changed: asyncio.Event) -> None:
        while True:
            changed.clear()
            for stored in plans.items:
                supervisor.notice(stored)
            for service in list(filter(is_theirs, held.items))[:1]:
                await keeper.notice(service, deleted=False)
            await changed.wait()

    async with following(plans, held) as changed:
        passing = asyncio.create_task(pass_on(changed))
        try:
            yield
            # A Rollout's plan, which follows its Deployment's, can end later.
            marked = View(context.cluster, PLANS, namespace, labels=query)
            await until(lambda: not any(plan.phase_of(each) == Phase.RUNNING for each in marked.items), marked)
        finally:
            if any(map(_must_go_on, supervisor.running)):
                on_lingering()
            deadline = time.monotonic() + FINISH_SECONDS
            while any(map(_must_go_on, supervisor.running)) and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            await cancel([passing])
            await together([supervisor.stop(), keeper.stop()])
