"""The objects that a plan writes, derived from its snapshot. Undoing is the same migration in reverse."""

from dataclasses import dataclass
from functools import cached_property

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.api.snapshot import Request, Snapshot
from kubemolt.detect.change import Change, unbridged_template
from kubemolt.detect.holds import bridges_for
from kubemolt.detect.revisions import Revisions, is_running, reservation
from kubemolt.kinds.kind import Kind
from kubemolt.planning import ownership


def as_declared(workload: Json) -> Json:
    """The workload without status and without anything that a plan put on it."""
    awaiting = Awaiting.of(workload)
    if names.PAUSED in obj.labels(workload) or (awaiting and awaiting.resume):
        workload = obj.with_spec(workload, paused=None)
    return obj.with_metadata(
        obj.without(obj.with_spec(workload, template=unbridged_template(workload)), "status"),
        labels=obj.without(obj.labels(workload), names.AWAITING, names.PAUSED),
        annotations=obj.without(obj.annotations(workload), names.MARKER),
        managedFields=ownership.of(workload),
    )


def as_recorded(replica_set: Json) -> Json:
    annotations = obj.without(obj.annotations(replica_set), names.RESERVED_FOR)
    recorded = obj.with_metadata(replica_set, annotations=annotations, managedFields=None, resourceVersion=None)
    return recorded | {"status": {"replicas": obj.dig(replica_set, "status", "replicas", default=0)}}


def relabelled_child(revisions: Revisions, child: Json) -> Json:
    """The ReplicaSet as it should be, apart from its owner."""
    manifest = obj.with_pod_labels(obj.as_manifest(child), revisions.pod_labels(child))
    if revisions.needs_recreating(child):
        wanted = revisions.change.selector
        match_labels = (wanted.get("matchLabels") or {}) | revisions.hash_of(child)
        manifest = obj.with_spec(manifest, selector=wanted | {"matchLabels": match_labels})
    # The workload adopts by these labels, whatever the pods' are.
    own_keys = selectors.keys(obj.selector(child)) - revisions.hash_of(child).keys()
    return obj.with_metadata(
        manifest,
        labels=revisions.change.relabel(selectors.unbridged(obj.labels(child)), own_keys),
        ownerReferences=[owner for owner in obj.owners(child) if not owner.get("controller")],
        finalizers=[each for each in obj.finalizers(child) if each != names.FINALIZER],
    )


def pod_label_changes(revisions: Revisions, child: Json) -> dict[str, str | None]:
    """The patch of its pods' labels. It holds for a pod that has had it already, or the opposite one."""
    if not revisions.follows(child):
        return {}
    wanted = revisions.relabelled(child)
    return {key: wanted.get(key) for key in revisions.change.keys | selectors.keys(obj.selector(child))}


@dataclass(frozen=True)
class Migration:
    snapshot: Snapshot
    undoing: bool = False

    @cached_property
    def kind(self) -> Kind:
        return kinds.of(self.snapshot.original)

    @cached_property
    def change(self) -> Change:
        forward = Change.of(self.snapshot.original, self.snapshot.selector, self.snapshot.template)
        return forward.reversed() if self.undoing else forward

    @cached_property
    def revisions(self) -> Revisions:
        return Revisions(self.kind, self.change, self.snapshot.children)

    @cached_property
    def stops_pods_first(self) -> bool:
        """Whether kubemolt has to stop the old pods, because the controller would not see them and wait."""
        request = self.awaited_request
        asked = request.stops_pods_first if request else self.kind.stops_pods_first(self.snapshot.target)
        return asked and bool(self.revisions.unseen)

    @property
    def ends_paused(self) -> bool:
        request = self.awaited_request
        return request.paused if request else bool(obj.dig(self.snapshot.target, "spec", "paused"))

    @property
    def awaited_request(self) -> Request | None:
        return self.snapshot.request if self.snapshot.awaits_request and not self.undoing else None

    def _with_bridges(self, workload: Json, holds: list[Hold]) -> Json:
        """New pods get the bridges from their template, so a rollout stays served while kubemolt is down."""
        labels = obj.pod_labels(workload)
        return (
            obj.with_pod_labels(workload, labels | bridges_for(labels, holds)) if self.revisions.lingering else workload
        )

    def child(self, recorded: Json, holds: list[Hold]) -> Json:
        manifest = relabelled_child(self.revisions, recorded)
        if is_running(recorded):
            manifest = self._with_bridges(manifest, holds)
        closed = self.stops_pods_first and recorded in self.revisions.unseen
        reserved = {names.RESERVED_FOR: reservation(self.snapshot.target, closed=closed)}
        return obj.with_metadata(manifest, annotations=obj.annotations(manifest) | reserved)

    @cached_property
    def awaiting(self) -> Awaiting | None:
        snapshot, request = self.snapshot, self.awaited_request
        if request is None:
            return None
        # A PUT must not overwrite what somebody else changed meanwhile.
        untouched = obj.as_manifest(snapshot.target) == obj.as_manifest(snapshot.original)
        return Awaiting(
            user=obj.digest(request.username),
            version=obj.digest(request.resource_version if untouched else None),
            resume=self.change.rolls and not request.paused,
            changes_template=self.template != self.change.template,
        )

    @cached_property
    def template(self) -> Json:
        if self.snapshot.awaits_request:
            return obj.with_metadata(obj.template(self.snapshot.target), labels=self.change.labels)
        return self.change.template

    def replacement(self, holds: list[Hold]) -> Json:
        manifest = obj.with_spec(
            obj.as_manifest(self.snapshot.target), selector=self.change.selector, template=self.template
        )
        manifest = self._with_bridges(manifest, holds)
        if self.awaiting:
            manifest = obj.with_metadata(
                manifest, labels=obj.labels(manifest) | {names.AWAITING: self.awaiting.encode()}
            )
            if self.change.rolls:
                # Unpaused, it would roll out the old spec under the new labels before the update arrives.
                manifest = obj.with_spec(manifest, paused=True)
        return manifest

    @property
    def field_owners(self) -> list[Json]:
        snapshot = self.snapshot
        current = ownership.of(snapshot.target)
        changed = ownership.POD_LABELS if snapshot.awaits_request else ownership.TEMPLATE
        if self.undoing:
            return ownership.graft(current, ownership.of(snapshot.original), ownership.SELECTOR, changed)
        if snapshot.request:
            return ownership.graft(current, snapshot.request.managed_fields, ownership.SELECTOR, changed)
        return ownership.following_selector(current, obj.labels(self.change.old_template), self.change.labels)
