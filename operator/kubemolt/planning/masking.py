"""The rewrites of an update that let the API server judge it, and then let it land."""

import hmac
import json
import secrets
from collections.abc import Callable

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.awaiting import Awaiting
from kubemolt.api.objects import Json
from kubemolt.detect.templates import has_template, unbridged_template
from kubemolt.planning import ownership
from kubemolt.planning.pauses import cause_of, end_of_wait, pause


def without_marker(workload: Json) -> Json:
    return obj.with_metadata(workload, annotations=obj.without(obj.annotations(workload), names.MARKER))


def with_old_selector(wanted: Json, live: Json) -> Json:
    """The update with the live selector, and the new pod labels wherever that selector allows them."""
    keys = selectors.keys(obj.selector(live))
    kept = {key: value for key, value in obj.pod_labels(live).items() if key in keys}
    masked = obj.with_pod_labels(wanted, obj.without(obj.pod_labels(wanted), *keys) | kept)
    return obj.with_spec(masked, selector=obj.selector(live))


def mask(wanted: Json, live: Json, changes: Json, sign: Callable[[Json], str]) -> Json:
    """The update without these changes to immutable fields, which go into the marker."""
    masked = with_old_selector(wanted, live) if kinds.of(live).selector(live) else wanted
    masked = obj.with_spec(masked, **{field: live["spec"].get(field) for field in changes})
    # The nonce makes the marker differ from any that is stored, so the validating webhook always sees it as new.
    marker = {"fields": changes, "podLabels": obj.pod_labels(wanted), "nonce": secrets.token_hex(4)}
    annotations = obj.annotations(wanted) | {names.MARKER: json.dumps(marker | {"signature": sign(marker)})}
    return obj.with_metadata(masked, annotations=annotations)


def as_preview(masked: Json, manager: str) -> Json:
    """Argo CD's diff drops what its manager does not own, and without the marker the old selector looks wanted."""
    own = [each for each in ownership.of(masked) if each.get("manager") == manager and not each.get("subresource")]
    claim: Json = {"f:metadata": {"f:annotations": {f"f:{names.MARKER}": {}}}}
    claims = [each | {"fieldsV1": claim} for each in own]
    return obj.with_metadata(masked, managedFields=ownership.union(obj.claims(masked), claims))


def unmask(masked: Json, sign: Callable[[Json], str]) -> Json | None:
    """The update as the client sent it, or None if the marker is not one of ours."""
    try:
        marker = json.loads(obj.annotations(masked)[names.MARKER])
        if not hmac.compare_digest(marker.pop("signature"), sign(marker)):
            return None
        fields, labels = dict(marker["fields"]), dict(marker["podLabels"])
    except KeyError, AttributeError, TypeError, ValueError, RecursionError:
        return None
    return obj.with_pod_labels(obj.with_spec(without_marker(masked), **fields), labels)


def is_awaited(update: Json, live: Json, awaiting: Awaiting, username: str) -> bool:
    changes_template = not has_template(update, unbridged_template(live))
    return obj.digest(username) == awaiting.user and (changes_template or not awaiting.changes_template)


def with_bridges_of(live: Json, update: Json) -> Json:
    bridges = selectors.bridges(obj.pod_labels(live))
    return obj.with_pod_labels(update, obj.pod_labels(update) | bridges) if obj.template(update) else update


def with_pause_of(live: Json, update: Json) -> Json:
    cause = cause_of(live)
    return obj.patched(update, pause(update, cause)) if cause else update


def land(update: Json, live: Json, awaiting: Awaiting) -> Json:
    """The awaited update, rid of what kubemolt put on the workload to wait for it."""
    update = with_bridges_of(live, obj.patched(update, end_of_wait(update, awaiting)))
    if obj.digest(obj.version(update)) == awaiting.version and obj.generation(live) <= 1:
        update = obj.with_metadata(update, resourceVersion=obj.version(live))
    return update
