"""Keeps the hash in the selectors of a Rollout's Services. Its controller strips that when it finds no Rollout."""

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import SERVICES
from kubemolt.detect.impact import steered_by
from kubemolt.detect.revisions import reservation
from kubemolt.engine import pods
from kubemolt.engine.context import together
from kubemolt.engine.run import Run


async def _services(run: Run) -> list[Json]:
    steers = run.migration.kind.steers_services
    return await run.cluster.find(SERVICES, run.namespace, metadata_only=True) if steers else []


async def _annotate(run: Run, services: list[Json], value: str | None) -> None:
    changes = {"annotations": {names.RESERVED_FOR: value}}
    await together(pods.patch_metadata(run.cluster, service, changes) for service in services)


async def protect(run: Run) -> None:
    """An admission policy guards the Services that carry the annotation."""
    target = run.snapshot.target
    await _annotate(run, steered_by(target, await _services(run)), reservation(target))


async def unprotect(run: Run) -> None:
    mark = reservation(run.snapshot.target)
    await _annotate(run, [s for s in await _services(run) if obj.annotations(s).get(names.RESERVED_FOR) == mark], None)
