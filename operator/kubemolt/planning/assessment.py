"""Whether a migration is safe, and what it will touch."""

from dataclasses import dataclass, field

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import REPLICA_SETS
from kubemolt.detect import impact
from kubemolt.detect.revisions import can_keep_selector, is_free, is_running
from kubemolt.detect.surroundings import Surroundings
from kubemolt.planning import rename
from kubemolt.planning.migration import Migration
from kubemolt.planning.readoption import Readoption
from kubemolt.planning.recreation import Recreation

MAX_CLAIMS_NAMED = 20


@dataclass
class Assessment:
    services: list[Json] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    concerns: list[str] = field(default_factory=list)
    """Reasons to wait for a person's approval, even in auto mode."""
    blockers: list[str] = field(default_factory=list)
    expansions: list[tuple[Json, str]] = field(default_factory=list)


def assess(migration: Migration, around: Surroundings) -> Assessment:
    moves = migration.moves(around.pods)
    kind, before, after = migration.kind, migration.before, migration.after
    result = Assessment(notes=kind.notes(before, after), expansions=kind.expansions(before, after, around.claims))
    result.blockers = migration.blockers_of_kind + kind.objections(before, after, around.claims)
    result.blockers += _BLOCKERS[type(migration)](migration, around)
    result.notes += [f"{obj.title(claim)} grows to {size}" for claim, size in result.expansions[:MAX_CLAIMS_NAMED]]
    if isinstance(migration, Readoption) and migration.changes_pod_spec and (posed := migration.change.new_values):
        result.notes.append(f"its old pods answer to {posed} until they are replaced, since it manages no others")
    for service in around.services:
        if impact.move_losing(service, moves) is None:
            continue
        if obj.is_ignored(service):
            result.concerns.append(f"{obj.title(service)} is annotated {names.IGNORE} and would lose these pods")
        else:
            result.services.append(service)
    moved = {obj.uid(follower.subject) for follower in migration.snapshot.followers}
    for scaler in around.autoscalers:
        goes_on = f"will scale {obj.title(migration.destination)}" if migration.is_rename else "goes on scaling it"
        result.notes.append(f"{obj.title(scaler)} {goes_on}")
    for selecting in (*around.policies, *around.budgets):
        if obj.uid(selecting) in moved:
            result.notes.append(f"{obj.title(selecting)} is moved to the new labels")
        elif impact.stops_covering(selecting, moves):
            result.notes.append(f"{obj.title(selecting)} stops matching these pods until its selector is changed")
    for policy in around.policies:
        if impact.stops_allowing(policy, moves):
            result.notes.append(f"{obj.title(policy)} allows traffic by labels that these pods lose")
    result.notes += (emptied := _emptied_subsets(around, moves))
    if not (migration.snapshot.request or (migration.change.rolls and not kind.steers_services)):
        # Refusing an update would not help, since its deployer goes on to change the subset.
        result.blockers += emptied
    if directions := impact.directions_left_open(around.policies, moves):
        result.concerns.append(f"no NetworkPolicy would restrict these pods' {' and '.join(directions)} any more")
    return result


def _emptied_subsets(around: Surroundings, moves: list[impact.Move]) -> list[str]:
    emptied = {
        obj.title(rule)
        for rule, labels in impact.subsets(around.destination_rules)
        if any(impact.is_lost(selectors.unsteered(labels), move) for move in moves)
    }
    return [f"a subset of {rule} selects these pods by labels that they lose" for rule in sorted(emptied)]


def _of_selector(migration: Migration) -> list[str]:
    change, hash_label, found = migration.change, migration.kind.hash_label, []
    if not selectors.matches(change.selector, change.labels):
        found.append("the pod template's labels do not match the new selector")
    if not selectors.is_valid(change.labels):
        found.append("the pod template's labels are not valid")
    if hash_label in change.keys:
        found.append(f"the selector uses {hash_label}, which belongs to the controller")
    return found


def _of_readoption(migration: Migration, around: Surroundings) -> list[str]:
    selector = migration.change.selector
    strays = [pod for pod in around.other_pods if not obj.controller_uid(pod) and names.RESERVED not in obj.labels(pod)]
    adopted = [
        pod
        for pod in strays
        if migration.kind.adopts(migration.after, pod) and selectors.matches(selector, obj.labels(pod))
    ]
    return [
        *_of_selector(migration),
        *(f"the new selector would adopt {obj.title(pod)}" for pod in adopted),
        *(
            f"{obj.title(each)} has a finalizer, so it cannot be created again"
            for each in migration.snapshot.history
            if obj.finalizers(each)
        ),
    ]


def _of_recreation(migration: Migration, around: Surroundings) -> list[str]:
    running = list(map(obj.labels, migration.restarting(around.pods)))
    covering = [each for each in around.budgets if any(impact.covers(each, labels) for labels in running)]
    kept = [
        pod for pod in around.pods if any(not each.startswith("batch.kubernetes.io/") for each in obj.finalizers(pod))
    ]
    return [
        *(f"{obj.title(each)} covers its running pods, which would have to stop" for each in covering),
        *(f"{obj.title(pod)} has a finalizer, and might not go" for pod in kept),
    ]


def _of_replica_sets(migration: Migration, around: Surroundings) -> list[str]:
    change, revisions, hash_label = migration.change, migration.revisions, migration.kind.hash_label
    found = _of_selector(migration)
    for other in around.controllers:
        is_stray = other["kind"] == REPLICA_SETS.kind and is_free(other) and is_running(other)
        if is_stray and selectors.matches(change.selector, obj.labels(other)):
            found.append(f"the new selector would adopt {obj.title(other)} and scale it down")
    if migration.is_rename:
        return found + rename.blockers(migration, around)
    if migration.ends_paused and migration.to_stop:
        found.append("it is paused, so no new pod would start once the old ones are stopped: resume it")
    for child in revisions.children:
        if hash_label not in selectors.keys(obj.selector(child)):
            found.append(f"{obj.title(child)} was adopted and has no {hash_label} in its selector")
        is_recreated = not can_keep_selector(child, revisions.relabelled(child))
        if is_recreated and obj.others_finalizers(child):
            found.append(f"{obj.title(child)} has a finalizer, so it cannot be created again")
        if revisions.needs_recreating(child):
            labels = revisions.pod_labels(child)
            rivals = [each for each in around.controllers if is_running(child) and impact.would_adopt(each, labels)]
            found += [f"{obj.title(rival)} would adopt the pods of {obj.title(child)}" for rival in rivals]
    return found


_BLOCKERS = {Migration: _of_replica_sets, Readoption: _of_readoption, Recreation: _of_recreation}
