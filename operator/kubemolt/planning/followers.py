"""The Services, budgets and autoscalers that a hand-written plan takes along."""

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json
from kubemolt.api.snapshot import Follower
from kubemolt.detect import impact
from kubemolt.detect.surroundings import Surroundings
from kubemolt.planning import ownership
from kubemolt.planning.migration import Migration
from kubemolt.planning.services import translate


def _follower(live: Json, field: str, after: Json) -> Follower:
    owners = ownership.only(ownership.of(live), ("f:spec", f"f:{field}"))
    return Follower(subject=obj.identity(live), field=field, before=live["spec"][field], after=after, owners=owners)


def followers(migration: Migration, around: Surroundings) -> list[Follower]:
    if migration.snapshot.request:
        return []
    moves = migration.moves(around.pods)
    # A Service's new selector is settled by its hold, once the pods have moved.
    found = [_follower(each, "selector", {}) for each in around.services if impact.move_losing(each, moves)]
    others = [obj.labels(pod) for pod in around.other_pods]
    for budget in (each for each in around.budgets if not obj.is_ignored(each)):
        # One that covers other pods too stays with those.
        if impact.stops_covering(budget, moves) and not any(impact.covers(budget, labels) for labels in others):
            found.append(_follower(budget, "selector", _budget_selector(budget, migration, moves[0], others)))
    if migration.is_rename:
        renamed = {"name": obj.name(migration.destination)}
        found += [
            _follower(each, "scaleTargetRef", each["spec"]["scaleTargetRef"] | renamed) for each in around.autoscalers
        ]
    return found


def _budget_selector(budget: Json, migration: Migration, move: impact.Move, others: list[dict[str, str]]) -> Json:
    translated = translate(obj.selector(budget).get("matchLabels") or {}, move)
    is_exact = translated and not any(selectors.contains(translated, labels) for labels in others)
    return (
        {"matchLabels": translated}
        if is_exact and not obj.selector(budget).get("matchExpressions")
        else migration.change.selector
    )
