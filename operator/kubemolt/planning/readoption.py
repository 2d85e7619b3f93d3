"""The migration of a kind that owns its pods and keeps its history in ControllerRevisions.

Its controller manages only pods that match its selector, so every pod is relabelled, whatever else changes. Each
revision is created again under its old name and hash, so every pod stays exactly as current as it was.
"""

from functools import cached_property

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import CONTROLLER_REVISIONS
from kubemolt.api.values import are_same
from kubemolt.detect import impact
from kubemolt.planning.migration import Migration

OUTDATED = "outdated"


def reservation_of(workload: Json) -> str:
    """The value of the label by which a policy keeps every controller from adopting an object."""
    return obj.digest(obj.title(workload))


def _decoy_prefix(workload: Json) -> str:
    return f"{names.NAME}-{reservation_of(workload)}"


def is_decoy(revision: Json, workload: Json) -> bool:
    return obj.name(revision).startswith(_decoy_prefix(workload))


def as_recorded(revision: Json) -> Json:
    labels = obj.without(obj.labels(revision), names.RESERVED)
    return obj.with_metadata(obj.as_manifest(revision), labels=labels, ownerReferences=None)


class Readoption(Migration):
    @property
    def _waits_paused(self) -> bool:
        return False

    def _relabelled(self, template: Json) -> Json:
        return obj.with_metadata(template, labels=self.change.relabel(obj.labels(template)))

    @cached_property
    def _is_read(self) -> bool:
        return self.change.is_read_by(self.change.old_template)

    @cached_property
    def changes_pod_spec(self) -> bool:
        return not are_same(self._relabelled(self.change.old_template), self.change.template)

    @property
    def outdates_pods(self) -> bool:
        return self._is_read or self.kind.outgrows_pods(self.before, self.after)

    def is_outdated(self, pod: Json) -> bool:
        started_with_other_labels = (obj.uid(pod) in self.snapshot.pods) != self.undoing
        return self.kind.outgrows(self.after, pod) or (self._is_read and started_with_other_labels)

    def moves(self, pods: list[Json]) -> list[impact.Move]:
        labels = [obj.labels(self.change.old_template), *map(obj.labels, filter(obj.is_active, pods))]
        distinct = {obj.digest(each): obj.without(selectors.unbridged(each), names.RESERVED) for each in labels}
        return [impact.Move(before, self.change.relabel(before)) for before in distinct.values()]

    def restarting(self, pods: list[Json]) -> list[Json]:
        due = (pod for pod in pods if obj.is_active(pod) and (self.changes_pod_spec or self.is_outdated(pod)))
        return [pod for pod in due if self.kind.replaces(self.after, pod)]

    def restarts(self, pods: list[Json]) -> int:
        return len(self.restarting(pods))

    def pod_label_changes(self, pod: Json) -> dict[str, str | None]:
        """It holds for a pod that has had it already, or the opposite one."""
        kept = self.kind.revision_labels(self.snapshot.target, self.snapshot.history, pod)
        if self.undoing and not self.is_outdated(pod) and (revision := self.snapshot.hashes.get(obj.uid(pod))):
            kept = kept | {self.kind.hash_label: revision}
        return {key: self.change.labels.get(key) for key in self._moving_keys} | kept

    @cached_property
    def _moving_keys(self) -> set[str]:
        return self.change.keys if self.change.selector != self.change.old_selector else set()

    def revision(self, recorded: Json) -> Json:
        """The controller compares a revision's bytes, so nothing but its labels is touched."""
        labels = {key: self.change.labels.get(key) for key in self._moving_keys}
        metadata: Json = {"metadata": {"labels": labels | {names.RESERVED: reservation_of(self.source)}}}
        data = {"data": {"spec": {"template": {"metadata": {"labels": labels}}}}} if labels else {}
        return obj.patched(recorded, metadata | data)

    @property
    def decoys(self) -> list[Json]:
        """A controller that is refused a revision does nothing else, and these are never given to one.

        So they stop a workload that a deployer creates with the old selector, and also a slow pass that read the
        replacement before it had its status, and would forget which revision the pods below a partition have.
        """
        change = self.change
        old, new = (
            {key: value for key, value in obj.labels(template).items() if key in change.keys}
            for template in (change.old_template, change.template)
        )
        serves_both = all(selectors.matches(each, old | new) for each in (change.old_selector, change.selector))
        return [self._decoy(labels) for labels in ([old | new] if serves_both else [old, new])]

    def _decoy(self, labels: Labels) -> Json:
        metadata = {
            "name": f"{_decoy_prefix(self.source)}-{obj.digest(labels)}",
            "namespace": obj.namespace(self.source),
            "labels": labels | {names.RESERVED: reservation_of(self.source)},
        }
        return CONTROLLER_REVISIONS.type_meta | {"metadata": metadata, "revision": 0, "data": {}}
