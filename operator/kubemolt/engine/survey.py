"""Reads what a migration needs to know about a workload."""

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.detect.surroundings import Surroundings
from kubemolt.engine import custody
from kubemolt.engine.context import together
from kubemolt.engine.subsets import destination_rules
from kubemolt.planning.migration import Migration


async def owned(cluster: Cluster, workload: Json) -> list[Json]:
    """Only metadata is read and only identities are kept, since a Secret's annotations can hold its values."""
    ownable = (*resources.OWNABLE, *kinds.of(workload).dependents)
    lists = await together(cluster.find(each, obj.namespace(workload), metadata_only=True) for each in ownable)
    return [
        obj.with_metadata(obj.identity(item), ownerReferences=[owner])
        for items in lists
        for item in items
        for owner in obj.owners(item)
        if owner["uid"] == obj.uid(workload)
    ]


async def lender(cluster: Cluster, workload: Json) -> Json | None:
    name = kinds.of(workload).lender(workload)
    return await cluster.get(resources.DEPLOYMENTS, obj.namespace(workload), name) if name else None


async def borrowers(cluster: Cluster, workload: Json) -> list[Json]:
    if kinds.of(workload) is not kinds.DEPLOYMENT:
        return []
    rollouts = await cluster.find(resources.ROLLOUTS, obj.namespace(workload))
    return [each for each in rollouts if kinds.ROLLOUT.lender(each) == obj.name(workload)]


async def surroundings(cluster: Cluster, migration: Migration) -> Surroundings:
    target, own = migration.snapshot.target, migration.snapshot.children
    namespace, own_uids = obj.namespace(target), set(map(obj.uid, own))
    adopters = (resources.REPLICA_SETS, resources.DAEMON_SETS, resources.REPLICATION_CONTROLLERS)
    listed = (resources.SERVICES, resources.NETWORK_POLICIES, resources.BUDGETS, resources.AUTOSCALERS, *adopters)
    lists = (cluster.find(each, namespace) for each in listed)
    found, rules, services, policies, budgets, scalers, *controllers = await together(
        [custody.of(migration.kind).pods(cluster, migration), destination_rules(cluster, namespace), *lists]
    )
    needs_all = (
        budgets and not migration.snapshot.request
    ) or migration.kind.children == resources.CONTROLLER_REVISIONS
    all_pods = await cluster.find(resources.PODS, namespace, metadata_only=True) if needs_all else []
    own_uids |= set(map(obj.uid, found))
    needs_claims = migration.is_rename or migration.kind.claim_field in migration.other_changes
    scaled = {"kind": target["kind"], "name": obj.name(target)}
    return Surroundings(
        pods=found,
        other_pods=[pod for pod in all_pods if obj.uid(pod) not in own_uids and not obj.is_deleting(pod)],
        controllers=[each for items in controllers for each in items if obj.uid(each) not in own_uids],
        services=services,
        policies=policies,
        budgets=budgets,
        destination_rules=rules,
        autoscalers=[each for each in scalers if scaled.items() <= each["spec"]["scaleTargetRef"].items()],
        claims=await cluster.find(resources.CLAIMS, namespace) if needs_claims else [],
        namesake=await cluster.reread(migration.destination) if migration.is_rename else None,
    )
