"""Admission policies, which the API server enforces by itself and so also while kubemolt is down."""

from kubemolt import kinds
from kubemolt.api import argo, names
from kubemolt.api.objects import Json
from kubemolt.api.plan import PRESUMED_TOUCHES
from kubemolt.api.resources import (
    AUTOSCALERS,
    BUDGETS,
    CLAIMS,
    CONTROLLER_REVISIONS,
    MUTATING_WEBHOOKS,
    PLANS,
    PODS,
    POLICIES,
    POLICY_BINDINGS,
    REPLICA_SETS,
    ROLLOUTS,
    SERVICES,
    STATEFUL_SETS,
    TARGETS,
    Resource,
)
from kubemolt.runtime.webhooks import BY_KUBEMOLT, annotation, has_label, rule


def policy_of(name: str, rules: list[Json], condition: str, *validations: tuple[str, str]) -> list[Json]:
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [{"name": "applies", "expression": condition}],
        "validations": [
            {"expression": test, "message": message, "reason": "Forbidden"} for test, message in validations
        ],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        POLICIES.type_meta | {"metadata": {"name": name}, "spec": spec},
        POLICY_BINDINGS.type_meta | {"metadata": {"name": name}, "spec": binding},
    ]


def _may(verb: str, resource: Resource, name: str = "", *, subresource: str = "", namespaced: bool = True) -> str:
    scope = f".subresource('{subresource}')" if subresource else ""
    scope += (".namespace(request.namespace)" if namespaced else "") + (f".name({name})" if name else "")
    return f"authorizer.group('{resource.group}').resource('{resource.plural}'){scope}.check('{verb}').allowed()"


_IS_OPERATOR = _may("patch", MUTATING_WEBHOOKS, f"'{names.NAME}'", namespaced=False)


def _has_finalizer(which: str) -> str:
    return f"'{names.FINALIZER}' in {which}.metadata.?finalizers.orValue([])"


def _reservations() -> list[Json]:
    """A controller that is refused a ReplicaSet does nothing else, so it cannot scale or promote before its time."""
    return policy_of(
        names.RESERVATION_POLICY,
        [rule(REPLICA_SETS, "CREATE", "UPDATE")],
        f"{annotation('object', names.RESERVED_FOR)} != ''",
        (
            "object.metadata.?ownerReferences.orValue([]).all(owner, !owner.?controller.orValue(false) "
            "|| oldObject != null && oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.uid == owner.uid))",
            "kubemolt has reserved this ReplicaSet for the workload that it is migrating",
        ),
    )


def _custody() -> list[Json]:
    policy, binding = policy_of(
        f"{names.NAME}-custody",
        [rule(each, "UPDATE") for each in (PODS, CONTROLLER_REVISIONS, CLAIMS)],
        f"'{names.RESERVED}' in object.metadata.?labels.orValue({{}}) && !({BY_KUBEMOLT})",
        (
            "object.metadata.?ownerReferences.orValue([]).all(owner, "
            "oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.uid == owner.uid))",
            "kubemolt has reserved this object for the workload that it is migrating",
        ),
    )
    labelled = {"matchExpressions": [{"key": names.RESERVED, "operator": "Exists"}]}
    policy["spec"]["matchConstraints"]["objectSelector"] = labelled
    return [policy, binding]


def _steering() -> list[Json]:
    return policy_of(
        f"{names.NAME}-steering",
        [rule(SERVICES, "UPDATE")],
        f"{annotation('object', names.RESERVED_FOR)} != '' && {annotation('oldObject', argo.MANAGED_BY)} != ''",
        (
            f"{annotation('object', argo.MANAGED_BY)} != ''",
            "kubemolt is replacing this Service's Rollout, so the Service stays on its revision",
        ),
    )


def _fences() -> list[Json]:
    policy, binding = policy_of(
        f"{names.NAME}-fences",
        [rule(PODS, "UPDATE")],
        "!has(oldObject.metadata.deletionTimestamp)",
        (BY_KUBEMOLT, "kubemolt is handing this pod to a new ReplicaSet. Try again in a moment"),
    )
    policy["spec"]["matchConstraints"]["objectSelector"] = {"matchLabels": {names.FENCE: "true"}}
    return [policy, binding]


def _pods_kept() -> list[Json]:
    return policy_of(
        f"{names.NAME}-keep-pods",
        [rule(REPLICA_SETS, "UPDATE")],
        f"has(oldObject.metadata.deletionTimestamp) && {_has_finalizer('oldObject')} && !({BY_KUBEMOLT})",
        (
            f"{_has_finalizer('object')} || oldObject.status.?replicas.orValue(0) == 0",
            "Removing kubemolt's finalizer would delete this ReplicaSet's pods. "
            "Start kubemolt again, or first run: kubectl delete replicaset NAME --cascade=orphan --wait=false",
        ),
    )


def _no_lost_deletion() -> list[Json]:
    return policy_of(
        f"{names.NAME}-deletions",
        [rule(kind.resource, "DELETE") for kind in kinds.ALL],
        f"has(oldObject.metadata.deletionTimestamp) && {_has_finalizer('oldObject')} || {has_label(names.SWAPPING)}",
        (
            "request.userInfo.username.startsWith('system:kube-') "
            "|| 'system:serviceaccounts:kube-system' in request.userInfo.groups",
            "kubemolt is replacing this workload and would not notice the deletion. Delete it again in a moment",
        ),
    )


def _bridges() -> list[Json]:
    bridge, earlier = annotation("object", names.BRIDGE), annotation("oldObject", names.BRIDGE)
    return policy_of(
        f"{names.NAME}-bridges",
        [rule(SERVICES, "CREATE", "UPDATE")],
        f"{bridge} != '' && (oldObject == null || {bridge} != {earlier})",
        (_may("patch", PODS), f"The annotation {names.BRIDGE} has pods labelled, so it needs the right to patch pods"),
    )


def _plan_rights() -> list[Json]:
    validations = []
    for target in TARGETS:
        other_kind = f"object.spec.target.kind != '{target.kind}'"
        for verb, name in (("delete", "object.spec.target.name"), ("create", "")):
            message = f"Writing a MigrationPlan needs the right to {verb} its {target.kind}"
            validations.append((f"{other_kind} || {_may(verb, target, name)}", message))
    for resource in (SERVICES, PODS, BUDGETS, AUTOSCALERS, ROLLOUTS, CLAIMS):
        presumed = [strategy for strategy, touched in PRESUMED_TOUCHES.items() if resource.plural in touched]
        expands = f"object.spec.target.kind == '{STATEFUL_SETS.kind}' && has(object.spec.fields)"
        is_presumed = expands if resource == CLAIMS else f"object.spec.strategy in {presumed}"
        touches = (
            f"(object.spec.target.kind != '{resource.kind}' && "
            "(oldObject != null && has(oldObject.status) && has(oldObject.status.touches) "
            f"? '{resource.plural}' in oldObject.status.touches : {is_presumed}))"
        )
        message = (
            f"Approving this MigrationPlan needs the right to patch {resource.plural}. "
            "A plan that has been previewed needs it only if it changes any"
        )
        validations.append(
            (f"!(object.spec.approved || object.spec.undo) || !{touches} || {_may('patch', resource)}", message)
        )
    evicts = "object.spec.strategy == 'Retire' && 'pods' in oldObject.?status.?touches.orValue([])"
    may_evict = f"{_may('delete', PODS)} || {_may('create', PODS, subresource='eviction')}"
    message = "Approving this MigrationPlan needs the right to delete or evict pods"
    validations.append((f"!object.spec.approved || oldObject == null || !({evicts}) || {may_evict}", message))
    successor = [annotation(which, names.SUPERSEDED_BY) for which in ("object", "oldObject")]
    steers = (
        f"oldObject == null || object.spec != oldObject.spec || {' != '.join(successor)} "
        f"|| ({_has_finalizer('oldObject')} && !({_has_finalizer('object')}) && !{_IS_OPERATOR})"
    )
    return policy_of(f"{names.NAME}-plan-rights", [rule(PLANS, "CREATE", "UPDATE")], steers, *validations)


def _plan_status() -> list[Json]:
    return policy_of(
        f"{names.NAME}-plan-status",
        [rule(PLANS, "UPDATE", subresource="status")],
        "true",
        (
            _IS_OPERATOR,
            "kubemolt acts on a MigrationPlan's status, so only kubemolt and the cluster's administrators may write it",
        ),
    )


def safeguards() -> list[Json]:
    """Those that a plan needs, whoever runs it. The reservations come last, so that when they are in force all are."""
    return [
        *_plan_rights(),
        *_plan_status(),
        *_bridges(),
        *_steering(),
        *_fences(),
        *_custody(),
        *_pods_kept(),
        *_no_lost_deletion(),
        *_reservations(),
    ]
