"""Runs a plan that removes fields from a pod template."""

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.plan import Step, StepName
from kubemolt.api.snapshot import Removal
from kubemolt.detect.leftovers import scheduling
from kubemolt.engine.disclaim import disclaim
from kubemolt.engine.rollout import await_rollout
from kubemolt.engine.run import Execution, Overtaken
from kubemolt.engine.runner import Interruptions, Runner
from kubemolt.planning import removal


class RemovalRunner(Runner):
    def __init__(self, execution: Execution, interruptions: Interruptions) -> None:
        super().__init__(execution, interruptions)
        self._snapshot = Removal.decode(self._record.status.snapshot or "")

    async def _perform(self, name: StepName) -> None:
        cluster, original = self._execution.cluster, self._snapshot.original
        states = [scheduling(original), self._snapshot.scheduling]
        wanted = states[not self._record.status.undo_steps]
        live = await cluster.reread(original)
        if live is None or obj.is_deleting(live) or scheduling(live) not in states:
            raise Overtaken(f"somebody else deleted {obj.title(original)}, or changed how its pods are scheduled")
        kind = kinds.of(live)

        def is_done(now: Json) -> bool:
            # Undoing asks for no health that the workload may not have had.
            is_out = kind.is_replaced(now) if self._record.status.undo_steps else kind.is_rolled_out(now)
            return is_out or kind.is_paused(now) or scheduling(now) != wanted

        if name == StepName.DRAIN:
            await await_rollout(self._execution, live, is_done)
            return
        if scheduling(live) != wanted:
            live = await cluster.update(removal.scheduled(live, wanted))
        await disclaim(cluster, live, removal.owners(original, wanted))

    def _may_undo(self) -> bool:
        return not self._record.status.undo_steps

    def _is_reversible(self, name: StepName) -> bool:
        return name == StepName.DRAIN

    def _turn_back(self, cause: str) -> list[Step]:
        return removal.undo_steps()

    def _outcome(self) -> tuple[str, str]:
        removed = ", ".join(self._record.plan["spec"]["remove"])
        return "Removed", f"{obj.title(self._snapshot.original)} no longer has {removed}"
