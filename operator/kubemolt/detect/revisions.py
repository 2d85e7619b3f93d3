"""Which of a workload's ReplicaSets follow a change, and which are left to drain."""

from dataclasses import dataclass
from functools import cached_property

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.detect.change import Change
from kubemolt.detect.templates import unbridged_template
from kubemolt.kinds.kind import Kind

_CLOSED = "/closed"


def reservation(workload: Json, *, closed: bool = False) -> str:
    """Nothing may adopt a reserved ReplicaSet. kubemolt hands it over, and a closed one only once it has stopped."""
    return f"{workload['kind']}/{obj.name(workload)}{_CLOSED if closed else ''}"


def is_closed(replica_set: Json) -> bool:
    return obj.annotations(replica_set).get(names.RESERVED_FOR, "").endswith(_CLOSED)


def is_free(replica_set: Json) -> bool:
    return not obj.controller_uid(replica_set) and names.RESERVED_FOR not in obj.annotations(replica_set)


def children_of(workload: Json, replica_sets: list[Json]) -> list[Json]:
    """By owner and never by selector, since siblings overlap."""

    def belongs(replica_set: Json) -> bool:
        if owner := obj.controller_uid(replica_set):
            return owner == obj.uid(workload)
        return obj.annotations(replica_set).get(names.RESERVED_FOR, "").removesuffix(_CLOSED) == reservation(workload)

    return [replica_set for replica_set in replica_sets if belongs(replica_set)]


def is_running(replica_set: Json) -> bool:
    return bool(obj.replicas(replica_set) or obj.dig(replica_set, "status", "replicas"))


def can_keep_selector(replica_set: Json, labels: Labels) -> bool:
    return selectors.matches(obj.selector(replica_set), labels)


def declared_template(kind: Kind, replica_set: Json) -> Json:
    template = unbridged_template(replica_set)
    return obj.with_metadata(template, labels=obj.without(obj.labels(template), *kind.controller_labels(replica_set)))


def precedence(kind: Kind, replica_set: Json) -> tuple[bool, int]:
    revision = obj.annotations(replica_set).get(kind.revision_annotation, "")
    return is_running(replica_set), int(revision) if revision.isdecimal() else 0


@dataclass(frozen=True)
class Revisions:
    kind: Kind
    change: Change
    children: list[Json]
    history_only: bool = False

    def hash_of(self, replica_set: Json) -> Labels:
        return {key: value for key, value in obj.pod_labels(replica_set).items() if key == self.kind.hash_label}

    def declared_labels(self, replica_set: Json) -> Labels:
        return obj.labels(declared_template(self.kind, replica_set))

    def follows(self, replica_set: Json) -> bool:
        """Whether it takes the new labels now. Old code must not answer to a label that stands for new code."""
        if not is_running(replica_set):
            return True
        if self.history_only:
            return False
        labels = obj.pod_labels(replica_set)
        current = selectors.matches(self.change.old_selector, labels) or selectors.matches(self.change.selector, labels)
        return current and not self.change.rolls and not self.change.is_read_by(obj.template(replica_set))

    def relabelled(self, replica_set: Json) -> Labels:
        # Its own selector may hold keys from before an earlier migration.
        own_keys = selectors.keys(obj.selector(replica_set))
        added = self.kind.controller_labels(replica_set)
        kept = {key: value for key, value in obj.pod_labels(replica_set).items() if key in added}
        return self.change.relabel(self.declared_labels(replica_set), own_keys) | kept

    def pod_labels(self, replica_set: Json) -> Labels:
        """Its template's labels during the migration, bridges aside."""
        if self.follows(replica_set):
            return self.relabelled(replica_set)
        return selectors.unbridged(obj.pod_labels(replica_set))

    def needs_recreating(self, replica_set: Json) -> bool:
        return not can_keep_selector(replica_set, self.pod_labels(replica_set))

    @cached_property
    def lingering(self) -> list[Json]:
        """Those whose pods keep labels that new pods will not have."""
        left = [child for child in self.children if not self.follows(child)]
        return [child for child in left if self.declared_labels(child) != self.change.labels]

    @cached_property
    def unseen(self) -> list[Json]:
        """Those whose pods the workload's controller cannot find by the new selector."""
        return [child for child in self.lingering if not selectors.matches(self.change.selector, obj.pod_labels(child))]

    @cached_property
    def duplicates(self) -> set[str]:
        """History that relabelling makes equal to a later revision. The controller would roll the pods back to it."""
        seen: list[Json] = []
        found = set()
        for child in sorted(self.children, key=lambda each: precedence(self.kind, each), reverse=True):
            template = declared_template(self.kind, obj.with_pod_labels(child, self.pod_labels(child)))
            if template in seen and not is_running(child):
                found.add(obj.name(child))
            seen.append(template)
        return found

    def has_template(self, replica_set: Json, template: Json) -> bool:
        return declared_template(self.kind, replica_set) == template

    @property
    def restarting(self) -> list[Json]:
        left = [child for child in self.children if not self.follows(child)]
        return [
            child for child in left if self.change.replaces_pods or not self.has_template(child, self.change.template)
        ]

    @property
    def restarts(self) -> int:
        return sum(map(obj.replicas, self.restarting))
