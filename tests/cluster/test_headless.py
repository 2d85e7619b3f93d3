"""A Service that changes between headless and ordinary."""

import pytest

from harness import guards
from harness.manifests import MAY_RECREATE, NEW, OLD, deployment, headless, plan_for, service
from harness.waiting import eventually
from kubemolt.api import objects as obj


def address(ns):
    return ns.get("Service")["spec"]["clusterIP"]


def forms(to_headless, labels=OLD, **options):
    both = service(OLD, **options), headless(service(labels, **options))
    return both if to_headless else (headless(both[0]), service(labels, **options))


SEND = {
    "apply": lambda ns, *objects: ns.apply(*objects),
    "server-side": lambda ns, *objects: ns.apply(*objects, flags=["--server-side"]),
    "helm 3 --force": lambda ns, *objects: ns.release(3, *objects, flags=["--force"]),
}
DIRECTIONS = pytest.mark.parametrize("to_headless", [True, False], ids=["to-headless", "to-ordinary"])


def test_without_kubemolt_making_it_ordinary_passes_and_changes_nothing(plain):
    for each in forms(to_headless=False):
        plain.apply(each)
    assert address(plain) == "None"


@DIRECTIONS
@pytest.mark.parametrize("way", SEND)
def test_with_the_annotation_it_passes_first_time_along_with_a_new_selector(ns, way, to_headless):
    old, new = forms(to_headless, NEW, meta=MAY_RECREATE)
    SEND[way](ns, old, deployment(OLD))
    ns.rolled_out()
    trace = ns.watch()
    SEND[way](ns, new, deployment(NEW))
    ns.finished("Succeeded", "Succeeded")
    assert (address(ns) == "None") == to_headless
    assert obj.selector(ns.get("Service")) == NEW
    assert trace.fewest_endpoints() == 3
    trace.assert_pods_kept()
    ns.assert_tidy()


@DIRECTIONS
def test_without_it_a_plan_says_which_addresses_change_and_waits(ns, to_headless):
    old, new = forms(to_headless)
    ns.apply(old)
    before = address(ns)
    refusal = ns.apply(new, ok=False).stderr
    notes = str(ns.plans()[0]["status"]["notes"])
    assert (f"{before} stops answering" if to_headless else "resolves to a new cluster IP") in notes
    assert address(ns) == before
    ns.run_suggested(refusal.strip())
    [plan] = ns.finished()
    assert (address(ns) == "None") == to_headless
    ns.patch("migrationplan", obj.name(plan), {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    assert address(ns) == before
    ns.assert_tidy()


def test_undoing_takes_a_new_address_if_the_old_one_has_been_given_away(ns):
    ns.apply(service(OLD))
    before = address(ns)
    ns.apply(plan_for(service(OLD), fields={"clusterIP": "None"}, approved=True))
    ns.finished()
    eventually(lambda: ns.apply(obj.with_spec(service(OLD, name="other"), clusterIP=before), ok=None).returncode == 0)
    ns.patch("migrationplan", "by-hand", {"spec": {"undo": True}})
    ns.reaches("RolledBack")
    assert address(ns) not in (before, "None")


def test_an_update_that_another_webhook_denies_gets_its_address_back(ns):
    old, new = forms(to_headless=True, meta=MAY_RECREATE)
    ns.apply(old)
    before = obj.as_manifest(ns.get("Service"))
    guards.webhook(ns, lambda request: request["userInfo"]["username"] != "admin", resource="services")
    assert "house rules" in ns.apply(new, ok=False).stderr
    ns.finished("RolledBack")
    assert obj.as_manifest(ns.get("Service")) == before


def test_a_blanked_address_is_no_reason_to_recreate(ns):
    ns.apply(service(OLD, meta=MAY_RECREATE))
    before = ns.get("Service")
    ns.kubectl("replace", objects=[obj.with_spec(service(OLD, meta=MAY_RECREATE), clusterIP="")])
    assert (obj.uid(ns.get("Service")), address(ns)) == (obj.uid(before), before["spec"]["clusterIP"])
    assert not [entry for entry in ns.operator_log() if entry["event"] == "answered"]


@pytest.mark.parametrize(("spec", "reason"), [({"selector": None}, "Endpoints"), ({"type": "NodePort"}, "node ports")])
def test_what_would_be_lost_blocks_it(ns, spec, reason):
    old = obj.with_spec(service(OLD, meta=MAY_RECREATE), **spec)
    ns.apply(old)
    new = obj.with_spec(headless(old), type="ClusterIP")
    assert reason in ns.kubectl("replace", objects=[new], ok=False).stderr


@DIRECTIONS
def test_a_release_that_failed_on_it_or_changed_nothing_is_found(plain, to_headless):
    old, new = forms(to_headless)
    plain.release(3, old)
    plain.release(3, new, ok=not to_headless)
    plain.opt_in()
    assert f"Kubernetes {'refuses' if to_headless else 'ignores'}" in plain.reaches("AwaitingApproval")
    plain.approve()
    plain.finished()
    assert (address(plain) == "None") == to_headless
