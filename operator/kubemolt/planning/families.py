"""Picks the mechanism that a kind's children call for."""

from kubemolt import kinds
from kubemolt.api.resources import CONTROLLER_REVISIONS, REPLICA_SETS, Resource
from kubemolt.api.snapshot import Snapshot
from kubemolt.planning.migration import Migration
from kubemolt.planning.readoption import Readoption
from kubemolt.planning.recreation import Recreation

_BY_CHILDREN: dict[Resource, type[Migration]] = {REPLICA_SETS: Migration, CONTROLLER_REVISIONS: Readoption}


def migration_of(snapshot: Snapshot, *, undoing: bool = False) -> Migration:
    return _BY_CHILDREN.get(kinds.of(snapshot.original).children, Recreation)(snapshot, undoing)
