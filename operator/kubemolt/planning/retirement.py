"""What retiring an orphan frees, how fast it may go, and how it is brought back."""

from decimal import Decimal

from kubemolt.api import objects as obj
from kubemolt.api import quantities
from kubemolt.api.objects import Json
from kubemolt.api.plan import Finding, Step, StepName
from kubemolt.api.snapshot import Remains
from kubemolt.detect import doubts
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.orphans import Orphan


def requested(pod_spec: Json, resource: str) -> Decimal:
    """As the scheduler counts it: sidecars run beside whatever starts after them."""

    def amount(holder: Json | None, *path: str) -> Decimal:
        return quantities.parse(obj.dig(holder, *path, resource)) or Decimal()

    def request(container: Json) -> Decimal:
        is_stated = obj.dig(container, "resources", "requests", resource) is not None
        return amount(container, "resources", "requests" if is_stated else "limits")

    sidecars = peak = Decimal()
    for container in pod_spec.get("initContainers") or []:
        peak = max(peak, sidecars + request(container))
        if container.get("restartPolicy") == "Always":
            sidecars += request(container)
    containers = max(peak, sum(map(request, pod_spec["containers"]), sidecars))
    return (amount(pod_spec, "resources", "requests") or containers) + amount(pod_spec, "overhead")


def finding(orphan: Orphan, inventory: Inventory) -> Finding:
    """The pods' own requests count, since a LimitRange or a webhook may have added to the template's."""
    cpu, memory = (sum((requested(pod["spec"], each) for pod in orphan.pods), Decimal()) for each in ("cpu", "memory"))
    return Finding(
        former_owner=str(orphan.origin),
        replicas=orphan.replicas,
        cpu=quantities.as_cpu(cpu),
        memory=quantities.as_memory(memory),
        doubts=doubts.about(orphan, inventory),
    )


def description(orphan: Orphan, found: Finding) -> str:
    if orphan.replica_set is None:
        what = f"The pods of ReplicaSet {orphan.name}, from {orphan.origin}, were left by an orphan delete"
    elif obj.owners(orphan.replica_set):
        what = f"ReplicaSet {orphan.name} of {orphan.origin} runs for no reason, with a blank scale-down-deadline"
    elif orphan.successor:
        what = f"ReplicaSet {orphan.name} was left by {orphan.origin}, whose selector no longer matches it"
    else:
        what = f"ReplicaSet {orphan.name} was left by {orphan.origin}"
    return f"{what} ({found.replicas} replicas, requesting {found.cpu} CPU and {found.memory} of memory)"


def remains_of(orphan: Orphan) -> Remains:
    def recorded(live: Json) -> Json:
        return obj.with_metadata(obj.without(live, "status"), managedFields=None, resourceVersion=None)

    if orphan.replica_set:
        return Remains(replica_set=recorded(orphan.replica_set))
    return Remains(pods=list(map(recorded, orphan.pods)))


def steps_of(remains: Remains) -> list[Step]:
    if remains.replica_set is None:
        return [Step(name=StepName.EVICT, description="Evict the pods, as their disruption budgets allow")]
    title = obj.title(remains.replica_set)
    scaling = Step(name=StepName.SCALE_DOWN, description=f"Scale {title} down, as its disruption budgets allow")
    return [scaling, Step(name=StepName.DELETE, description=f"Delete {title}")]


def undo_steps() -> list[Step]:
    return [Step(name=StepName.RESTORE, description="Start again what was stopped, from the snapshot")]


def may_stop(orphan: Orphan, inventory: Inventory) -> int:
    """How many replicas can go now. The controller takes those that are not ready first, and they cost no budget."""
    ready = sum(map(obj.is_ready, orphan.pods))
    allowed = ready
    for budget in doubts.covering(orphan, inventory):
        status = budget["status"] if obj.is_observed(budget) else {}
        # Its status lags behind the last scale-down, and the pods do not.
        spare = len(doubts.ready_under(budget, inventory)) - status.get("desiredHealthy", 0)
        allowed = min(allowed, spare, status.get("disruptionsAllowed", 0))
    return max(0, orphan.replicas - ready + max(0, allowed))


def restored(recorded: Json, owner: Json | None) -> Json:
    """An owner that is gone would have it collected."""
    owners = [each for each in obj.owners(recorded) if owner and each["uid"] == obj.uid(owner)]
    manifest = obj.with_metadata(obj.as_manifest(recorded), ownerReferences=owners)
    return obj.with_spec(manifest, nodeName=None, ephemeralContainers=None)
