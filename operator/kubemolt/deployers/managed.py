"""The marks by which a deployer claims an object."""

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json

_MARKS = {
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "meta.helm.sh/release-name": "Helm",
    "olm.owner": "OLM",
}
_FIELD_MANAGERS = {"argocd-controller": "Argo CD", "argocd-application-controller": "Argo CD"}


def deployer_of(live: Json) -> str | None:
    """What would create this object again if it were deleted."""
    marks = obj.labels(live) | obj.annotations(live)
    found = [deployer for mark, deployer in _MARKS.items() if mark in marks]
    found += [deployer for manager, deployer in _FIELD_MANAGERS.items() if manager in obj.managers(live)]
    found += [f"{owner['kind']} {owner['name']}" for owner in obj.owners(live) if owner.get("controller")]
    return found[0] if found else None
