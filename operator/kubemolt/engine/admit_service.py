"""The mutating pass over an update to a Service. It changes nothing but the update."""

from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.hold import Hold
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.detect import holds
from kubemolt.engine import holding
from kubemolt.engine.admission import Update
from kubemolt.engine.admit_workload import admit_workload
from kubemolt.planning import services


async def admit_service(cluster: Cluster, update: Update, timer: holds.Timer) -> Json:
    wanted, live = await admit_workload(cluster, update), update.live
    if names.MARKER in obj.annotations(wanted):
        return wanted  # Its selector comes again with the second pass.
    sent, serving, earlier = selectors.of_service(wanted), selectors.of_service(live), holding.current_hold(live)
    if not selectors.is_valid(sent) or services.is_steering(wanted, live):
        return wanted
    if earlier is None and (sent in ({}, serving) or obj.is_ignored(wanted) or obj.is_ignored(live)):
        return wanted
    wanted = services.with_steering_of(live, wanted)
    if earlier is None:
        hold = Hold(declared=sent, serving=serving, since=obj.now(), manager=update.manager)
    else:
        is_noop = obj.as_manifest(wanted) == obj.as_manifest(live)
        hold = services.redeclared(
            earlier, services.declared_by(wanted, earlier, update.manager, is_noop=is_noop), update.manager
        )
        if sent == hold.serving and hold == earlier and hold.declared != sent:
            return services.with_hold(wanted, hold)
    hold = services.owned_as(hold, wanted)

    # A bridge has labels to clear from the pods, which admission must leave to the hold's keeper.
    if not hold.is_bridged:
        decided, found = await holding.decide_afresh(cluster, live, hold, timer)
        serves = holds.has_ready_pod(hold.serving, found)
        if decided.serving == hold.declared or (earlier is None and not serves):
            return services.without_hold(wanted, hold.declared)
    if hold.declared:
        update.warnings.append(
            f"kubemolt keeps {obj.title(live)} on the pods that it serves now, "
            f"until its pods are ready to be selected by {selectors.as_query(hold.declared)}"
        )
    # A diff by dry run has to show a new selector, and no difference once that has been declared.
    is_new = earlier is None or earlier.declared != hold.declared
    return (
        services.without_hold(wanted, hold.declared) if update.dry_run and is_new else services.with_hold(wanted, hold)
    )
