"""Which code previews, runs and undoes a plan."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from kubemolt.api import names, plan
from kubemolt.api.objects import Json
from kubemolt.engine.context import Context
from kubemolt.engine.migrating import MigrationRunner
from kubemolt.engine.record import Record
from kubemolt.engine.removing import RemovalRunner
from kubemolt.engine.retiring import BUDGET_LEASE, RetirementRunner
from kubemolt.engine.reversal import begin_reversal
from kubemolt.engine.review import review
from kubemolt.engine.review_drift import review_drift
from kubemolt.engine.review_orphan import begin_restoring, review_orphan
from kubemolt.engine.review_removal import begin_putting_back, review_removal
from kubemolt.engine.run import Execution
from kubemolt.engine.runner import Interruptions, Runner


@dataclass(frozen=True)
class Strategy:
    review: Callable[[Context, Record], Awaitable[None]]
    runner: Callable[[Execution, Interruptions], Runner]
    begin_undoing: Callable[[Context, Record], Awaitable[None]]
    takes_over: bool = False
    """Whether it asks older plans for the same workload to stop."""
    leases: tuple[str, ...] = ()
    """Those that it may take beside its target's."""


_MIGRATION = Strategy(review, MigrationRunner, begin_reversal, takes_over=True)
_DRIFT = replace(_MIGRATION, review=review_drift)
_OTHERS = {
    "Retire": Strategy(review_orphan, RetirementRunner, begin_restoring, leases=(BUDGET_LEASE,)),
    "Remove": Strategy(review_removal, RemovalRunner, begin_putting_back),
}


def of(stored: Json) -> Strategy:
    migration = _DRIFT if plan.origin_of(stored) in (names.HELM, names.OLM) else _MIGRATION
    return _OTHERS.get(stored["spec"]["strategy"], migration)
