"""Moving a workload's replicas to a new one of another name."""

import math

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.snapshot import Pace
from kubemolt.deployers import kubectl, managed
from kubemolt.detect import impact
from kubemolt.detect.revisions import is_running
from kubemolt.detect.surroundings import Surroundings
from kubemolt.kinds.kind import count
from kubemolt.planning.migration import Migration

_SHARED_ACCESS = {"ReadWriteMany", "ReadOnlyMany"}


def _scaled(value: int | str, total: int) -> float:
    return value if isinstance(value, int) else int(value.removesuffix("%")) * total / 100


def pace(workload: Json, budgets: list[Json]) -> Pace:
    """Where a surge is allowed, no pod stops before another is ready, which every budget permits."""
    limits, total = kinds.of(workload).surge_limits(workload), obj.replicas(workload)
    if surge := math.ceil(_scaled(limits.get("maxSurge", 0), max(total, 1))):
        return Pace(surge=surge, unavailable=0)
    covering = [each for each in budgets if impact.covers(each, obj.pod_labels(workload))]
    allowed = [obj.dig(each, "status", "disruptionsAllowed", default=0) for each in covering]
    return Pace(
        surge=0, unavailable=min([max(1, math.floor(_scaled(limits.get("maxUnavailable", 0), total))), *allowed])
    )


def next_replicas(total: int, needed: int, step: Pace, source: Json | None, destination: Json) -> tuple[int, int]:
    """The replica counts that the source and the destination may have now, with `needed` pods serving."""
    # The surge pods of a rollout of its own are about to go.
    serving = (
        min(count(destination, "availableReplicas"), obj.replicas(destination)) if obj.is_observed(destination) else 0
    )
    if source is None:
        return 0, total
    running = max(obj.replicas(source), obj.dig(source, "status", "replicas", default=0))
    keep = min(obj.replicas(source), max(0, needed - step.unavailable - serving))
    return keep, min(total, max(obj.replicas(destination), total + step.surge - running))


def successor(migration: Migration) -> Json:
    """The workload to create, with no replicas yet. When undoing, that is the original."""
    manifest = obj.with_spec(obj.as_manifest(migration.snapshot.original), replicas=0)
    if migration.undoing:
        return manifest
    manifest = obj.with_spec(manifest, **migration.fields | {"replicas": 0}, selector=migration.change.selector)
    annotations = obj.without(obj.annotations(manifest), kubectl.LAST_APPLIED, migration.kind.revision_annotation)
    return obj.with_metadata(manifest, name=obj.name(migration.destination), annotations=annotations, finalizers=None)


def blockers(migration: Migration, around: Surroundings) -> list[str]:
    old, found = migration.snapshot.original, []
    if around.namesake:
        found.append(f"the name {obj.name(around.namesake)} is taken")
    if deployer := managed.deployer_of(old):
        found.append(f"{deployer} manages it and would bring the old name back")
    if migration.kind.stops_pods_first(old):
        found.append("its Recreate strategy forbids old and new pods to run together")
    elif obj.replicas(old) and pace(old, around.budgets) == Pace(surge=0, unavailable=0):
        found.append("its strategy allows no extra pod, and a PodDisruptionBudget allows no pod to stop")
    if migration.ends_paused or obj.dig(old, "spec", "paused"):
        found.append("it is paused")
    if sum(map(is_running, migration.snapshot.children)) > 1:
        found.append("it is in the middle of a rollout")
    found += [f"Rollout {name} takes its template from this name" for name in migration.snapshot.borrowers]
    pod = obj.dig(migration.change.old_template, "spec", default={})
    ports = [port for container in pod.get("containers") or [] for port in container.get("ports") or []]
    if held := [
        port.get("hostPort") or port["containerPort"]
        for port in ports
        if port.get("hostPort") or pod.get("hostNetwork")
    ]:
        found.append(f"old and new pods cannot share host port {held[0]}")
    claimed = {obj.dig(volume, "persistentVolumeClaim", "claimName") for volume in pod.get("volumes") or []}
    for claim in around.claims:
        if obj.name(claim) in claimed and not _SHARED_ACCESS & set(claim["spec"]["accessModes"]):
            found.append(
                f"old and new pods cannot share {obj.title(claim)}, which is {claim['spec']['accessModes'][0]}"
            )
    for scaler in around.autoscalers:
        if obj.is_ignored(scaler):
            found.append(f"{obj.title(scaler)} is annotated {names.IGNORE}, and would lose its target")
        if obj.controller_uid(scaler) not in (None, obj.uid(old)):
            found.append(f"{obj.title(scaler)} belongs to a controller, which would point it at the old name again")
    return found
