"""Tries every write of a migration as a dry run, so that a refusal comes before anything is deleted."""

from collections.abc import Awaitable

from kubemolt.api import names, quantities, resources, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.cluster.access import Right
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.errors import ApiError
from kubemolt.detect.impact import steered_by
from kubemolt.detect.revisions import reservation
from kubemolt.detect.surroundings import Surroundings
from kubemolt.engine import custody, pods
from kubemolt.engine.context import together
from kubemolt.planning import messages, rename
from kubemolt.planning.assessment import Assessment, assess
from kubemolt.planning.migration import Migration

NO_POLICY = f"the ValidatingAdmissionPolicy {names.RESERVATION_POLICY} is not installed"
_PROBE_LABELS = {"app": names.NAME}
PROBE_SPEC = {
    "replicas": 0,
    "selector": {"matchLabels": _PROBE_LABELS},
    "template": {"metadata": {"labels": _PROBE_LABELS}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}},
}


async def refusal(write: Awaitable[object]) -> ApiError | None:
    """Why a dry run failed. A taken name is found last, after validation and admission have passed."""
    try:
        await write
    except ApiError as error:
        if not (error.is_conflict or error.is_missing):
            return error
    return None


async def reservations_hold(cluster: Cluster, namespace: str) -> bool:
    """Whether the policy that keeps other workloads from adopting a reserved ReplicaSet is in force."""
    owner = resources.DEPLOYMENTS.type_meta | {"metadata": {"name": "probe", "uid": "probe"}}
    metadata: Json = {"generateName": "kubemolt-probe-", "namespace": namespace}
    metadata["annotations"] = {names.RESERVED_FOR: reservation(owner)}
    metadata["ownerReferences"] = [obj.controller_reference(owner) | {"blockOwnerDeletion": False}]
    probe = {"metadata": metadata, "spec": PROBE_SPEC}
    # Any refusal will do: another policy may be the first to object, and then nothing can be learnt.
    error = await refusal(cluster.create(resources.REPLICA_SETS.type_meta | probe, dry_run=True))
    if error and error.is_transient:
        raise error
    return error is not None


async def preflight(
    cluster: Cluster, migration: Migration, around: Surroundings, *, tries: bool
) -> tuple[Assessment, list[Right]]:
    """The verdict, and the rights over other objects that somebody would need to do the same by hand."""
    namespace = obj.namespace(migration.snapshot.target)
    assessment = assess(migration, around)
    served = await pods.matching(cluster, namespace, map(selectors.of_service, assessment.services))
    own = set(map(obj.uid, around.pods))
    others = [pod for pod in served if obj.uid(pod) not in own and obj.is_active(pod)]
    if tries and not assessment.blockers:
        writes = _writes(cluster, migration, around.pods, assessment.services, served)
        for claim, size in assessment.expansions:
            writes[f"expanding {obj.title(claim)}"] = cluster.try_patch(claim, quantities.requesting(size))
        for what, error in zip(writes, await together(map(refusal, writes.values())), strict=True):
            if error:
                assessment.blockers.append(f"{what} would be refused: {error}")
        if not await reservations_hold(cluster, namespace):
            assessment.blockers.append(NO_POLICY)
    changed = {*map(obj.name, assessment.services), *map(obj.name, steered_by(migration.source, around.services))}
    rights = [Right("patch", resources.SERVICES, namespace, name) for name in sorted(changed)]
    followers = [
        each.subject for each in migration.snapshot.followers if each.subject["kind"] != resources.SERVICES.kind
    ]
    rights += [Right("patch", resources.of_kind(each["kind"]), namespace, obj.name(each)) for each in followers]
    rights += [Right("patch", resources.CLAIMS, namespace, obj.name(claim)) for claim, _ in assessment.expansions]
    return assessment, rights + ([Right("patch", resources.PODS, namespace)] if others else [])


def _writes(
    cluster: Cluster, migration: Migration, own_pods: list[Json], services: list[Json], served: list[Json]
) -> dict[str, Awaitable[object]]:
    target = migration.snapshot.target
    bridges = {names.bridge_label(obj.name(service)): "true" for service in services}
    writes = (
        _renaming(cluster, migration, bridges)
        if migration.is_rename
        else _swapping(cluster, migration, bridges, own_pods)
    )
    writes[f"deleting {obj.title(target)}"] = cluster.delete(target, orphan=True, dry_run=True)
    writes[f"restoring {obj.title(target)}"] = cluster.create(migration.kind.as_new(target), dry_run=True)
    for pod in {obj.controller_uid(pod): pod for pod in served}.values():
        writes[f"labelling {obj.title(pod)}"] = cluster.try_patch(pod, {"metadata": {"labels": bridges}})
    for service in services:
        selector = obj.replacing(selectors.of_service(service), {names.bridge_label(obj.name(service)): "true"})
        writes[f"changing {obj.title(service)}"] = cluster.try_patch(service, {"spec": {"selector": selector}})
    for follower in migration.snapshot.followers:
        if follower.after:
            changes = {"spec": {follower.field: follower.after}}
            writes[f"changing {obj.title(follower.subject)}"] = cluster.try_patch(follower.subject, changes)
    for dependent in migration.snapshot.owned:
        writes[f"detaching {obj.title(dependent)}"] = cluster.try_patch(
            dependent, {"metadata": {"ownerReferences": None}}
        )
    return writes


def _renaming(cluster: Cluster, migration: Migration, bridges: Labels) -> dict[str, Awaitable[object]]:
    target, successor = migration.snapshot.target, rename.successor(migration)
    successor = obj.with_pod_labels(successor, obj.pod_labels(successor) | bridges)
    bridged = {"template": {"metadata": {"labels": bridges}}}
    writes: dict[str, Awaitable[object]] = {
        f"creating {obj.title(successor)}": cluster.create(successor, dry_run=True),
        f"scaling {obj.title(target)} down": cluster.try_patch(target, {"spec": {"replicas": 0} | bridged}),
    }
    return writes | {
        f"changing {obj.title(each)}": cluster.try_patch(each, {"spec": bridged})
        for each in migration.snapshot.children
    }


def _swapping(
    cluster: Cluster, migration: Migration, bridges: Labels, own_pods: list[Json]
) -> dict[str, Awaitable[object]]:
    target = migration.snapshot.target
    title, held = obj.title(target), {"finalizers": [names.FINALIZER]}
    replacement = migration.replacement([])
    if migration.revisions.lingering:
        replacement = obj.with_pod_labels(replacement, obj.pod_labels(replacement) | bridges)
    writes: dict[str, Awaitable[object]] = {
        f"creating {title} with the new {messages.subject(migration)}": cluster.create(replacement, dry_run=True),
        f"putting a finalizer on {title}": cluster.try_patch(target, {"metadata": held}),
        f"removing the finalizers of {title}": cluster.try_patch(target, {"metadata": {"finalizers": None}}),
    }
    return writes | custody.of(migration.kind).trials(cluster, migration, bridges, own_pods)
