"""The migration of a kind that keeps no pods. Its replacement has all of the wanted spec at once."""

from functools import cached_property

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.detect import impact
from kubemolt.detect.change import Change
from kubemolt.planning import ownership
from kubemolt.planning.migration import Migration


class Recreation(Migration):
    @cached_property
    def change(self) -> Change:
        return Change({}, {}, {}, {})

    @property
    def fields(self) -> Json:
        return {key: self.after["spec"].get(key) for key in self.snapshot.fields}

    @cached_property
    def template(self) -> Json:
        return {}

    @cached_property
    def _result(self) -> Json:
        return self.kind.as_new(obj.with_spec(self.snapshot.target, **self.fields))

    @property
    def _waits_paused(self) -> bool:
        """It must not start for an update that is then refused."""
        return bool(self.kind.pausing(self.after))

    @property
    def memory(self) -> Json:
        return self.snapshot.state if self.undoing else {}

    @property
    def _starts_paused(self) -> bool:
        """Until its creation is on record, or it has its old status."""
        return self.kind.runs_once and not self.kind.is_paused(self._result)

    def is_as_left(self, live: Json) -> bool:
        return self.fits(live)

    def moves(self, pods: list[Json]) -> list[impact.Move]:
        return []

    def restarting(self, pods: list[Json]) -> list[Json]:
        return list(filter(obj.is_active, pods))

    def restarts(self, pods: list[Json]) -> int:
        return len(self.restarting(pods))

    @property
    def field_owners(self) -> list[Json]:
        snapshot = self.snapshot
        source = snapshot.request.managed_fields if snapshot.request and not self.undoing else None
        paths = (("f:spec", f"f:{key}") for key in snapshot.fields)
        return ownership.graft(ownership.of(snapshot.target), source or ownership.of(snapshot.original), *paths)
