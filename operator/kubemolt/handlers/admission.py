"""Kopf's admission handlers."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import kopf

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import DEPLOYMENTS, SERVICES, Resource
from kubemolt.cluster.errors import ApiError
from kubemolt.engine.admission import REFUSED, TRY_AGAIN, Refused, Update
from kubemolt.engine.admit_service import admit_service
from kubemolt.engine.admit_workload import admit_workload
from kubemolt.engine.heal import heal
from kubemolt.engine.supervisor import Supervisor

MUTATE = "mutate"
VALIDATE = "validate"
# Kopf gives handlers none of the request's options, so the server passes what they need as headers.
FIELD_MANAGER_HEADER = "field-manager"
KEY_HEADER = "key"
SECONDS_HEADER = "seconds"


def handled_as(kind: str) -> Json:
    """Every workload goes to the Deployment's handlers. Kopf refuses a kind until it has discovered its CRD."""
    resource = SERVICES if kind == SERVICES.kind else DEPLOYMENTS
    return {"group": resource.group, "version": resource.version, "resource": resource.plural}


@contextmanager
def _update(arguments: Json) -> Iterator[Update]:
    update = Update(
        wanted=dict(arguments["new"]),
        live=dict(arguments["old"] or {}),
        user=dict(arguments["userinfo"]),
        manager=arguments["headers"][FIELD_MANAGER_HEADER],
        dry_run=arguments["dryrun"],
        seconds_left=float(arguments["headers"][SECONDS_HEADER]),
        key=arguments["headers"][KEY_HEADER],
        warnings=arguments["warnings"],
    )
    try:
        yield update
    except Refused as refused:
        raise kopf.AdmissionError(str(refused), code=refused.code) from None
    except ApiError as error:
        code = TRY_AGAIN if error.is_conflict or error.is_transient else REFUSED
        raise kopf.AdmissionError(f"kubemolt could not handle {obj.title(update.wanted)}: {error}", code) from None


def register(registry: kopf.OperatorRegistry, supervisor: Supervisor) -> None:
    cluster, timers, grants = supervisor.context.cluster, supervisor.context.hold_timers, supervisor.context.grants

    def mutating(resource: Resource, admit: Callable[[Update], Awaitable[Json]]) -> None:
        @kopf.on.mutate(resource.group, resource.version, resource.plural, id=MUTATE, registry=registry)
        async def mutate(**arguments: Any) -> None:
            with _update(arguments) as update:
                try:
                    await grants.ensure(obj.namespace(update.live))
                except ApiError as error:
                    # As if kubemolt were down.
                    update.warnings.append(f"kubemolt cannot act: {error}")
                    return
                admitted = await admit(update)
            arguments["patch"].fns.append(lambda body: body.update(admitted))

    async def validate(**arguments: Any) -> None:
        with _update(arguments) as update:
            await heal(supervisor, update)

    mutating(SERVICES, lambda update: admit_service(cluster, update, timers.of(obj.namespace(update.live))))
    mutating(DEPLOYMENTS, lambda update: admit_workload(cluster, update))
    for each in (SERVICES, DEPLOYMENTS):
        kopf.on.validate(each.group, each.version, each.plural, id=VALIDATE, registry=registry)(validate)
