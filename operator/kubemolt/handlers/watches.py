"""Kopf's watch handlers. Only `on.event` is used, because the other kinds write to what they watch."""

from typing import Any

import kopf

from kubemolt.api import names, plan
from kubemolt.api import objects as obj
from kubemolt.api.plan import Phase
from kubemolt.api.resources import CSVS, NAMESPACES, PLANS, ROLLOUTS, SERVICES
from kubemolt.deployers import olm
from kubemolt.engine.engine import Engine


def register(registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings, engine: Engine) -> None:
    settings.watching.label_selectors[SERVICES.group, SERVICES.version, SERVICES.plural] = names.HELD
    settings.watching.label_selectors[NAMESPACES.group, NAMESPACES.version, NAMESPACES.plural] = names.MODE
    settings.watching.label_selectors[CSVS.group, CSVS.version, CSVS.plural] = olm.ORIGINALS

    @kopf.on.event(PLANS.group, PLANS.version, PLANS.plural, registry=registry)
    async def plan_changed(event: kopf.RawEvent, **_: Any) -> None:
        stored = dict(event["object"])
        for interested in (engine.supervisor, engine.pruner):
            interested.notice(stored, deleted=event["type"] == "DELETED")
        if plan.phase_of(stored) != Phase.RUNNING and not plan.retires(stored):
            engine.drifts.look_again(obj.namespace(stored))

    @kopf.on.event(SERVICES.group, SERVICES.version, SERVICES.plural, registry=registry)
    async def held_service_changed(event: kopf.RawEvent, **_: Any) -> None:
        await engine.keeper.notice(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.event(NAMESPACES.group, NAMESPACES.version, NAMESPACES.plural, registry=registry)
    async def namespace_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.notice_namespace(dict(event["object"]), deleted=event["type"] == "DELETED")

    # Kopf starts and stops these watches as the CRDs come and go.
    @kopf.on.event(ROLLOUTS.group, ROLLOUTS.version, ROLLOUTS.plural, registry=registry)
    async def rollout_changed(event: kopf.RawEvent, **_: Any) -> None:
        for patrol in (engine.orphans, engine.drifts):
            patrol.look_again(obj.namespace(dict(event["object"])))

    @kopf.on.event(CSVS.group, CSVS.version, CSVS.plural, registry=registry)
    async def operator_changed(event: kopf.RawEvent, **_: Any) -> None:
        engine.drifts.look_again(obj.namespace(dict(event["object"])))
