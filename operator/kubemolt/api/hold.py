"""The record on a Service whose live selector differs from the one that its owner declared."""

import json
from typing import Literal

from pydantic import AwareDatetime, Field

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.model import Model
from kubemolt.api.objects import Json, Labels

_BRIDGE_FIELDS = {"follows", "expects", "translated"}


class Hold(Model):
    format: Literal[1] = 1
    declared: Labels
    """The selector that the Service's owner asked for."""
    serving: Labels
    """The selector that kubemolt keeps in its place."""
    since: AwareDatetime
    manager: str = ""
    """The field manager that declared the selector."""
    owners: list[Json] = Field(default_factory=list)
    """The managedFields entries that own the selector."""
    pinned: bool = False
    """A refused update depends on the hold, so no timer ends it."""
    moves: bool = False
    """A hand-written plan changes the selector for good."""
    nudges: int = 0
    """Counts the writes that only make the EndpointSlice controller look again."""
    follows: list[Labels] = Field(default_factory=list)
    """Pods that match one of these belong to the Service. The first is its selector before any pod moved."""
    expects: dict[str, Labels] = Field(default_factory=dict)
    """For each migrated workload, the labels that its pods end up with."""
    translated: Labels = Field(default_factory=dict)
    """The old selector, put into the new labels' words."""

    @property
    def is_bridged(self) -> bool:
        return bool(selectors.bridges(self.serving))

    @property
    def selectors(self) -> tuple[Labels, ...]:
        """Any that the Service may get. The declared one is first."""
        return self.declared, self.serving, self.translated, *self.follows

    @property
    def label(self) -> str:
        """EndpointSlices copy their Service's labels, so this shows which selector they were built from."""
        return obj.digest(self.serving)

    def annotations(self) -> Labels:
        """The part that makes kubemolt label pods stands apart, so that a policy can ask for the right to do that."""
        hold = {names.HOLD: self.model_dump_json(by_alias=True, exclude=_BRIDGE_FIELDS)}
        return hold | ({names.BRIDGE: self.model_dump_json(include=_BRIDGE_FIELDS)} if self.follows else {})

    @classmethod
    def of(cls, service: Json) -> Hold | None:
        annotations = obj.annotations(service)
        try:
            held, bridged = json.loads(annotations[names.HOLD]), json.loads(annotations.get(names.BRIDGE, "{}"))
            hold = cls.model_validate(obj.without(held, *_BRIDGE_FIELDS) | bridged)
        except KeyError, TypeError, ValueError, AttributeError, RecursionError:
            return None
        if hold.expects and not hold.follows:
            return None
        hold.declared, hold.serving = selectors.unsteered(hold.declared), selectors.unsteered(hold.serving)
        return hold if all(map(selectors.is_valid, hold.selectors)) else None
