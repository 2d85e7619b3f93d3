"""Custody of a Service's EndpointSlices.

Their controller deletes those that have lost their owner, and makes none for a Service that is being deleted. It
leaves alone those of another manager, which proxies and DNS go on reading.
"""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import ENDPOINT_SLICES
from kubemolt.cluster.view import View, until
from kubemolt.engine import pods, slices
from kubemolt.engine.context import together
from kubemolt.engine.custody.base import Custody
from kubemolt.engine.run import Run


async def _pass(run: Run, giver: str, taker: str) -> None:
    found = await run.cluster.find(ENDPOINT_SLICES, run.namespace, slices.query(run.snapshot.target, giver))
    await together(pods.patch_metadata(run.cluster, each, {"labels": {slices.MANAGED_BY: taker}}) for each in found)


class Endpoints(Custody):
    async def reserve(self, run: Run, live: Json) -> None:
        await _pass(run, slices.CONTROLLER, names.GROUP)

    async def unreserve(self, run: Run) -> None:
        await _pass(run, names.GROUP, slices.CONTROLLER)

    async def attach(self, run: Run, live: Json) -> None:
        """The controller deletes the old ones once they are its own again."""
        built = View(run.cluster, ENDPOINT_SLICES, run.namespace, labels=slices.query(live))
        await until(lambda: not obj.selector(live) or obj.uid(live) in map(obj.controller_uid, built.items), built)
        await self.unreserve(run)
