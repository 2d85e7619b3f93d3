"""Gives wanted fields the API server's defaults, without which every template would look changed."""

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.detect.change import labels_following
from kubemolt.engine.approval import Blocked
from kubemolt.planning import masking
from kubemolt.planning.migration import as_declared


async def defaulted(cluster: Cluster, live: Json, selector: Json, given: Json) -> Json:
    """With a selector, the result has a template whose labels follow it."""
    kind = kinds.of(live)
    if "selector" in given and selector:
        raise Blocked("InvalidFields", "spec.fields.selector is not read: use spec.selector")
    borrows = bool(kind.lender(live))
    if "workloadRef" in given or (borrows and "template" in given):
        raise Blocked("InvalidFields", f"spec.fields cannot change where {obj.title(live)} takes its template from")
    relabelled = obj.with_metadata(obj.template(live), labels=labels_following(selector, live)) if selector else {}
    following = {"template": relabelled} if selector and not borrows else {}
    if not given:
        return following
    wanted = obj.with_spec(as_declared(live), **following | given)
    try:
        result = await _tried(cluster, live, obj.with_spec(wanted, selector=selector) if selector else wanted)
    except (ApiError, TypeError, ValueError, AttributeError) as error:
        if isinstance(error, ApiError) and (error.is_transient or error.is_conflict or error.lacks_right):
            raise
        raise Blocked("InvalidFields", f"spec.fields is refused: {error}") from error
    fields = {key: given[key] or None if key in kind.allocated_fields else result["spec"].get(key) for key in given}
    template = obj.with_metadata(obj.template(result), labels=selectors.unbridged(obj.pod_labels(wanted)))
    return fields | ({"template": template} if following else {})


async def _tried(cluster: Cluster, live: Json, wanted: Json) -> Json:
    """An update is tried where it can be, since a creation needs room in a quota."""
    kind = kinds.of(live)
    masked = masking.with_old_selector(wanted, live) if kind.selector(live) else wanted
    if not kind.changes(live, masked):
        return await cluster.try_update(masked)
    probe = obj.with_metadata(kind.as_new(wanted), name=None, generateName=f"{names.NAME}-probe-")
    return kind.as_new(await cluster.create(probe, dry_run=True))
