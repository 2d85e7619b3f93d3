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
from kubemolt.api.values import are_same
from kubemolt.deployers import kubectl
from kubemolt.detect import impact
from kubemolt.detect.change import Change
from kubemolt.detect.holds import bridges_for
from kubemolt.detect.revisions import Revisions, is_running, reservation
from kubemolt.detect.templates import has_template
from kubemolt.kinds.kind import Kind
from kubemolt.planning import ownership, pauses


def as_declared(workload: Json) -> Json:
    """The workload without status and without anything that a plan put on it."""
    workload = obj.patched(workload, pauses.resumption(workload, pauses.cause_of(workload)))
    if awaiting := Awaiting.of(workload):
        workload = obj.patched(workload, pauses.end_of_wait(workload, awaiting))
    return obj.with_metadata(
        obj.without(obj.with_pod_labels(workload, selectors.unbridged(obj.pod_labels(workload))), "status"),
        labels=obj.without(obj.labels(workload), names.SWAPPING),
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
        finalizers=obj.others_finalizers(child),
    )


def pod_label_changes(revisions: Revisions, child: Json) -> dict[str, str | None]:
    """The patch of its pods' labels. It holds for a pod that has had it already, or the opposite one."""
    if not revisions.follows(child):
        return {}
    wanted = revisions.relabelled(child)
    return {key: wanted.get(key) for key in revisions.change.keys | selectors.keys(obj.selector(child))}


@dataclass(frozen=True)
class Migration:
    """As it is for a kind with ReplicaSets. `families.migration_of` picks the class."""

    snapshot: Snapshot
    undoing: bool = False

    @cached_property
    def kind(self) -> Kind:
        return kinds.of(self.snapshot.original)

    @cached_property
    def change(self) -> Change:
        snapshot, replaces = self.snapshot, self.snapshot.replaces_pods or self.is_rename
        running = obj.with_spec(snapshot.original, **snapshot.borrowed)
        forward = Change.of(running, snapshot.selector, snapshot.fields["template"], replaces_pods=replaces)
        return forward.reversed() if self.undoing else forward

    @cached_property
    def before(self) -> Json:
        return self._changed if self.undoing else self.snapshot.original

    @cached_property
    def after(self) -> Json:
        return self.snapshot.original if self.undoing else self._changed

    @cached_property
    def _changed(self) -> Json:
        snapshot = self.snapshot
        selector = {"selector": snapshot.selector} if snapshot.selector else {}
        return obj.with_spec(snapshot.original, **snapshot.fields | selector)

    @cached_property
    def other_changes(self) -> Json:
        """The immutable fields that change, beside the selector of its pods."""
        changes = self.kind.changes(self.before, self.after)
        return obj.without(changes, "selector") if self.snapshot.selector else changes

    @property
    def memory(self) -> Json:
        """The status that the replacement starts with."""
        return self.snapshot.state

    @property
    def outdates_pods(self) -> bool:
        """Whether pods have to restart although their controller would find them current."""
        return False

    def fits(self, live: Json) -> bool:
        """Whether it has the immutable fields that this migration gives it."""
        return not self.kind.changes(live, self._result)

    def is_as_left(self, live: Json) -> bool:
        return self.fits(live) and has_template(live, self.change.template)

    def moves(self, pods: list[Json]) -> list[impact.Move]:
        return impact.moves(self.revisions, pods)

    def restarting(self, pods: list[Json]) -> list[Json]:
        owners = set(map(obj.uid, self.revisions.restarting))
        return [pod for pod in pods if obj.controller_uid(pod) in owners and obj.is_active(pod)]

    def restarts(self, pods: list[Json]) -> int:
        return self.revisions.restarts

    @property
    def is_rename(self) -> bool:
        return self.snapshot.new_name is not None

    @property
    def is_in_place(self) -> bool:
        """A Rollout that follows its Deployment's plan has nothing to change itself. Only its ReplicaSets do."""
        return "selector" in self.snapshot.borrowed

    @property
    def blockers_of_kind(self) -> list[str]:
        snapshot = self.snapshot
        return self.kind.blockers(
            snapshot.target | {"status": snapshot.state},
            snapshot.owned,
            rolls=self.change.needs_new_pods,
            replaces_pods=snapshot.replaces_pods,
            renames=self.is_rename,
        )

    def _named(self, *, renamed: bool) -> Json:
        original = self.snapshot.original
        name = self.snapshot.new_name if renamed and self.is_rename else obj.name(original)
        return self.kind.resource.type_meta | {"metadata": {"namespace": obj.namespace(original), "name": name}}

    @property
    def source(self) -> Json:
        return self._named(renamed=self.undoing)

    @property
    def destination(self) -> Json:
        return self._named(renamed=not self.undoing)

    @property
    def fields(self) -> Json:
        """The fields of the spec that this plan sets, beside the selector."""
        snapshot = self.snapshot
        wanted = (
            {key: snapshot.original["spec"].get(key) for key in snapshot.fields} if self.undoing else snapshot.fields
        )
        return wanted | {"template": self.change.template}

    @cached_property
    def _result(self) -> Json:
        fields = self.other_changes if self.snapshot.awaits_request else self.fields
        wanted = fields | {"selector": self.change.selector, "template": self.template}
        return obj.with_spec(obj.as_manifest(self.snapshot.target), **obj.without(wanted, *self.snapshot.borrowed))

    @cached_property
    def revisions(self) -> Revisions:
        return Revisions(self.kind, self.change, self.snapshot.children)

    @cached_property
    def to_stop(self) -> list[Json]:
        """ReplicaSets that kubemolt stops itself: the plan asks for it, or the controller would not wait for them."""
        revisions, request = self.revisions, self.awaited_request
        if self.is_rename:
            return []
        if self.snapshot.replaces_pods:
            running = revisions.restarting
            return [
                each for each in running if not (self.undoing and revisions.has_template(each, self.change.template))
            ]
        stops_first = request.stops_pods_first if request else self.kind.stops_pods_first(self._result)
        return revisions.unseen if stops_first else []

    @property
    def ends_paused(self) -> bool:
        request = self.awaited_request
        return request.paused if request else self.kind.is_paused(self._result)

    @property
    def awaited_request(self) -> Request | None:
        return self.snapshot.request if self.snapshot.awaits_request and not self.undoing else None

    @cached_property
    def final_revisions(self) -> Revisions:
        """The ReplicaSets as they will be once the old pods have drained."""
        drained: list[Json] = [obj.with_spec(each, replicas=0) | {"status": {}} for each in self.revisions.lingering]
        return Revisions(self.kind, self.change, drained)

    def _with_bridges(self, workload: Json, holds: list[Hold]) -> Json:
        """New pods get the bridges from their template, so a rollout stays served while kubemolt is down."""
        labels = obj.pod_labels(workload)
        is_needed = self.revisions.lingering and not self.snapshot.borrowed
        return obj.with_pod_labels(workload, labels | bridges_for(labels, holds)) if is_needed else workload

    def child(self, recorded: Json, holds: list[Hold]) -> Json:
        manifest = relabelled_child(self.revisions, recorded)
        # A rollback's template is in the history, and the controller only finds it there if the bridges are equal.
        if is_running(recorded) or self.revisions.has_template(manifest, self.change.template):
            manifest = self._with_bridges(manifest, holds)
        reserved = {names.RESERVED_FOR: reservation(self.snapshot.target, closed=recorded in self.to_stop)}
        return obj.with_metadata(manifest, annotations=obj.annotations(manifest) | reserved)

    @cached_property
    def awaiting(self) -> Awaiting | None:
        snapshot, request = self.snapshot, self.awaited_request
        if request is None:
            return None
        # A PUT must not overwrite what somebody else changed meanwhile.
        untouched = obj.as_manifest(snapshot.target) == obj.as_manifest(snapshot.original)
        unchanged = (self.template, self._relabelled(self.change.old_template))
        return Awaiting(
            user=obj.digest(request.username),
            version=obj.digest(request.resource_version if untouched else None),
            resume=self._waits_paused and not request.paused,
            changes_template=not any(are_same(self.change.template, each) for each in unchanged),
        )

    @property
    def _waits_paused(self) -> bool:
        """Unpaused, it would roll out the old spec under the new labels before the update arrives."""
        return self.change.rolls

    def _relabelled(self, template: Json) -> Json:
        return obj.with_metadata(template, labels=self.change.labels)

    @cached_property
    def template(self) -> Json:
        """The replacement's. An update that came in while the workload was frozen is kept."""
        if self.snapshot.borrowed:
            return self.change.template
        latest = self._relabelled(obj.template(self.snapshot.target))
        is_updated = not are_same(latest, self._relabelled(self.change.old_template))
        return latest if self.snapshot.awaits_request or is_updated else self.change.template

    def replacement(self, holds: list[Hold]) -> Json:
        # Until it has its children, a policy refuses to delete it: they would stay, and it would be created again.
        manifest = obj.patched(self._with_bridges(self._result, holds), pauses.label(names.SWAPPING, "true"))
        if self.awaiting:
            manifest = obj.patched(manifest, pauses.label(names.AWAITING, self.awaiting.encode()))
            if self._waits_paused:
                manifest = obj.patched(manifest, self.kind.pausing(manifest))
        # A status cannot be created, and without its own the controller would take this for a first release.
        return obj.patched(manifest, pauses.pause(manifest)) if self._starts_paused else manifest

    @property
    def _starts_paused(self) -> bool:
        return self.kind.steers_services

    def restoring(self, created: Json, holds: list[Hold]) -> Json:
        """The patch for a workload that a deployer created while the name was free, and so from its manifest alone."""
        target = self.snapshot.target
        changes: Json = {}
        has_count = obj.dig(kubectl.last_applied(created), "spec", "replicas") is not None
        if created["spec"].get("replicas", 1) == 1 != target["spec"].get("replicas", 1) and not has_count:
            changes["replicas"] = obj.replicas(target)
        if bridges := obj.replacing(obj.pod_labels(created), obj.pod_labels(self._with_bridges(created, holds))):
            changes["template"] = {"metadata": {"labels": bridges}}
        lost = [each for each in obj.finalizers(target) if each not in obj.finalizers(created)]
        finalizers = {"metadata": {"finalizers": obj.finalizers(created) + lost}} if lost else {}
        return finalizers | ({"spec": changes} if changes else {})

    @property
    def field_owners(self) -> list[Json]:
        snapshot = self.snapshot
        current = ownership.of(snapshot.target)
        written = self.other_changes if snapshot.awaits_request else snapshot.fields
        changed: list[ownership.Path] = [("f:spec", f"f:{key}") for key in written]
        if snapshot.awaits_request:
            changed.append(ownership.POD_LABELS)
        if snapshot.borrowed:
            changed = []
        if self.undoing:
            return ownership.graft(current, ownership.of(snapshot.original), ownership.SELECTOR, *changed)
        if snapshot.request:
            return ownership.graft(current, snapshot.request.managed_fields, ownership.SELECTOR, *changed)
        if snapshot.borrowed:
            return current
        return ownership.following_selector(current, obj.labels(self.change.old_template), self.change.labels)
