"""Why an orphan may still be needed. The words hold no counts, so that an approval can be matched against them."""

from collections.abc import Iterator

from kubemolt import kinds
from kubemolt.api import argo, plan, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.api.plan import Phase
from kubemolt.api.resources import REPLICA_SETS
from kubemolt.detect import impact, lineage
from kubemolt.detect.inventory import Inventory
from kubemolt.detect.orphans import Orphan


def about(orphan: Orphan, inventory: Inventory) -> list[str]:
    heirs = _heirs(orphan, inventory)
    found = [*_of_successor(orphan, heirs), *_of_traffic(orphan, inventory, heirs), *_of_itself(orphan)]
    if orphan.replica_set is None and _may_be_quarantined(orphan, inventory):
        found.append("their workload was never deleted, so somebody may have set these pods aside")
    target = {"kind": REPLICA_SETS.kind, "name": orphan.name}
    for scaler in inventory.autoscalers:
        if target.items() <= scaler["spec"]["scaleTargetRef"].items():
            found.append(f"{obj.title(scaler)} scales it")
    for budget in covering(orphan, inventory):
        if _needs(budget, orphan, inventory):
            found.append(f"{obj.title(budget)} does not let all of its pods stop")
    for each in inventory.plans:
        if target.items() <= each["spec"]["target"].items() and plan.status_of(each).phase == Phase.ROLLED_BACK:
            found.append("an earlier plan to retire it was undone")
    return list(dict.fromkeys(found))


def _heirs(orphan: Orphan, inventory: Inventory) -> list[Json]:
    """The successor's ready pods. Those of a revision on its way out, or of another orphan, vouch for nothing."""
    children = inventory.children(orphan.successor) if orphan.successor else []
    stable = obj.dig(orphan.successor, "status", "stableRS")
    staying = (each for each in children if stable in (None, obj.labels(each).get(argo.HASH)))
    return [pod for child in staying for pod in inventory.children(child) if obj.is_ready(pod)]


def _of_successor(orphan: Orphan, heirs: list[Json]) -> Iterator[str]:
    successor = orphan.successor
    if successor is None:
        yield f"{orphan.origin} is gone, and nothing has taken its name"
        return
    if not kinds.of(successor).is_healthy(successor) or len(heirs) < obj.replicas(successor):
        yield f"{obj.title(successor)} is not fully healthy"
    if obj.replicas(successor) < orphan.replicas:
        yield f"{obj.title(successor)} has fewer replicas"


def _of_traffic(orphan: Orphan, inventory: Inventory, heirs: list[Json]) -> Iterator[str]:
    def is_alone(selector: Labels, others: list[Json]) -> bool:
        is_selected = any(selectors.selects(selector, labels) for labels in orphan.running_labels)
        return is_selected and not any(selectors.selects(selector, obj.labels(pod)) for pod in others)

    for service in inventory.services:
        hold, ports = Hold.of(service), obj.dig(service, "spec", "ports", default=[])
        needed = {port.get("targetPort") for port in ports} & {each for pod in orphan.pods for each in _ports(pod)}
        serving = [pod for pod in heirs if needed <= _ports(pod)]
        if is_alone(obj.selector(service), serving) or (hold and is_alone(hold.declared, serving)):
            yield f"{obj.title(service)} depends on its pods"
    for rule, labels in impact.subsets(inventory.destination_rules):
        if is_alone(labels, heirs):
            yield f"a subset of {obj.title(rule)} depends on its pods"


def _ports(pod: Json) -> set[str | int]:
    containers = [*pod["spec"]["containers"], *(pod["spec"].get("initContainers") or [])]
    ports = [port for container in containers for port in container.get("ports") or []]
    return {port[key] for port in ports for key in ("name", "containerPort") if key in port}


def _of_itself(orphan: Orphan) -> Iterator[str]:
    edited = [orphan.replica_set] if orphan.replica_set else orphan.pods
    fields = (("f:metadata", "f:labels"), ("f:spec", "f:replicas"))
    for editor in sorted({name for each in edited for field in fields for name in lineage.editors(each, *field)}):
        yield f"{editor} has scaled or labelled it"
    if any("ephemeral" in volume for pod in orphan.pods for volume in pod["spec"].get("volumes") or []):
        yield "its pods have ephemeral volumes, whose claims go with them"


def _may_be_quarantined(orphan: Orphan, inventory: Inventory) -> bool:
    """Removing a label releases a pod and leaves no trace. Later, its ReplicaSet drops out of the history."""
    if orphan.successor is None:
        return False
    migrations = [each for each in inventory.plans if plan.is_for(each, orphan.successor)]
    born = [pod["metadata"]["creationTimestamp"] for pod in orphan.pods]
    was_replaced_by_plan = any(each["metadata"]["creationTimestamp"] >= min(born) for each in migrations)
    return was_replaced_by_plan or bool(orphan.successor["metadata"]["creationTimestamp"] < max(born))


def covering(orphan: Orphan, inventory: Inventory) -> list[Json]:
    return [each for each in inventory.budgets if any(impact.covers(each, obj.labels(pod)) for pod in orphan.pods)]


def ready_under(budget: Json, inventory: Inventory) -> set[str]:
    return {obj.uid(pod) for pod in inventory.pods if obj.is_ready(pod) and impact.covers(budget, obj.labels(pod))}


def _needs(budget: Json, orphan: Orphan, inventory: Inventory) -> bool:
    least, most = (budget["spec"].get(limit) for limit in ("minAvailable", "maxUnavailable"))
    if most in (0, "0%") or least == "100%":
        return True
    staying = ready_under(budget, inventory) - set(map(obj.uid, orphan.pods))
    return len(staying) < (least if isinstance(least, int) else least not in (None, "0%"))
