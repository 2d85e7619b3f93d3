"""What kubemolt asks of the API server: few requests at once, lists in pages, and no retry before its time."""

import asyncio

import pytest

from harness.manifests import NEW, OLD, deployment, service
from harness.proxy import Trap, proxying
from kubemolt.api import objects as obj
from kubemolt.api import resources
from kubemolt.sandbox.observer import observing

DOCUMENTED_REQUESTS, DOCUMENTED_PAGE = 32, 500
LISTED = {each.plural for each in (resources.PODS, resources.REPLICA_SETS, resources.SERVICES, resources.PLANS)}


@pytest.fixture
def proxy(operator):
    with proxying(operator.admin) as running:
        yield running


@pytest.fixture
def client(sandbox, proxy):
    with observing(sandbox.write_kubeconfig("observed", sandbox.token, proxy.url)) as connected:
        yield connected


def test_the_operator_asks_for_every_list_in_pages(ns, proxy, operator, sandbox):
    ns.deploy(service(OLD), deployment(OLD))
    with operator.running_with(kubeconfig=sandbox.write_kubeconfig("paging", operator.token, proxy.url)):
        ns.apply(service(NEW), deployment(NEW))
        ns.finished()
    lists = [each for each in proxy.visits if each.method == "GET" and each.path.rpartition("/")[2] in LISTED]
    assert {each.query.get("limit") for each in lists} == {str(DOCUMENTED_PAGE)}


def test_many_writes_go_a_few_at_a_time_and_a_list_is_read_to_its_last_page(plain, proxy, client):
    wanted = [f"settings-{number}" for number in range(DOCUMENTED_PAGE + 1)]

    async def fill():
        metadata = ({"name": name, "namespace": plain.name, "labels": OLD} for name in wanted)
        manifests = (resources.CONFIG_MAPS.type_meta | {"metadata": each} for each in metadata)
        await asyncio.gather(*map(client.cluster.create, manifests))

    client.call(fill())
    assert 1 < max(each.in_flight for each in proxy.visits) <= DOCUMENTED_REQUESTS
    found = client.call(client.cluster.find(resources.CONFIG_MAPS, plain.name, "app"))
    assert sorted(map(obj.name, found)) == sorted(wanted)


def test_a_request_is_sent_again_no_sooner_than_retry_after_says(plain, proxy, client):
    plain.apply(service(OLD))
    proxy.traps[plain.name] = Trap(0, 429)
    client.call(client.cluster.patch(plain.get("Service"), {"metadata": {"labels": {"patched": "yes"}}}))
    refused, repeated = proxy.visits
    assert repeated.arrived - refused.arrived >= 1
