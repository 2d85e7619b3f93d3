"""The mutating pass over an update to a workload. It changes nothing but the update."""

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.detect.change import Change
from kubemolt.detect.revisions import Revisions
from kubemolt.engine import survey
from kubemolt.engine.admission import TRY_AGAIN, Refused, Update
from kubemolt.planning import masking


async def admit_workload(cluster: Cluster, update: Update) -> Json:
    wanted, live = masking.without_marker(update.wanted), update.live
    if obj.is_ignored(wanted) or obj.is_ignored(live) or (obj.is_deleting(live) and not obj.is_frozen(live)):
        return wanted
    if obj.selector(wanted) != obj.selector(live):
        return masking.mask(wanted, live) if obj.selector(wanted) else wanted
    if (awaiting := Awaiting.of(live)) and masking.is_awaited(wanted, live, awaiting, update.username):
        if awaiting.expired:
            raise Refused(f"kubemolt is restoring {obj.title(live)}. Try again in a moment", TRY_AGAIN)
        return masking.land(wanted, live, awaiting)
    if not selectors.matches(obj.selector(live), obj.pod_labels(wanted)):
        wanted = await _going_back(cluster, wanted, live)
    # A PUT drops the bridges, which would start another rollout of pods that no Service selects.
    return masking.with_bridges_of(live, wanted)


async def _going_back(cluster: Cluster, wanted: Json, live: Json) -> Json:
    """`kubectl rollout undo` to a revision that is still draining brings its old labels, which need translating."""
    change = Change.of(live, obj.selector(live), obj.template(live))
    revisions = Revisions(kinds.of(live), change, await survey.children(cluster, live))
    template = Change.of(live, {}, obj.template(wanted)).template
    for child in revisions.children:
        if revisions.has_template(child, template):
            labels = obj.without(revisions.relabelled(child), revisions.kind.hash_label)
            return obj.with_pod_labels(wanted, labels)
    return wanted
