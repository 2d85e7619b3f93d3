"""Admission policies that narrow the operator's own rights where RBAC cannot."""

from kubemolt import kinds
from kubemolt.api import names
from kubemolt.api.objects import Json
from kubemolt.api.resources import CRDS, LEASES, MUTATING_WEBHOOKS, ROLE_BINDINGS, VALIDATING_WEBHOOKS
from kubemolt.deployers import helm
from kubemolt.runtime.policies import policy_of, safeguards
from kubemolt.runtime.webhooks import NEW_MARKER, rule


def _by_operator(home: str) -> str:
    return f"request.userInfo.username == 'system:serviceaccount:{home}:{names.NAME}'"


def _crds(home: str) -> list[Json]:
    def others_are_in(first: str, second: str) -> str:
        kept = f"{second}.metadata.?annotations[?key] == {first}.metadata.?annotations[?key]"
        return f"{first}.metadata.?annotations.orValue({{}}).all(key, key == '{helm.RESOURCE_POLICY}' || {kept})"

    fields = ("generation", "labels", "finalizers", "ownerReferences")
    same = [f"object.metadata.?{field} == oldObject.metadata.?{field}" for field in fields]
    return policy_of(
        f"{names.NAME}-crds",
        [rule(CRDS, "UPDATE")],
        _by_operator(home),
        (
            " && ".join([*same, others_are_in("object", "oldObject"), others_are_in("oldObject", "object")]),
            f"kubemolt may change nothing in a CRD but the annotation {helm.RESOURCE_POLICY}",
        ),
    )


def _access(home: str) -> list[Json]:
    is_itself = f"s.kind == 'ServiceAccount' && s.name == '{names.NAME}' && s.?namespace.orValue('') == '{home}'"
    return policy_of(
        f"{names.NAME}-access",
        [rule(ROLE_BINDINGS, "CREATE", "UPDATE")],
        _by_operator(home),
        (
            f"object.metadata.name == '{names.NAME}' && object.roleRef.kind == 'ClusterRole' "
            f"&& object.roleRef.name == '{names.NAMESPACE_ROLE}' && object.?subjects.orValue([]).all(s, {is_itself})",
            f"kubemolt may bind nothing but the ClusterRole {names.NAMESPACE_ROLE}, to itself",
        ),
        (
            "oldObject != null || "
            f"namespaceObject.metadata.?labels[?'{names.MODE}'].orValue('') in {list(names.MODES)}",
            "kubemolt may give itself rights only in a namespace that has opted in",
        ),
    )


def _webhooks(home: str) -> list[Json]:
    plurals = [kind.resource.plural for kind in kinds.ALL]
    is_probe = f"r.resources == ['{LEASES.plural}'] && r.operations == ['CREATE']"
    is_home = f"c.service.name == '{names.NAME}' && c.service.namespace == '{home}'"
    is_itself = (
        f"[w.clientConfig].all(c, has(c.service) ? {is_home} : c.url.matches(r'^https://127\\.0\\.0\\.1:[0-9]+/'))"
    )
    opted_in = f"e.key == '{names.MODE}' && e.operator == 'In' && e.values.all(v, v in {list(names.MODES)})"
    return policy_of(
        f"{names.NAME}-webhooks",
        [rule(each, "CREATE", "UPDATE") for each in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)],
        _by_operator(home),
        (
            f"object.?webhooks.orValue([]).all(w, {is_itself} "
            f"&& w.?rules.orValue([]).all(r, r.resources.all(n, n in {plurals}) || {is_probe}))",
            "kubemolt's webhooks may lead only to kubemolt, and see only the kinds that it migrates",
        ),
        (
            f"object.kind != '{VALIDATING_WEBHOOKS.kind}' || object.?webhooks.orValue([]).all(w, "
            f'w.?matchConditions.orValue([]).exists(c, c.expression == "{NEW_MARKER}"))',
            "kubemolt may validate only what carries its marker",
        ),
        (
            f"object.kind != '{MUTATING_WEBHOOKS.kind}' || object.?webhooks.orValue([]).all(w, "
            f"w.?namespaceSelector.?matchExpressions.orValue([]).exists(e, {opted_in}))",
            "kubemolt may mutate only in namespaces that have opted in",
        ),
    )


def all_policies(home: str) -> list[Json]:
    return [*_crds(home), *_access(home), *_webhooks(home), *safeguards()]
