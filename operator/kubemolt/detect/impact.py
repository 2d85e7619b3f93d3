"""What else stops selecting a workload's pods when their labels change."""

from dataclasses import dataclass

from kubemolt import kinds
from kubemolt.api import argo, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.detect.change import Change
from kubemolt.detect.revisions import Revisions


@dataclass(frozen=True)
class Move:
    """The labels of some pods, and of the same pods or their successors afterwards."""

    before: Labels
    after: Labels


def moves(revisions: Revisions, pods: list[Json]) -> list[Move]:
    """The template's own move comes first."""
    change = revisions.change
    found = [Move(obj.labels(change.old_template), change.labels)]
    by_uid = {obj.uid(child): child for child in revisions.children}
    for pod in filter(obj.is_active, pods):
        if child := by_uid.get(obj.controller_uid(pod) or ""):
            before = selectors.unbridged(obj.labels(pod))
            # Labels that were put on the pod itself, such as a leader's, carry over.
            own = obj.without(before, *revisions.declared_labels(child))
            move = Move(before, own | (revisions.relabelled(child) if revisions.follows(child) else change.labels))
            if move not in found:
                found.append(move)
    return found


def move_losing(service: Json, all_moves: list[Move]) -> Move | None:
    """The move that takes pods out of this Service, if any does."""
    hold = Hold.of(service)
    if hold and hold.is_bridged:
        return next((m for m in all_moves if any(selectors.selects(s, m.before) for s in hold.follows)), None)
    live = selectors.of_service(service)
    return next((move for move in all_moves if is_lost(live, move)), None)


def steered_by(workload: Json, services: list[Json]) -> list[Json]:
    named = [each for each in services if obj.annotations(each).get(argo.MANAGED_BY) == obj.name(workload)]
    return named if kinds.of(workload).steers_services else []


def is_ahead(service: Json, change: Change) -> bool:
    live = selectors.of_service(service)
    return selectors.selects(live, change.labels) and not selectors.selects(live, obj.labels(change.old_template))


def _selector_of(selecting: Json) -> Json | None:
    """A budget without a selector covers no pod; a policy without one covers all."""
    spec = selecting["spec"]
    found: Json | None = spec.get("podSelector", {}) if selecting["kind"] == "NetworkPolicy" else spec.get("selector")
    return found


def covers(selecting: Json, labels: Labels) -> bool:
    selector = _selector_of(selecting)
    return selector is not None and selectors.matches(selector, labels)


def stops_covering(selecting: Json, all_moves: list[Move]) -> bool:
    return any(covers(selecting, move.before) and not covers(selecting, move.after) for move in all_moves)


def stops_allowing(policy: Json, all_moves: list[Move]) -> bool:
    """Whether the policy names these pods as a peer by labels that they lose."""
    rules = [*obj.dig(policy, "spec", "ingress", default=[]), *obj.dig(policy, "spec", "egress", default=[])]
    peers = [
        peer["podSelector"]
        for rule in rules
        for peer in rule.get("from") or rule.get("to") or []
        if "podSelector" in peer
    ]
    return any(
        any(selectors.matches(peer, move.before) for peer in peers)
        and not any(selectors.matches(peer, move.after) for peer in peers)
        for move in all_moves
    )


def directions_left_open(policies: list[Json], all_moves: list[Move]) -> list[str]:
    """Directions of traffic that some policy restricts now and none will."""

    def restricted(labels: Labels) -> set[str]:
        return {
            direction for policy in policies if covers(policy, labels) for direction in policy["spec"]["policyTypes"]
        }

    return sorted({direction for move in all_moves for direction in restricted(move.before) - restricted(move.after)})


def subsets(destination_rules: list[Json]) -> list[tuple[Json, Labels]]:
    """Istio's, each with its DestinationRule."""
    return [
        (rule, subset.get("labels") or {})
        for rule in destination_rules
        for subset in obj.dig(rule, "spec", "subsets", default=[])
    ]


def is_lost(selector: Labels, move: Move) -> bool:
    return selectors.selects(selector, move.before) and not selectors.selects(selector, move.after)


def would_adopt(controller: Json, labels: Labels) -> bool:
    selector = obj.selector(controller)
    if controller["kind"] == "ReplicationController":
        return selectors.selects(selector, labels)
    return selectors.matches(selector, labels)
