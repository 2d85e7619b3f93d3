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


def _rules() -> list[Json]:
    patched = (resources.PODS, resources.CLAIMS, resources.ENDPOINT_SLICES)
    replaced = (each for kind in kinds.ALL for each in (kind.resource, kind.children))
    workloads = dict.fromkeys(each for each in replaced if each not in patched)
    stateful = [kind.resource for kind in kinds.ALL if kind.has_memory]
    ownable = [*resources.OWNABLE, *(each for kind in kinds.ALL for each in kind.dependents)]
    webhooks = (resources.MUTATING_WEBHOOKS, resources.VALIDATING_WEBHOOKS)
    return [
        *(_allow(each, *_REPLACE) for each in (*workloads, resources.PLANS, resources.LEASES)),
        # Where OwnerReferencesPermissionEnforcement is on, a blocking owner reference needs this.
        *(_allow(each, "update", subresource="finalizers") for each in workloads),
        *(_allow(each, "patch", subresource="status") for each in (resources.PLANS, *stateful)),
        *(_allow(each, *_READ, "patch") for each in patched),
        *(
            _allow(each, "get", "list", "patch")
            for each in ownable
            if each not in (resources.SERVICES, resources.CLAIMS)
        ),
        # A pod is evicted, so that budgets apply. An orphan is created again if its plan is undone.
        _allow(resources.PODS, "create", subresource="eviction"),
        _allow(resources.PODS, "create"),
        _allow(resources.DESTINATION_RULES, "list"),
        _allow(resources.SECRETS, "watch"),
        _allow(resources.CSVS, "list", "watch"),
        # A policy keeps this to one annotation.
        _allow(resources.CRDS, "patch"),
        *(_allow(each, "update") for each in (resources.BUDGETS, resources.AUTOSCALERS)),
        *(_allow(each, *_READ) for each in (resources.NAMESPACES, resources.CRDS)),
        _allow(resources.REPLICATION_CONTROLLERS, "list"),
        *(_allow(each, "create") for each in (resources.EVENTS, resources.ACCESS_REVIEWS)),
        *(_allow(each, "get", "create", "patch", "delete", name=names.NAME) for each in webhooks),
    ]


def account() -> list[Json]:
    named = {"name": names.NAME}
    subject = {"kind": "ServiceAccount", "namespace": names.NAME} | named
    binding = {"roleRef": {"apiGroup": _API, "kind": "ClusterRole"} | named, "subjects": [subject]}
    return [
        resources.NAMESPACES.type_meta | {"metadata": named},
        resources.SERVICE_ACCOUNTS.type_meta | {"metadata": named | {"namespace": names.NAME}},
        {"apiVersion": f"{_API}/v1", "kind": "ClusterRole", "metadata": named, "rules": _rules()},
        {"apiVersion": f"{_API}/v1", "kind": "ClusterRoleBinding", "metadata": named} | binding,
    ]
