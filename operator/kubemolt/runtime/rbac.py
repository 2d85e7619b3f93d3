"""The rights of the operator's ServiceAccount."""

from kubemolt import kinds
from kubemolt.api import names, resources
from kubemolt.api.objects import Json
from kubemolt.api.resources import Resource

_API = "rbac.authorization.k8s.io"
_READ = ("get", "list", "watch")
_REPLACE = (*_READ, "create", "update", "patch", "delete")


def _allow(resource: Resource, *verbs: str, subresource: str = "", name: str = "") -> Json:
    plural = f"{resource.plural}/{subresource}" if subresource else resource.plural
    named = {"resourceNames": [name]} if name else {}
    return {"apiGroups": [resource.group], "resources": [plural], "verbs": list(verbs)} | named


def _in_a_namespace() -> list[Json]:
    patched = (resources.PODS, resources.CLAIMS, resources.ENDPOINT_SLICES)
    replaced = (each for kind in kinds.ALL for each in (kind.resource, kind.children))
    workloads = dict.fromkeys(each for each in replaced if each not in patched)
    ownable = [*resources.OWNABLE, *(each for kind in kinds.ALL for each in kind.dependents)]
    return [
        *(_allow(each, *_REPLACE) for each in (*workloads, resources.PLANS, resources.LEASES)),
        # Where OwnerReferencesPermissionEnforcement is on, a blocking owner reference needs this.
        *(_allow(each, "update", subresource="finalizers") for each in workloads),
        *(_allow(kind.resource, "patch", subresource="status") for kind in kinds.ALL if kind.has_memory),
        *(_allow(each, *_READ, "patch") for each in patched),
        *(_allow(each, "get", "list", "patch") for each in ownable if each not in (*workloads, *patched)),
        _allow(resources.SECRETS, "watch"),
        # A pod is evicted, so that budgets apply. An orphan is created again if its plan is undone.
        _allow(resources.PODS, "create", subresource="eviction"),
        _allow(resources.PODS, "create"),
        *(_allow(each, "update") for each in (resources.BUDGETS, resources.AUTOSCALERS)),
        _allow(resources.REPLICATION_CONTROLLERS, "list"),
        _allow(resources.EVENTS, "create"),
    ]


def _everywhere() -> list[Json]:
    """Policies narrow the writes to CRDs, RoleBindings and webhooks."""
    watched = (resources.NAMESPACES, resources.CRDS, resources.SERVICES, resources.ROLLOUTS, resources.CSVS)
    webhooks = (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)
    return [
        *(_allow(each, *_READ) for each in watched),
        *(_allow(each, "get") for each in (*resources.TARGETS, resources.POLICY_BINDINGS) if each not in watched),
        _allow(resources.DESTINATION_RULES, "list"),
        # A plan in a namespace that has not opted in is told so, and loses its finalizer.
        _allow(resources.PLANS, *_READ, "patch"),
        _allow(resources.PLANS, "patch", subresource="status"),
        _allow(resources.ACCESS_REVIEWS, "create"),
        _allow(resources.CRDS, "patch"),
        _allow(resources.ROLE_BINDINGS, "list", "watch", "create"),
        _allow(resources.ROLE_BINDINGS, "get", "patch", "delete", name=names.NAME),
        _allow(resources.CLUSTER_ROLES, "bind", name=names.NAMESPACE_ROLE),
        *(_allow(each, *_READ, "create", "patch", "delete", name=names.NAME) for each in webhooks),
    ]


def account(home: str) -> list[Json]:
    def role(kind: str, name: str, rules: list[Json], **scope: str) -> list[Json]:
        subject = {"kind": "ServiceAccount", "name": names.NAME, "namespace": home}
        common = {"apiVersion": f"{_API}/v1", "metadata": {"name": name} | scope}
        binding = {"roleRef": {"apiGroup": _API, "kind": kind, "name": name}, "subjects": [subject]}
        return [common | {"kind": kind, "rules": rules}, common | {"kind": f"{kind}Binding"} | binding]

    return [
        resources.SERVICE_ACCOUNTS.type_meta | {"metadata": {"name": names.NAME, "namespace": home}},
        *role("ClusterRole", names.NAME, _everywhere()),
        *role(
            "Role",
            f"{names.NAME}-leases",
            [_allow(resources.LEASES, *_READ, "create", "patch", "delete")],
            namespace=home,
        ),
        # The operator binds this one itself, in each namespace that opts in.
        role("ClusterRole", names.NAMESPACE_ROLE, _in_a_namespace())[0],
    ]
