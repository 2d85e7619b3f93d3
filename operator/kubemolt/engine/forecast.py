"""Foresees a deploy to a cluster: what is refused, and what kubemolt would do about it."""

from kubemolt import kinds
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CLAIMS, CRDS, DESTINATION_RULES, PODS
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.reading import Reading
from kubemolt.detect import cautions
from kubemolt.detect.consequences import add_cautions, allow_for_force, by_namespace, pruning
from kubemolt.detect.outlook import Manifest, Outlook, remedy_by_hand
from kubemolt.engine.attendance import Attended
from kubemolt.engine.context import mode_of, together
from kubemolt.engine.proposal import Wanted, propose
from kubemolt.engine.rehearsal import Rehearsal
from kubemolt.planning import messages
from kubemolt.planning.plans import fields_of

# A preview reads these, and is only less complete without them.
_EXPENDABLE = (
    *(*resources.OWNABLE, *resources.TARGETS, CRDS, PODS, resources.REPLICATION_CONTROLLERS),
    *(resources.CONTROLLER_REVISIONS, DESTINATION_RULES, *kinds.ROLLOUT.dependents),
)


async def from_cluster(cluster: Reading, manifests: list[Manifest], namespace: str, command: str) -> list[Outlook]:
    """`command` migrates these manifests."""
    cluster.expendable = _EXPENDABLE
    rehearsal = Rehearsal(Attended(cluster), namespace)
    outlooks = await rehearsal.of(manifests)
    await together(_advise(cluster, rehearsal, each, command) for each in outlooks if each.is_immutable)
    for name, group in by_namespace(outlooks).items():
        lists = await together(cluster.find(kind.resource, name) for kind in kinds.ALL)
        add_cautions(group, [each for items in lists for each in items])
    allow_for_force(outlooks)
    return outlooks + pruning(await _precious(cluster, outlooks), outlooks)


async def _precious(cluster: Reading, outlooks: list[Outlook]) -> list[tuple[Json, str]]:
    """The CRDs and claims of whatever deploys these objects."""
    lives = [each.live for each in outlooks if each.live]
    pruners = set(filter(None, map(cautions.pruner_of, lives)))
    places = [(CRDS, ""), *((CLAIMS, name) for name in set(filter(None, map(obj.namespace, lives))))] if pruners else []
    lists = await together(cluster.find(*place, metadata_only=True) for place in places)
    return [
        (each, pruner) for items in lists for each in items if (pruner := cautions.pruner_of(each) or "") in pruners
    ]


async def _advise(cluster: Reading, rehearsal: Rehearsal, outlook: Outlook, command: str) -> None:
    live, wanted, kind = outlook.live or {}, outlook.wanted, kinds.find(outlook.wanted)
    if kind is None or not kind.changes(live, wanted):
        outlook.remedy = remedy_by_hand(wanted, command)
        return
    if obj.is_ignored(live) or obj.is_ignored(wanted):
        outlook.remedy = messages.would_refuse(f"it is annotated {names.IGNORE}")
        return
    change = Wanted(kind.selector(wanted), fields_of(live, wanted))
    try:
        proposal = await propose(cluster, live, change, None, awaits_request=False, tries=False)
        mode = await mode_of(cluster, obj.namespace(live))
    except ApiError as error:
        if not error.is_forbidden:
            raise
        outlook.remedy = f"What kubemolt would do is unknown, because {error}"
        return
    concerns = proposal.assessment.concerns + kind.needs_consent(live, wanted)
    result = messages.outcome(change.selector, proposal.restarts)
    result += f"; it keeps Service {', '.join(proposal.services)} on the pods" * bool(proposal.services)
    outlook.notes = concerns + proposal.assessment.notes
    refusal = await rehearsal.operator_refusal(live, wanted) if mode else None
    if refusal or proposal.obstacles:
        outlook.remedy = messages.would_refuse(refusal or proposal.obstacles)
    elif refusal is None:
        outlook.remedy = messages.would_migrate(result, command)
    else:
        outlook.is_healed = mode == names.AUTO and not concerns
        when = "while the update waits" if outlook.is_healed else "once its MigrationPlan is approved"
        outlook.remedy = f"The operator would migrate it {when}, and {result}"
