"""Kopf's watch handlers. Only `on.event` is used, because the other kinds write to what they watch."""

from typing import Any

import kopf

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.resources import NAMESPACES, PLANS, ROLLOUTS, SERVICES
from kubemolt.engine.engine import Engine


def register(registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, engine: Engine) -> None:
    settings.watching.label_selectors[SERVICES.group, SERVICES.version, SERVICES.plural] = names.HELD
    settings.watching.label_selectors[NAMESPACES.group, NAMESPACES.version, NAMESPACES.plural] = names.MODE

    @kopf.on.event(PLANS.group, PLANS.version, PLANS.plural, registry=registry)
    async def plan_changed(event: kopf.RawEvent, **_: Any) -> None:
        for interested in (engine.supervisor, engine.pruner):
            interested.notice(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event(SERVICES.group, SERVICES.version, SERVICES.plural, registry=registry)
    async def held_service_changed(event: kopf.RawEvent, **_: Any) -> None:
        await engine.keeper.notice(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event(NAMESPACES.group, NAMESPACES.version, NAMESPACES.plural, registry=registry)
    async def namespace_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.finder.notice_namespace(dict(event["object"]), deleted=event["type"] == "DELETED")

    # Kopf starts and stops this watch as the CRD comes and goes.
    @kopf.on.event(ROLLOUTS.group, ROLLOUTS.version, ROLLOUTS.plural, registry=registry)
    async def rollout_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.finder.look_again(obj.namespace(dict(event["object"])))
