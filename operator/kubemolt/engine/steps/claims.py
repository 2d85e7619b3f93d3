"""Expands the claims whose template has grown. That cannot be undone, so it waits until the update has landed."""

import asyncio
import time
from contextlib import suppress

from kubemolt.api import objects as obj
from kubemolt.api import quantities
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, StepName
from kubemolt.api.resources import CLAIMS
from kubemolt.cluster.view import View, following
from kubemolt.engine.context import together
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Run
from kubemolt.planning.assessment import MAX_CLAIMS_NAMED

STALL_SECONDS = 120
_FAILURES = ("ControllerResizeError", "NodeResizeError")


def _expansions(run: Run, claims: list[Json]) -> list[tuple[Json, str]]:
    return run.migration.kind.expansions(run.migration.before, run.migration.after, claims)


async def expand_claims(run: Run) -> None:
    async def expand(claim: Json, size: str) -> None:
        if quantities.parse(quantities.storage(claim)) != quantities.parse(size):
            claim = await run.cluster.patch(claim, quantities.requesting(size), unchanged=True)
        await disclaim(run.cluster, claim, [])

    await together(expand(*each) for each in _expansions(run, await run.cluster.find(CLAIMS, run.namespace)))


def _has_grown(claim: Json, size: str) -> bool:
    """A file system grows when a pod next mounts it, which may be never."""
    capacity = quantities.parse(obj.dig(claim, "status", "capacity", "storage")) or 0
    return capacity >= (quantities.parse(size) or 0) or obj.has_condition(claim, "FileSystemResizePending")


async def await_claims(run: Run) -> None:
    view, itself = View(run.cluster, CLAIMS, run.namespace), View.of(run.cluster, run.record.plan)
    patience = time.monotonic() + STALL_SECONDS
    async with following(view, itself) as changed:
        while True:
            changed.clear()
            growing = _expansions(run, view.items)
            behind = [claim for claim, size in growing if not _has_grown(claim, size)]
            if not behind or any(map(obj.is_deleting, itself.items)):
                break
            failing = [claim for claim in behind if obj.has_condition(claim, *_FAILURES)]
            command = f"kubectl -n {run.namespace} describe pvc {obj.name((failing or behind)[0])}"
            progress = f"{len(growing) - len(behind)} of {len(growing)} volumes have grown"
            if time.monotonic() < patience and not failing:
                await run.record.report(Phase.RUNNING, StepName.AWAIT_CLAIMS, progress)
            else:
                await run.stall("ClaimsNotExpanded", f"{progress}, and the storage driver is behind. See: {command}")
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), left if (left := patience - time.monotonic()) > 0 else None)
    run.record.status.notes += [
        f"the file system of {obj.title(claim)} grows on its node, at the latest when a pod next mounts it"
        for claim, _ in growing
        if obj.has_condition(claim, "FileSystemResizePending")
    ][:MAX_CLAIMS_NAMED]
