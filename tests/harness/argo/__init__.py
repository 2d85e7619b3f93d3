"""Argo Rollouts in the sandbox: the real controller if the environment names one, and a stand-in otherwise."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.manifests import ANYTHING, definition
from harness.waiting import eventually
from kubemolt.api import resources
from kubemolt.sandbox.control_plane import free_ports

CONTROLLER = os.environ.get("KUBEMOLT_ROLLOUTS_CONTROLLER")
CRDS = os.environ.get("KUBEMOLT_ROLLOUTS_CRDS")
CRD = "rollouts.argoproj.io"


def _stand_in_definitions(*, is_immutable):
    labels = {"matchLabels": {"type": "object", "additionalProperties": {"type": "string"}}}
    rules = [{"rule": "self == oldSelf", "message": ".spec.selector is immutable"}] * is_immutable
    selector = {"type": "object", "properties": labels, "x-kubernetes-map-type": "atomic"}
    spec = ANYTHING | {"properties": {"selector": selector | {"x-kubernetes-validations": rules}}}
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    return definition(resources.ROLLOUTS, spec, {"status": {}, "scale": scale}), definition(resources.ANALYSIS_RUNS)


class Argo:
    def __init__(self, admin):
        self._admin, self._sandbox = admin, admin.sandbox
        self.is_installed = False

    def install(self):
        if CRDS:
            files = [f"-f={path}" for path in Path(CRDS).glob("*-crd.yaml")]
            self._admin.kubectl("apply", "--server-side", *files)
        else:
            self._admin.apply(*_stand_in_definitions(is_immutable=True))
        self._admin.apply(definition(resources.DESTINATION_RULES))
        self._admin.serves_crds()
        # Its garbage collector would take up to 30 s to learn of the new kinds.
        self._sandbox.kill("controller-manager")
        self._sandbox.start_controller_manager()
        self._start()
        self.is_installed = True

    def _start(self):
        if CONTROLLER:
            ports = (
                f"--{name}={port}" for name, port in zip(("metricsport", "healthzPort"), free_ports(2), strict=True)
            )
            self._sandbox.spawn("argo", CONTROLLER, "--leader-elect=false", *ports)
        else:
            self._sandbox.spawn("argo", sys.executable, Path(__file__).with_name("stand_in.py"))

    def uninstall(self):
        self._sandbox.kill("argo")
        self._admin.kubectl("delete", "crd", CRD)
        self.is_installed = False

    @property
    def is_immutable(self):
        return "immutable" in self._admin.kubectl("get", "crd", CRD, "-o=jsonpath={..x-kubernetes-validations}").stdout

    @contextmanager
    def with_mutable_selector(self, refuses):
        """The stand-in's CRD as it was up to 1.8. `refuses` tries a change of selector as a dry run."""
        if CRDS:
            yield
            return
        self._admin.apply(*_stand_in_definitions(is_immutable=False))
        eventually(lambda: not refuses())
        try:
            yield
        finally:
            self._admin.apply(*_stand_in_definitions(is_immutable=True))

    @contextmanager
    def stopped(self):
        self._sandbox.kill("argo")
        try:
            yield
        finally:
            self._start()
