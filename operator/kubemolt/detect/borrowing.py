"""A Rollout that takes its template, and perhaps its selector, from a Deployment.

The two change by separate requests. So what the Rollout runs now is read from its ReplicaSets, and a migration only
ever relabels them: whatever else differs in the Deployment's template is the controller's to roll out.
"""

from dataclasses import dataclass

from kubemolt import kinds
from kubemolt.api import argo, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.values import are_same
from kubemolt.detect.change import Change, labels_following
from kubemolt.detect.revisions import declared_template, precedence


@dataclass(frozen=True)
class Lender:
    old_selector: Json
    """Empty unless the Rollout follows the Deployment's plan."""
    template: Json
    """As it is now, or as the Deployment's own plan will leave it."""


@dataclass(frozen=True)
class Loan:
    borrowed: Json
    """The fields that the Rollout's spec lacks, as its pods have them."""
    template: Json
    """The borrowed one, relabelled."""
    has_arrived: bool
    """Whether the Deployment's pod labels match the wanted selector."""
    concerns: list[str]


def selector_of(rollout: Json, lender: Json | None) -> Json:
    return obj.selector(rollout) or obj.selector(lender or {})


def follows(rollout: Json, change: Change, *, moves_services: bool) -> bool:
    """Whether its pods take the labels of its Deployment's plan.

    A selector of its own that no longer matches comes with a request of its own. One that still matches needs them
    only to stay in a Service.
    """
    return not obj.selector(rollout) or (moves_services and selectors.matches(obj.selector(rollout), change.labels))


def _selector_without_hash(child: Json) -> Json:
    return obj.patched(obj.selector(child), {"matchLabels": {argo.HASH: None}})


def loan(rollout: Json, children: list[Json], lender: Lender, selector: Json) -> Loan:
    lent = lender.template
    newest = max(children, key=lambda child: precedence(kinds.ROLLOUT, child), default=None)
    old = declared_template(kinds.ROLLOUT, newest) if newest else lent
    borrowed = {"template": old}
    if lender.old_selector:
        # A plan that was superseded may have left the pods two selectors behind.
        is_recent = any(selectors.matches(each, obj.labels(old)) for each in (lender.old_selector, selector))
        borrowed["selector"] = lender.old_selector if is_recent or not newest else _selector_without_hash(newest)
    running = obj.with_spec(rollout, **borrowed)
    has_arrived = selectors.matches(selector, obj.labels(lent))
    coming = lent if has_arrived else obj.with_metadata(old, labels=labels_following(selector, running))
    labels = Change.of(running, selector, coming).relabel(obj.labels(old))
    template = obj.with_metadata(old, labels=labels)
    # A new value may stand for new code, and only an equal template shows that it does not.
    claims = {key: value for key, value in labels.items() if value not in obj.labels(old).values()}
    concerns = []
    if claims and any(map(obj.replicas, children)) and not (has_arrived and are_same(template, lent)):
        concerns.append(
            f"the running pods of {obj.title(rollout)} would carry {selectors.describe({'matchLabels': claims})} "
            f"before they have the new template of its Deployment"
        )
    return Loan(borrowed, template, has_arrived, concerns)
