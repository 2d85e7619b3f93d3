"""Kopf's watch handlers. Only `on.event` is used, because the other kinds write to what they watch."""

from collections.abc import Callable
from typing import Any

import kopf

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase
from kubemolt.api.resources import CSVS, NAMESPACES, PLANS, ROLE_BINDINGS, ROLLOUTS, SERVICES
from kubemolt.deployers import olm
from kubemolt.engine.engine import Engine

# Every cluster has these.
WATCHED = (PLANS, SERVICES, NAMESPACES, ROLE_BINDINGS)


def register(
    registry: kopf.OperatorRegistry,
    settings: kopf.OperatorSettings,
    engine: Engine,
    observe: Callable[[Json, bool], None],
) -> None:
    """`observe` is given each plan and held Service, and whether it has gone."""
    narrowed = {SERVICES: names.HELD, NAMESPACES: names.MODE, ROLE_BINDINGS: names.ACCESS, CSVS: olm.ORIGINALS}
    for resource, selector in narrowed.items():
        settings.watching.label_selectors[resource.group, resource.version, resource.plural] = selector

    @kopf.on.event(PLANS.group, PLANS.version, PLANS.plural, registry=registry)
    async def plan_changed(event: kopf.RawEvent, **_: Any) -> None:
        stored = dict(event["object"])
        for interested in (engine.supervisor, engine.pruner):
            interested.notice(stored, deleted=event["type"] == "DELETED")
        observe(stored, event["type"] == "DELETED")
        if plan.phase_of(stored) != Phase.RUNNING and not plan.retires(stored):
            engine.drifts.look_again(obj.namespace(stored))

    @kopf.on.event(SERVICES.group, SERVICES.version, SERVICES.plural, registry=registry)
    async def held_service_changed(event: kopf.RawEvent, **_: Any) -> None:
        observe(dict(event["object"]), event["type"] == "DELETED")
        await engine.keeper.notice(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event(NAMESPACES.group, NAMESPACES.version, NAMESPACES.plural, registry=registry)
    async def namespace_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.notice_namespace(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event(ROLE_BINDINGS.group, ROLE_BINDINGS.version, ROLE_BINDINGS.plural, registry=registry)
    async def binding_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.notice_binding(dict(event["object"]), deleted=event["type"] == "DELETED", listed=not event["type"])

    # Kopf starts and stops these watches as the CRDs come and go.
    @kopf.on.event(ROLLOUTS.group, ROLLOUTS.version, ROLLOUTS.plural, registry=registry)
    async def rollout_changed(event: kopf.RawEvent, **_: Any) -> None:
        for patrol in (engine.orphans, engine.drifts):
            patrol.look_again(obj.namespace(dict(event["object"])))

    @kopf.on.event(CSVS.group, CSVS.version, CSVS.plural, registry=registry)
    async def operator_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.drifts.look_again(obj.namespace(dict(event["object"])))
