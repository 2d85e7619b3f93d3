"""Runs a plan that recreates or renames a workload."""

from kubemolt.api import objects as obj
from kubemolt.api.plan import MOVING, Step, StepName
from kubemolt.engine import replica_sets, repoint, steps
from kubemolt.engine.context import is_going
from kubemolt.engine.preflight import refusal
from kubemolt.engine.run import Execution, Run
from kubemolt.engine.runner import Interruptions, Runner
from kubemolt.engine.steps import borrowers, bridge, claims, freeze, own_pods
from kubemolt.planning import messages
from kubemolt.planning.families import migration_of
from kubemolt.planning.steps import steps_of


class MigrationRunner(Runner):
    def __init__(self, execution: Execution, interruptions: Interruptions) -> None:
        self._run = Run(execution.context, execution.record, execution.answered)
        super().__init__(self._run, interruptions)

    async def _perform(self, name: StepName) -> None:
        await steps.BY_NAME[name](self._run)

    def _may_undo(self) -> bool:
        """Once a client has been told that its update succeeded, only that client may take it back."""
        status, snapshot = self._record.status, self._run.snapshot
        # After Replace, the retry of a deployer whose update needed approval passes without a trace.
        last = (
            [StepName.AWAIT_UPDATE]
            if snapshot.awaits_request
            else [StepName.REPLACE]
            if snapshot.request
            else [StepName.REPLACE, *MOVING]
        )
        return not status.undo_steps and not self._run.migration.is_in_place and status.has_yet_to(*last)

    def _is_reversible(self, name: StepName) -> bool:
        return name in (*MOVING, StepName.OUTDATE_PODS, StepName.AWAIT_SERVICES) and not self._run.snapshot.borrowed

    def _turn_back(self, cause: str) -> list[Step]:
        run, status = self._run, self._record.status
        if cause == messages.UNDO_ASKED:
            # The update has landed, so its template is taken back too.
            run.note(awaits_request=False)
        run.migration = migration_of(run.snapshot, undoing=True)
        status.pod_labels = run.migration.change.labels
        return steps_of(run.migration, status.services)

    def _outcome(self) -> tuple[str, str]:
        migration = self._run.migration
        done = (
            f"is now {obj.title(migration.destination)}"
            if migration.is_rename
            else f"has its new {messages.subject(migration)}"
        )
        return "Migrated", f"{obj.title(migration.source)} {done}"

    async def make_way(self) -> None:
        await repoint.repoint(self._run)
        # The next plan starts from the workload as it is, and would not know that these are still due.
        if self._record.status.has_yet_to(StepName.OUTDATE_PODS):
            await own_pods.mark_outdated(self._run)
        if self._record.status.has_yet_to(StepName.EXPAND_CLAIMS) and (
            error := await refusal(claims.expand_claims(self._run))
        ):
            await self._record.announce("ClaimsNotExpanded", f"Not every claim was expanded: {error}", warning=True)

    async def leave(self) -> None:
        run = self._run
        cluster, target = run.cluster, run.snapshot.target
        live = await cluster.reread(target)
        if await is_going(cluster, run.namespace):
            for held in (*filter(None, [live]), *await replica_sets.of(cluster, target)):
                await cluster.remove_finalizer(held)
            return
        await freeze.thaw(run, live)
        await borrowers.resume_rollouts(run)
        if run.migration.is_rename:
            await repoint.repoint(run)
        if live is None or obj.is_deleting(live):
            await bridge.forget_services(run)
