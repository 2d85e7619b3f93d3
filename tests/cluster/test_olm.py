"""A ClusterServiceVersion that changes a Deployment's selector."""

import json

import pytest

from harness import olm
from harness.manifests import NEW, OLD, service
from harness.releases import has_been_searched
from harness.waiting import eventually
from kubemolt.api import names
from kubemolt.api import objects as obj

CSV = "ClusterServiceVersion"


@pytest.fixture(scope="module", autouse=True)
def _installed(operator):
    olm.install(operator.admin)


def begin_replacing(ns, *, is_stuck):
    ns.apply(olm.version(1, OLD), service(OLD))
    eventually(lambda: olm.phases(ns) == {"shop.v1": "Succeeded"})
    trace = ns.watch()
    ns.apply(olm.version(2, NEW), service(NEW if not is_stuck else OLD))
    if is_stuck:

        def cycles():
            went = [each["phase"] for each in obj.dig(ns.get(CSV, "shop.v2"), "status", "conditions", default=[])]
            return went.count("Failed") >= 2 and "Pending" in went and olm.phases(ns)["shop.v1"] == "Replacing"

        eventually(cycles)
    return trace


def assert_replaced(ns, trace):
    eventually(lambda: olm.phases(ns) == {"shop.v2": "Succeeded"}, 90)
    ns.apply(service(NEW))
    eventually(lambda: [phase for phase in ns.phases() if phase != "Superseded"] == ["Succeeded"])
    live = ns.get("Deployment")
    assert obj.selector(live) == {"matchLabels": NEW}
    assert (obj.labels(live)["olm.owner"], obj.labels(live)["olm.managed"]) == ("shop.v2", "true")
    assert olm.HASH in obj.labels(live)
    assert [owner["uid"] for owner in obj.owners(live)] == [obj.uid(ns.get(CSV, "shop.v2"))]
    assert ns.images() == ["web:2"] * 3
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()
    eventually(lambda: olm.phases(ns) == {"shop.v2": "Succeeded"})


@pytest.mark.parametrize("is_stuck", [False, True], ids=["fresh", "already-stuck"])
def test_auto_completes_the_replacement(new_namespace, is_stuck):
    ns = new_namespace(None if is_stuck else names.AUTO)
    with olm.running(ns):
        trace = begin_replacing(ns, is_stuck=is_stuck)
        ns.opt_in()
        assert_replaced(ns, trace)
    trace.assert_one_rollout(3)


def test_plan_mode_explains_it_on_the_version_and_makes_one_plan(new_namespace):
    ns = new_namespace(names.PLAN)
    with olm.running(ns):
        trace = begin_replacing(ns, is_stuck=True)
        report = ns.reports("UpgradeStuck")
        assert ns.events("UpgradeStuck")[0]["involvedObject"]["uid"] == obj.uid(ns.get(CSV, "shop.v2"))
        assert "cannot replace shop.v1: it changes the selector of Deployment web" in report
        assert ns.phases() == ["AwaitingApproval"]
        trace.assert_pods_kept()
        ns.run_suggested(report)
        assert_replaced(ns, trace)
    trace.assert_one_rollout(3)


def test_the_record_alone_makes_a_plan_that_waits_and_olms_own_update_takes_over(plain):
    with olm.running(plain):
        trace = begin_replacing(plain, is_stuck=True)
    plain.opt_in()
    assert "OLM's own update has not come" in plain.reaches("AwaitingApproval")
    has_been_searched(plain)
    trace.assert_pods_kept()
    with olm.running(plain):
        assert_replaced(plain, trace)
    eventually(lambda: sorted(plain.phases()) == ["Succeeded", "Superseded"])


def test_scan_finds_it_where_the_operator_is_not_let_in_and_its_command_mends_it(plain):
    with olm.running(plain):
        trace = begin_replacing(plain, is_stuck=True)
        [found] = json.loads(plain.molt("scan", "-ojson", code=1))["items"]
        assert found["problem"] == "StuckUpgrade" and "shop.v2" in str(found)
        plain.run_suggested(found["command"], options="--yes")
        assert_replaced(plain, trace)
