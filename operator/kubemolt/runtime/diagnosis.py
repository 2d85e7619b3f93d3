"""Checks an install from outside, by reads and dry runs."""

import asyncio
import base64
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from typing import Literal

from kubemolt import kinds
from kubemolt.api import crd, names, plan
from kubemolt.api import objects as obj
from kubemolt.api.resources import CRDS, LEASES, MUTATING_WEBHOOKS, NAMESPACES, PLANS, VALIDATING_WEBHOOKS
from kubemolt.api.values import contains
from kubemolt.cluster import certificates
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import UNREACHABLE, ApiError
from kubemolt.cluster.lease import RENEW_SECONDS
from kubemolt.cluster.view import View, until
from kubemolt.detect import drift
from kubemolt.engine import presence
from kubemolt.engine.admission import REFUSED
from kubemolt.engine.context import together
from kubemolt.engine.grants import Grants
from kubemolt.engine.preflight import reservations_hold
from kubemolt.runtime.confinement import all_policies

OLDEST_MINOR = 30
MAX_NAMESPACES_TRIED = 20
_INSTALL = "Install or upgrade the chart, as the README says"
_PROBE_KEY = f"{names.GROUP}/probe"


@dataclass(frozen=True)
class Result:
    check: str
    state: Literal["ok", "warning", "failed", "skipped"]
    message: str


class _Found(Exception):
    def __init__(self, message: str, state: Literal["warning", "failed", "skipped"] = "failed") -> None:
        super().__init__(message)
        self.state = state


async def _result(name: str, check: Awaitable[str]) -> Result:
    try:
        return Result(name, "ok", await check)
    except _Found as found:
        return Result(name, found.state, str(found))
    except ApiError as error:
        if error.is_unauthorized or error.code == UNREACHABLE:
            raise
        return Result(name, "skipped" if error.lacks_right else "failed", str(error))


class Diagnosis:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._home = names.NAME
        self._opted_in: list[str] = []

    async def results(self, namespace: str | None) -> AsyncIterator[Result]:
        """With a namespace, only that one is tried, and it has to be served."""
        yield await _result("Kubernetes", self._version())
        yield await _result("CRD", self._definition())
        yield await _result("Webhooks", self._webhooks())
        yield await _result("Policies", self._policies(namespace))
        yield await _result("Operator", self._operator())
        yield await _result("Admission", self._admission(namespace or self._home))
        yield await _result("Namespaces", self._namespaces(namespace))
        for result in await together(
            _result(f"Namespace {name}", self._migration(name)) for name in self._opted_in[:MAX_NAMESPACES_TRIED]
        ):
            yield result
        yield await _result("Plans", self._plans(namespace or ""))

    async def _version(self) -> str:
        version = await self._cluster.request("GET", "/version")
        if int(version["minor"].rstrip("+")) < OLDEST_MINOR:
            raise _Found(f"{version['gitVersion']} is older than 1.{OLDEST_MINOR}, which kubemolt needs")
        return f"{version['gitVersion']} at {self._cluster.server}"

    async def _definition(self) -> str:
        if not await self._cluster.serves(PLANS):
            raise _Found(f"{crd.NAME} is missing. {_INSTALL}")
        wanted = crd.definition()["spec"]
        # Kubernetes 1.30 drops these.
        wanted = wanted | {"versions": [obj.without(each, "selectableFields") for each in wanted["versions"]]}
        if not contains(obj.dig(await self._cluster.get(CRDS, "", crd.NAME), "spec"), wanted):
            raise _Found(f"{crd.NAME} is not that of this command's version", "warning")
        return f"{crd.NAME} is served"

    async def _webhooks(self) -> str:
        found = await together(
            self._cluster.get(each, "", names.NAME) for each in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
        )
        clients = [each["webhooks"][0]["clientConfig"] for each in found if each and each.get("webhooks")]
        if len(clients) < len(found):
            raise _Found(f"they are not registered, which the operator does when it starts. {_INSTALL}")
        self._home = obj.dig(clients[0], "service", "namespace", default=self._home)
        if not all(certificates.bundle(base64.b64decode(each.get("caBundle", ""))) for each in clients):
            raise _Found("their certificates have expired. The operator renews them while it runs")
        return "both are registered, with a valid certificate"

    async def _policies(self, namespace: str | None) -> str:
        wanted = all_policies(self._home)
        found = await together(map(self._cluster.reread, wanted))
        if missing := sorted({obj.name(each) for each, live in zip(wanted, found, strict=True) if live is None}):
            raise _Found(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing. {_INSTALL}")
        if not await reservations_hold(self._cluster, namespace or self._home):
            raise _Found(f"the API server does not enforce {names.RESERVATION_POLICY}")
        if changed := sorted(
            {
                obj.name(each)
                for each, live in zip(wanted, found, strict=True)
                if not contains(obj.dig(live, "spec"), each["spec"])
            }
        ):
            raise _Found(f"{', '.join(changed)} differs from this command's version", "warning")
        return f"all {len(wanted) // 2} are in place"

    async def _operator(self) -> str:
        leader, pods = await self._cluster.get(LEASES, self._home, names.NAME), f"See: kubectl -n {self._home} get pods"
        if leader is None:
            raise _Found(f"no replica leads. {pods}")
        # A renewal is looked for, since this machine's clock need not agree with the operator's.
        view = View.of(self._cluster, leader)
        try:
            await asyncio.wait_for(
                until(lambda: any(obj.version(each) != obj.version(leader) for each in view.items), view),
                2 * RENEW_SECONDS,
            )
        except TimeoutError:
            raise _Found(f"{leader['spec']['holderIdentity']} has stopped renewing its Lease. {pods}") from None
        return f"{leader['spec']['holderIdentity']} leads"

    async def _admission(self, namespace: str) -> str:
        error = await presence.probe(self._cluster, namespace)
        if error is None:
            raise _Found("the API server does not call the validating webhook")
        if presence.VALIDATING_WEBHOOK not in str(error):
            raise error
        if names.MARKER not in str(error):
            raise _Found(f"the API server cannot reach the operator: {error}")
        return "the API server reaches the operator"

    async def _namespaces(self, only: str | None) -> str:
        found = (
            [await self._cluster.get(NAMESPACES, "", only)]
            if only
            else await self._cluster.find(NAMESPACES, "", names.MODE)
        )
        self._opted_in = [obj.name(each) for each in found if each and obj.mode(each) and not obj.is_deleting(each)]
        if wrong := [
            obj.name(each) for each in found if each and names.MODE in obj.labels(each) and not obj.mode(each)
        ]:
            raise _Found(
                f"the label {names.MODE} of {', '.join(wrong)} is neither auto nor plan. Run: kubemolt enable "
                f"{' '.join(wrong)}"
            )
        if not self._opted_in:
            raise _Found(
                f"{only or 'none'} has {'not ' * bool(only)}opted in. Run: kubemolt enable {only or 'NAMESPACE'}",
                "failed" if only else "warning",
            )
        return f"{len(self._opted_in)} opted in" + f", and the first {MAX_NAMESPACES_TRIED} are tried" * (
            len(self._opted_in) > MAX_NAMESPACES_TRIED
        )

    async def _migration(self, namespace: str) -> str:
        """Both webhooks, the operator's rights and its preflight, on a workload that is there."""
        cluster = self._cluster
        if not await Grants(cluster, self._home).exist(namespace):
            raise _Found(
                f"the operator has not made its RoleBinding. See: kubectl -n {self._home} logs deployment/{names.NAME}"
            )
        for kind in kinds.WORKLOADS:
            for live in await cluster.find(kind.resource, namespace):
                if not drift.is_exempt(live):
                    added = {_PROBE_KEY: "true"}
                    changes = {
                        "spec": {"selector": {"matchLabels": added}, "template": {"metadata": {"labels": added}}}
                    }
                    try:
                        answer = await cluster.patch(live, changes, dry_run=True, manager=names.COMMAND_MANAGER)
                    except ApiError as error:
                        if error.code != REFUSED:
                            raise
                        raise _Found(f"the operator answers, and would refuse: {error}", "warning") from None
                    if names.MARKER not in obj.annotations(answer):
                        raise _Found(
                            f"a dry run that changes the selector of {obj.title(live)} did not reach the operator"
                        )
                    return f"a dry run that changes the selector of {obj.title(live)} passes"
        raise _Found("the operator has its rights, and there is no workload to try", "skipped")

    async def _plans(self, namespace: str) -> str:
        plans = await self._cluster.find(PLANS, namespace) if await self._cluster.serves(PLANS) else []
        if waiting := [
            each for each in plans if plan.phase_of(each) not in plan.FINISHED and obj.has_condition(each, "Stalled")
        ]:
            raise _Found(
                f"{len(waiting)} of {len(plans)} wait for somebody. See: kubemolt status "
                f"{f'-n {namespace}' if namespace else '-A'}",
                "warning",
            )
        return f"none of {len(plans)} waits for anybody"
