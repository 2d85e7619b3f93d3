"""A chart that moves a CRD out of its templates loses neither it nor its resources."""

from types import SimpleNamespace

import pytest

from harness.manifests import ANYTHING, NEW, OLD, definition, deployment, service
from harness.releases import has_been_searched
from harness.waiting import eventually
from kubemolt.api import names, resources
from kubemolt.api import objects as obj
from kubemolt.deployers import helm


class Widgets:
    def __init__(self, ns):
        self.ns, self.group = ns, f"{ns.name}.example.com"
        self.name = f"widgets.{self.group}"
        ns.cleanup.callback(ns.kubectl, "delete", "crd", self.name, "--ignore-not-found", "--wait=false")

    def crd(self, *fields, **annotations):
        resource = SimpleNamespace(group=self.group, version="v1", kind="Widget", plural="widgets")
        spec = ANYTHING | {"nullable": False, "properties": {field: {"type": "string"} for field in fields}}
        return obj.with_metadata(definition(resource, spec), annotations=annotations)

    def live(self):
        found = self.ns.call("get", resources.CRDS, "", self.name)
        return found if found and not obj.is_deleting(found) else None

    def is_guarded(self):
        return obj.annotations(self.live()).get(helm.RESOURCE_POLICY) == "keep"

    def create_one(self):
        widget = {"apiVersion": f"{self.group}/v1", "kind": "Widget", "metadata": {"name": "one"}}
        eventually(lambda: self.ns.apply(widget, ok=None).returncode == 0)
        return self.uid()

    def uid(self):
        return self.ns.kubectl("get", self.name, "one", "-o=jsonpath={.metadata.uid}").stdout


@pytest.mark.parametrize(("major", "mode"), [(3, names.AUTO), (4, names.AUTO), (3, names.PLAN), (4, names.PLAN)])
def test_the_upgrade_passes_with_the_crd_whole_and_it_can_still_be_deleted(plain, major, mode):
    widgets = Widgets(plain)
    plain.release(major, widgets.crd(), service(OLD), deployment(OLD, replicas=1))
    uid, labels = widgets.create_one(), NEW if mode == names.AUTO else OLD
    plain.opt_in(mode)
    eventually(widgets.is_guarded)
    hooks, crds = (
        ([], [widgets.crd()]) if mode == names.AUTO else ([widgets.crd(**{"helm.sh/hook": "pre-install"})], [])
    )
    plain.release(major, service(labels), deployment(labels, replicas=1), *hooks, crds=crds)
    assert widgets.uid() == uid
    report = plain.reports("CRDKept")
    assert widgets.name in report and not plain.events("CRDOutdated")
    plain.run_suggested(report)
    assert widgets.live() is None


def test_the_guard_holds_while_kubemolt_is_down_and_comes_back_after_a_forced_upgrade(ns, operator):
    widgets = Widgets(ns)
    ns.release(3, widgets.crd(), service(OLD))
    uid = widgets.create_one()
    eventually(widgets.is_guarded)
    ns.release(3, widgets.crd("size"), service(OLD), flags=["--force"])
    eventually(widgets.is_guarded)
    with operator.down():
        ns.release(3, service(OLD))
    assert widgets.uid() == uid
    assert widgets.name in ns.reports("CRDKept")


@pytest.mark.parametrize("way", ["not opted in", "ignored", "uninstall 3", "uninstall 4"])
def test_helm_deletes_it_as_usual(plain, way):
    widgets, major = Widgets(plain), 4 if way.endswith("4") else 3
    plain.release(major, widgets.crd(), service(OLD))
    if way != "not opted in":
        plain.opt_in()
        eventually(widgets.is_guarded)
    if way == "ignored":
        plain.kubectl("annotate", "crd", widgets.name, f"{names.IGNORE}=true")
        eventually(lambda: not widgets.is_guarded())
    plain.helm(major, "uninstall", "shop") if way.startswith("uninstall") else plain.release(major, service(OLD))
    assert widgets.live() is None


def test_the_operator_can_change_nothing_else_in_a_crd(ns):
    widgets = Widgets(ns)
    ns.apply(widgets.crd(note="mine"))
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "gone"}
    itself = "--as=system:serviceaccount:kubemolt:kubemolt"
    for changes in (
        {"spec": {"names": {"shortNames": ["w"]}}},
        {"metadata": {"ownerReferences": [owner]}},
        {"metadata": {"annotations": {"note": None}}},
        {"metadata": {"annotations": {"other": "1"}}},
    ):
        assert "nothing in a CRD but" in ns.patch("crd", widgets.name, changes, itself, ok=False).stderr


@pytest.mark.parametrize(("major", "state"), [(3, "CRDMissing"), (4, "CRDOutdated"), (3, "in a hook")])
def test_a_crd_that_helm_does_not_upgrade_is_reported_with_the_command_that_applies_it(ns, major, state):
    widgets, hook = Widgets(ns), {"helm.sh/hook": "pre-install"}
    if state == "in a hook":
        ns.release(major, service(OLD), widgets.crd("size", **hook))
        ns.release(major, service(OLD), widgets.crd("size", "colour", **hook))
    else:
        ns.release(major, service(OLD), crds=[widgets.crd("size")] * (state == "CRDOutdated"))
        has_been_searched(ns)
        assert not ns.events(state)
        ns.release(major, service(OLD), crds=[widgets.crd("size", "colour")])
    ns.run_suggested(ns.reports(state.replace("in a hook", "CRDOutdated")))
    assert "colour" in str(widgets.live()["spec"])
