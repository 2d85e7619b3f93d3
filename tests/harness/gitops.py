"""The loops of Flux and Argo CD: diff by server-side dry run, and apply what differs."""

import json

from harness.manifests import definition
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.sandbox import binaries

_KUSTOMIZATIONS = resources.Resource("kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "kustomizations")
_APPLY = {"Content-Type": "application/apply-patch+yaml"}


class Tool:
    manager: str

    def __init__(self, ns):
        self.ns = ns

    def apply(self, manifest, **options):
        path = resources.of_kind(manifest["kind"]).path(self.ns.name, obj.name(manifest))
        query = {"fieldManager": self.manager, "force": "true"} | options
        return self.ns.call("request", "PATCH", path, query, manifest, _APPLY)

    def reconcile(self, *manifests):
        """Returns the kinds that differed."""
        differing = self.differing(manifests)
        for each in differing:
            self.apply(each)
        return [each["kind"] for each in differing]


class Flux(Tool):
    """The real `flux diff` decides, with the library that its controller uses."""

    manager = "kustomize-controller"

    def __init__(self, ns):
        super().__init__(ns)
        ns.apply(definition(_KUSTOMIZATIONS))
        ns.serves_crds()
        spec = {"targetNamespace": ns.name, "sourceRef": {"kind": "GitRepository", "name": "shop"}}
        ns.call(
            "create", _KUSTOMIZATIONS.type_meta | {"metadata": {"name": "shop", "namespace": ns.name}, "spec": spec}
        )

    def apply(self, manifest):
        marks = {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": self.ns.name}
        return super().apply(obj.with_metadata(manifest, labels=marks))

    def diff(self, manifests):
        folder = self.ns.sandbox.folder / "flux" / self.ns.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
        options = (f"--path={folder}", "--progress-bar=false")
        flux = binaries.install("flux=2.8.8") / "flux"
        return self.ns.run(flux, "-n", self.ns.name, "diff", "kustomization", "shop", *options, ok=None)

    def differing(self, manifests):
        result = self.diff(manifests)
        assert result.returncode in (0, 1), result.stdout + result.stderr
        return [each for each in manifests if f"{each['kind']}/{self.ns.name}/{obj.name(each)}" in result.stdout]


def _claimed(value, fields):
    if not (fields and isinstance(value, dict)):
        return value
    return {key: _claimed(each, fields[f"f:{key}"]) for key, each in value.items() if f"f:{key}" in fields}


class ArgoCD(Tool):
    """Its server-side diff takes from the dry run only the fields that its own manager owns."""

    manager = "argocd-controller"

    def differing(self, manifests):
        return [each for each in manifests if self._differs(each)]

    def _differs(self, manifest):
        live = self.ns.get(manifest["kind"], obj.name(manifest))
        predicted = self.apply(manifest, dryRun="All")
        [fields] = [entry["fieldsV1"] for entry in obj.claims(predicted) if entry["manager"] == self.manager]
        return _claimed(predicted, fields) != _claimed(live, fields)
