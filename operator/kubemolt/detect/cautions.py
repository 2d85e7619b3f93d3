"""What a deploy would do that Kubernetes does not refuse, and that nobody is likely to mean."""

import re
from collections.abc import Iterable, Iterator

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.api.objects import Json
from kubemolt.api.resources import CLAIMS, CRDS
from kubemolt.deployers import helm
from kubemolt.detect import leftovers
from kubemolt.detect.outlook import Manifest, Outlook, key_of

_RELEASE_KEYS = ("app.kubernetes.io/version", "helm.sh/chart", "chart")
_VERSION_KEY = re.compile(r"version|revision|commit|sha|build|tag", re.IGNORECASE)
# Not v1 and v2, by which a mesh tells two lasting workloads apart.
_VERSION_VALUE = re.compile(r"\d\.\d|^(?=.*\d)[0-9a-f]{7,}$")
_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_FLUX = "kustomize.toolkit.fluxcd.io"
_LOSSES = {CRDS: "with every object of its kind", CLAIMS: "and perhaps its data"}
PRECIOUS = tuple(_LOSSES)


def is_hook(manifest: Json) -> bool:
    """Its deployer deletes it and creates it again, and does not count it as part of the release."""
    return any(key in obj.annotations(manifest) for key in _HOOKS)


def runs_first(manifest: Json) -> bool:
    """Such as a database's migration, which new code must not overtake."""
    events = ",".join(obj.annotations(manifest).get(key, "") for key in _HOOKS)
    return "pre-upgrade" in events or "PreSync" in events


def forcing_deployer(manifest: Json) -> str | None:
    """The deployer that this object tells to delete it and create it again."""
    marks = obj.labels(manifest) | obj.annotations(manifest)
    if marks.get(f"{_FLUX}/force", "").lower() == "enabled":
        return "Flux"
    return "Argo CD" if "Force=true" in marks.get("argocd.argoproj.io/sync-options", "") else None


def version_labels(workload: Json) -> list[str]:
    kind = kinds.find(workload)
    terms = obj.dig(kind and kind.selector(workload), "matchLabels", default={})
    return [
        f"its selector holds {key}={value}, so the next version will be refused. Keep that label on the pods only"
        for key, value in terms.items()
        if key in _RELEASE_KEYS or (_VERSION_KEY.search(key.rpartition("/")[2]) and _VERSION_VALUE.search(str(value)))
    ]


def staying_fields(outlook: Outlook) -> list[str]:
    live, manifest = outlook.live, outlook.manifest.content
    if live is None or not obj.version(live) or kinds.find(live) not in kinds.WORKLOADS or not obj.template(manifest):
        return []
    remove = f"kubemolt migrate -n {obj.namespace(live)} {live['kind'].lower()}/{obj.name(live)} --remove"
    return [
        f"{each} is not in the manifest and would stay, since {each.cause}. To remove it, run: {remove} {each.path}"
        for each in leftovers.after_applying(live, manifest, outlook.wanted)
    ]


def unannounced_changes(outlook: Outlook) -> list[str]:
    """Changes that pass although they cannot work."""
    kind = kinds.find(outlook.wanted)
    if outlook.refusal or outlook.live is None or kind is None or not kind.changes(outlook.live, outlook.wanted):
        return []
    return [kind.silent_failure] if kind.silent_failure else []


def pruner_of(live: Json) -> str | None:
    """The deployer that deletes this object once it has left the manifests."""
    labels, annotations = obj.labels(live), obj.annotations(live)
    if name := labels.get(f"{_FLUX}/name"):
        return f"Flux Kustomization {labels.get(f'{_FLUX}/namespace')}/{name}"
    if release := helm.release_of(live):
        return f"Helm release {helm.namespace_of(live)}/{release}"
    application, _, tracked = annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")
    if tracked.endswith(f"/{obj.name(live)}"):
        return f"Argo CD application {application}"
    apply_set = labels.get("applyset.kubernetes.io/part-of")
    return apply_set and f"kubectl's ApplySet {apply_set}"


def _is_kept(precious: Json, pruner: str) -> bool:
    marks = obj.labels(precious) | obj.annotations(precious)
    kept_by = {
        "Helm": marks.get(helm.RESOURCE_POLICY) == helm.KEEP,
        "Flux": marks.get(f"{_FLUX}/prune") == "disabled",
        "Argo": "Prune=false" in marks.get("argocd.argoproj.io/sync-options", ""),
    }
    return kept_by.get(pruner.split()[0], False) if pruner else any(kept_by.values())


def pruned(precious: Iterable[tuple[Json, str]], manifests: list[Manifest]) -> Iterator[tuple[Json, str]]:
    """Those of these CRDs and claims that would be deleted. Each comes with its pruner, where that is known."""
    by_key = {key_of(each.content): each for each in manifests}
    for live, pruner in precious:
        manifest, by_helm = by_key.get(key_of(live)), pruner.startswith("Helm") or not pruner
        if manifest is None:
            cause = "is not among these manifests"
        elif by_helm and is_hook(manifest.content) and not is_hook(live):
            cause = "has become a hook"
        elif by_helm and is_outside_templates(manifest):
            cause = "has moved to the chart's crds/ folder"
        else:
            continue
        if not _is_kept(live, pruner):
            loss = _LOSSES[resources.of_kind(live["kind"])]
            keep = f" Helm keeps it once the live one is annotated {helm.RESOURCE_POLICY}={helm.KEEP}" * by_helm
            yield (
                live,
                f"it {cause}, so an upgrade{f' of {pruner}' * bool(pruner)} deletes it, {loss}.{keep}".rstrip("."),
            )


def is_outside_templates(manifest: Manifest) -> bool:
    """As `helm template --include-crds` prints it."""
    return "crds/" in manifest.template and "/templates/" not in manifest.template
