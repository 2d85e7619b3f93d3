"""Waits for the update that the plan was made for. If another webhook refused it, it never comes."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json
from kubemolt.detect.templates import has_template
from kubemolt.engine import pausing
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.run import Run, Undo
from kubemolt.planning import ownership, pauses


async def await_update(run: Run) -> None:
    live = await run.target()
    awaiting = Awaiting.of(live)
    if awaiting is None:
        return
    admitted = run.answered is not None and await asyncio.shield(run.answered)

    def has_landed(now: Json) -> bool:
        # The label stays if the update came while kubemolt was down.
        changed = obj.generation(now) > 1 and not has_template(now, run.migration.template)
        return Awaiting.of(now) is None or (awaiting.changes_template and changed)

    # If the update changes nothing more, a client that was not answered may never send it again: finish without it.
    if awaiting.expired or admitted or awaiting.changes_template:
        if not awaiting.expired:
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    run.context.settings.update_within.total_seconds() if admitted else run.seconds_left
                ):
                    await run.wait_on(live, has_landed)
        live = await run.target()
        if not has_landed(live):
            expired = {"metadata": {"labels": {names.AWAITING: replace(awaiting, expired=True).encode()}}}
            await disclaim(run.cluster, await run.cluster.patch(live, expired, unchanged=True), [])
            raise Undo("the update never landed: another admission webhook refused it, or its client gave up")
    if Awaiting.of(live):
        if run.migration.outdates_pods:
            # They restart by the strategy that the update asked for.
            rest = obj.without(run.migration.fields, "template")
            live = await disclaim(
                run.cluster, await run.cluster.update(obj.with_spec(live, **rest)), ownership.of(live)
            )
        await pausing.write(run.cluster, live, pauses.end_of_wait(live, awaiting))
