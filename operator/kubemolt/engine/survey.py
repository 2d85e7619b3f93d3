"""Reads what a migration needs to know about a workload."""

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.api.objects import Json
from kubemolt.cluster.client import Cluster
from kubemolt.detect.revisions import children_of
from kubemolt.engine import pods
from kubemolt.engine.context import together
from kubemolt.planning.assessment import Surroundings
from kubemolt.planning.migration import Migration


async def children(cluster: Cluster, workload: Json) -> list[Json]:
    return children_of(workload, await cluster.find(kinds.of(workload).children, obj.namespace(workload)))


async def owned(cluster: Cluster, workload: Json) -> list[Json]:
    """Only metadata is read and only identities are kept, since a Secret's annotations can hold its values."""
    lists = await together(
        cluster.find(each, obj.namespace(workload), metadata_only=True) for each in resources.OWNABLE
    )
    return [
        item
        | {
            "metadata": {key: item["metadata"][key] for key in ("name", "namespace", "uid")}
            | {"ownerReferences": [owner]}
        }
        for items in lists
        for item in items
        for owner in obj.owners(item)
        if owner["uid"] == obj.uid(workload)
    ]


async def surroundings(cluster: Cluster, migration: Migration) -> Surroundings:
    namespace, own = obj.namespace(migration.snapshot.target), migration.snapshot.children
    adopters = (migration.kind.children, resources.DAEMON_SETS, resources.REPLICATION_CONTROLLERS)
    listed = (resources.SERVICES, resources.NETWORK_POLICIES, resources.BUDGETS, *adopters)
    found, services, policies, budgets, *controllers = await together(
        [
            pods.of_revisions(cluster, namespace, migration.revisions, own),
            *(cluster.find(each, namespace) for each in listed),
        ]
    )
    own_uids = set(map(obj.uid, own))
    return Surroundings(
        pods=[pod for pod in found if obj.controller_uid(pod) in own_uids],
        controllers=[each for items in controllers for each in items if obj.uid(each) not in own_uids],
        services=services,
        policies=policies,
        budgets=budgets,
    )
