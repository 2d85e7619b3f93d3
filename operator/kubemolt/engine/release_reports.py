"""Gathers what there is to say about a Helm release's newest revision."""

from functools import partial

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS
from kubemolt.deployers import helm
from kubemolt.detect import releases
from kubemolt.detect.releases import Report
from kubemolt.engine.context import Context
from kubemolt.engine.crd_guard import crds_of
from kubemolt.kinds import untouched


async def from_manifests(context: Context, revision: helm.Revision, history: list[Json]) -> list[Report]:
    """These unpack the release again, for what is too large or too secret to keep."""
    return [*await _about_crds(context, revision, history), *await _about_untouched(context, revision, history)]


async def _about_untouched(context: Context, revision: helm.Revision, history: list[Json]) -> list[Report]:
    earlier = helm.previous(history)
    if revision.status != helm.FAILED or revision.timed_out or earlier is None:
        return []
    read = partial(helm.templated, kinds=untouched.BY_KIND)
    before, after = [await context.releases.unpack(each, read) or [] for each in (earlier, history[0])]
    try:
        return releases.untouched_changes(revision, before, after)
    except TypeError, AttributeError:
        return []  # The API server has refused these manifests for their shape.


async def _about_crds(context: Context, revision: helm.Revision, history: list[Json]) -> list[Report]:
    cluster, found = context.cluster, []
    crds = await crds_of(cluster, obj.namespace(revision.secret)) if len(history) > 1 else []
    is_dropped = any(helm.release_of(crd) == revision.release and not revision.manifest_of(crd) for crd in crds)
    has_pruned = revision.status == helm.DEPLOYED or revision.timed_out
    if is_dropped and has_pruned and (before := await context.releases.read(helm.previous(history))):
        found += releases.kept_crds(revision, before, crds)
    shipped = await context.releases.unpack(history[0], helm.shipped_crds) if revision.ships_crds else None
    for each in shipped or []:
        if report := releases.outdated_crd(revision, each, await cluster.get(CRDS, "", obj.name(each))):
            found.append(report)
    return found


def unreadable(secret: Json, error: helm.UnreadableRelease) -> Report:
    history = f"helm -n {obj.namespace(secret)} history {obj.labels(secret)['name']}"
    return Report(secret, "ReleaseUnreadable", f"{error}. Its updates are still healed. See: {history}")
