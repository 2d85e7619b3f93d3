"""The holds that plans and admission put on Services."""

from kubemolt.api import argo, names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json, Labels
from kubemolt.deployers import kubectl
from kubemolt.detect.change import Change
from kubemolt.detect.impact import Move
from kubemolt.planning import ownership


def selector_owners(service: Json) -> list[Json]:
    return ownership.only(ownership.of(service), ownership.SELECTOR)


def owned_as(hold: Hold, update: Json) -> Hold:
    """An apply that only renews its time leaves the hold alone, or a GitOps tool would see a difference for ever."""
    owners = selector_owners(update) or hold.owners
    old, new = ([obj.without(entry, "time") for entry in entries] for entries in (hold.owners, owners))
    return hold if old == new else hold.model_copy(update={"owners": owners})


def translate(selector: Labels, move: Move) -> Labels:
    """A key keeps its place with its new value, or gives it to the new keys that took its value."""
    added = obj.without(move.after, *move.before)
    translated = {key: move.after[key] for key in selector if key in move.after}
    lost = {value for key, value in selector.items() if key not in move.after}
    return translated | {key: value for key, value in added.items() if value in lost}


def bridge(service: Json, workload_name: str, change: Change, move: Move) -> Hold:
    """The hold that keeps a Service on these pods, before and after their move."""
    live = selectors.of_service(service)
    hold = Hold.of(service) or Hold(declared=live, serving=live, since=obj.now(), owners=selector_owners(service))
    follows = hold.follows if hold.is_bridged else [*hold.follows[:1], live]
    current = next(selector for selector in reversed(follows) if selectors.selects(selector, move.before))
    kept = {key: move.after[key] for key in current if key in move.after}
    exact = change.relabel(kept) or change.labels
    return hold.model_copy(
        update={
            "serving": {names.bridge_label(obj.name(service)): "true"},
            "follows": [*(each for index, each in enumerate(follows) if each != exact or index == 0), exact],
            "expects": hold.expects | {workload_name: change.labels | kept},
            "translated": translate(current, move),
        }
    )


def _selecting(service: Json, selector: Labels) -> Json:
    return obj.with_spec(service, selector=selector | selectors.steering(service) or None)


def is_steering(update: Json, live: Json) -> bool:
    """Whether Argo Rollouts switches the Service to another revision, or lets go of it."""
    if selectors.of_service(update) != selectors.of_service(live):
        return False
    if argo.HASH in obj.selector(update):
        return obj.selector(update) != obj.selector(live)
    return obj.annotations(live).keys() - obj.annotations(update).keys() == {argo.MANAGED_BY}


def with_steering_of(live: Json, update: Json) -> Json:
    """A whole manifest drops the hash, and a blue-green Rollout takes that as leave to promote."""
    revision, rollout = obj.selector(live).get(argo.HASH), obj.annotations(live).get(argo.MANAGED_BY)
    if not (revision and rollout and obj.selector(update)):
        return update
    steered = obj.with_spec(update, selector={argo.HASH: revision} | obj.selector(update))
    return obj.with_metadata(steered, annotations={argo.MANAGED_BY: rollout} | obj.annotations(update))


def with_hold(service: Json, hold: Hold) -> Json:
    return obj.with_metadata(
        _selecting(service, hold.serving),
        annotations=obj.without(obj.annotations(service), names.BRIDGE) | hold.annotations(),
        labels=obj.labels(service) | {names.HELD: hold.label},
    )


def without_hold(service: Json, selector: Labels) -> Json:
    return obj.with_metadata(
        _selecting(service, selector),
        annotations=obj.without(obj.annotations(service), names.HOLD, names.BRIDGE),
        labels=obj.without(obj.labels(service), names.HELD),
    )


def declared_by(update: Json, hold: Hold, manager: str, *, is_noop: bool) -> Labels:
    """What an update to a held Service asks for. A patch arrives merged into the selector that kubemolt put there."""
    sent = selectors.of_service(update)
    asked = selectors.unbridged(sent)
    if manager == kubectl.CLIENT_SIDE_APPLY and (manifest := kubectl.last_applied(update)):
        return {key: value for key, value in asked.items() if key in obj.dig(manifest, "spec", "selector", default={})}
    is_whole = kubectl.sends_whole_manifests(manager)
    if sent == hold.serving:
        if hold.is_bridged:
            return hold.declared
        owns_selector = manager == hold.manager or any(owner.get("manager") == manager for owner in hold.owners)
        confirms = (owns_selector and is_whole) or (is_noop and manager in kubectl.SELECTOR_EDITORS)
        return asked if confirms or names.HOLD not in obj.annotations(update) else hold.declared
    if selectors.bridges(sent) and not is_whole:
        # The patch named some keys only. The others stay, unless the pods that it means have lost them.
        meant = [labels for labels in hold.expects.values() if selectors.contains(asked, labels)]
        return {k: v for k, v in hold.declared.items() if all(labels.get(k) == v for labels in meant)} | asked
    return hold.declared if asked == selectors.unbridged(hold.serving) | hold.declared else asked


def redeclared(hold: Hold, declared: Labels, manager: str) -> Hold:
    """The hold after its owner asked for this selector. Asking for the same one again does not extend it."""
    if declared == hold.declared:
        return hold
    changes: Json = {"declared": declared, "manager": manager, "since": obj.now(), "pinned": False}
    known = declared in hold.follows or any(selectors.selects(declared, labels) for labels in hold.expects.values())
    if not known and not hold.is_bridged:
        changes |= {"expects": {}, "follows": [], "translated": {}}
    return hold.model_copy(update=changes)
