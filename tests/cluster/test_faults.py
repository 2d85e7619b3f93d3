"""Every write of every strategy is followed by a kill and failed in four ways. Every third is raced by each action.

By default a seeded sample runs. `make test-faults` runs them all.
"""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import pytest

from harness import guards, invariants, storage
from harness.argo import rollouts
from harness.manifests import (
    BLUE_GREEN,
    NEW,
    OLD,
    claim_template,
    daemon_set,
    deployment,
    migration_plan,
    plan_for,
    rollout,
    rollout_plan,
    service,
    stateful_set,
)
from harness.operator import OPTIONS
from harness.proxy import KILL, LOST, Trap, frees_the_name, proxying
from harness.scenarios import REPLICAS, SCENARIOS
from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import plan, resources
from kubemolt.cluster.client import MERGE, path_of
from kubemolt.cluster.errors import ApiError
from kubemolt.cluster.transport import REQUEST_SECONDS
from kubemolt.engine.background import SEARCHES_AT_ONCE

EXHAUSTIVE = os.environ.get("KUBEMOLT_FAULTS") == "all"
# The sample leaves out those that differ little from another.
TWINS = () if EXHAUSTIVE else ("replace-pods", "restore", "stateful-set-undo", "job-by-plan", "stuck-release")
CHOSEN = [name for name in SCENARIOS if name not in TWINS]
BATCH = 8 if EXHAUSTIVE else len(CHOSEN)
# The default hold, since a batch leaves seconds between a Service and its Deployment. A whole batch retires at once.
ROOMY = ("--service-hold=30s", f"--max-retiring={BATCH}")
pytestmark = pytest.mark.timeout(3600 if EXHAUSTIVE else 240)


class Rig:
    def __init__(self, operator, proxy, kubeconfig):
        self.operator, self.proxy, self.kubeconfig = operator, proxy, kubeconfig
        self.write_counts = {}
        # With kubemolt down a Service's update is not held, so none is sent then.
        self.operator_is_up = threading.Lock()

    def send(self, ns, scenario):
        for each in scenario.updates(ns):

            def passes(each=each):
                with self.operator_is_up:
                    if each["kind"] == "Service" and "clusterIP" not in each["spec"]:
                        return ns.apply(each, ok=None).returncode == 0
                return ns.apply(each, ok=None).returncode == 0

            eventually(passes)

    def restart(self, traps=()):
        with self.operator_is_up:
            self.operator.stop()
            self.proxy.traps = dict(traps)
            self.operator.start(*ROOMY, kubeconfig=self.kubeconfig)


@pytest.fixture(scope="module")
def rig(sandbox, operator):
    with proxying(operator.admin) as proxy:
        kubeconfig = sandbox.write_kubeconfig("proxied", operator.token, proxy.url)
        with operator.running_with(*ROOMY, kubeconfig=kubeconfig):
            yield Rig(operator, proxy, kubeconfig)


@pytest.fixture
def inject(rig, argo, new_namespace, names, record_property):
    """Run a trial for each write and fault, a batch at a time, each in a namespace of its own."""
    failures = []

    def run_batch(cases, trial):
        namespaces, traps = [new_namespace() for _ in cases], [Trap(at, fault) for _, at, fault in cases]
        chosen = [name for name, _, _ in cases]
        with ThreadPoolExecutor(BATCH) as pool:
            traces = list(pool.map(lambda name, ns: SCENARIOS[name].prepare(ns), chosen, namespaces))
            rig.proxy.traps = {ns.name: trap for ns, trap in zip(namespaces, traps, strict=True)}
            runs = [pool.submit(trial, *each) for each in zip(chosen, namespaces, traces, traps, strict=True)]
            if traps[0].fault == KILL:
                eventually(
                    lambda: all(trap.sprung.is_set() or run.done() for trap, run in zip(traps, runs, strict=True))
                )
                rig.restart()
        for ns, trap, run, (name, at, fault) in zip(namespaces, traps, runs, cases, strict=True):
            try:
                run.result()
                invariants.close(ns)
                ns.call("request", "DELETE", resources.PLANS.path(ns.name))
            except AssertionError as error:
                error.add_note(f"in {ns.name}, {name} with {fault} at write {at}: {trap.writes[at or 0 :][:1]}")
                failures.append(error)
        return traps

    def run_all(cases, trial):
        return [trap for batch in batched(cases, BATCH, strict=False) for trap in run_batch(batch, trial)]

    def finishes(name, ns, trace, _):
        rig.send(ns, SCENARIOS[name])
        SCENARIOS[name].check(ns, trace)

    def cases_of(name, faults, stride):
        writes, chance = range(rig.write_counts[name]), random.Random(f"{name}{faults}")
        if EXHAUSTIVE:
            return [
                (name, at, fault) for at in writes for index, fault in enumerate(faults) if (at + index) % stride == 0
            ]
        return [(name, at, chance.choice(faults)) for at in chance.sample(writes[:-3], BATCH // len(names))]

    def run(faults, trial=finishes, stride=1):
        uncounted = [name for name in names if name not in rig.write_counts]
        for name, trap in zip(uncounted, run_all([(name, None, None) for name in uncounted], finishes), strict=True):
            rig.write_counts[name] = len(trap.writes)
        cases = [case for name in names for case in cases_of(name, faults, stride)]
        traps = run_all(cases, trial)
        if failures:
            raise ExceptionGroup(f"{len(failures)} of {len(cases)} runs failed", failures)
        # A run can need a few writes fewer than the one that was counted.
        injected = sum(trap.sprung.is_set() for trap in traps)
        assert injected >= len(cases) // 2
        record_property("faults", injected)

    return run


def over(*names):
    """The samples of all scenarios share batches."""
    if EXHAUSTIVE:
        return pytest.mark.parametrize("names", [[name] for name in names], ids=names)
    return pytest.mark.parametrize("names", [names], ids=["sample"])


@over(*CHOSEN)
def test_killed_after_a_write(inject):
    inject([KILL])


@over(*CHOSEN)
def test_a_write_fails(inject):
    inject([409, 429, 500, LOST])


RACES = {
    "scale": lambda ns: ns.kubectl("scale", "deployment/web", "--replicas=3", ok=None),
    "update": lambda ns: ns.kubectl("set", "env", "deployment/web", "HOTFIX=1", ok=None),
    "delete": lambda ns: ns.kubectl("delete", "deployment/web", "--wait=false", ok=None),
    "pod-dies": lambda ns: ns.kubectl("delete", "pod", *map(obj.name, ns.pods()[:1]), "--wait=false", ok=None),
    "namespace": lambda ns: ns.kubectl("delete", "namespace", ns.name, "--wait=false"),
}


@over("update-of-labels", "update-with-image", "recreate", "rename")
def test_a_race(inject):
    def trial(name, ns, trace, trap):
        race, outcomes = trap.fault, []
        trap.fault = lambda: outcomes.append(RACES[race](ns).returncode == 0)
        for each in SCENARIOS[name].sent:
            eventually(
                lambda each=each: (
                    ns.apply(each, ok=None).returncode == 0 or (race == "namespace" and trap.sprung.is_set())
                )
            )

        def has_ended():
            return all(phase in (*plan.FINISHED, "Blocked") for phase in ns.phases()) and not ns.find("Lease")

        eventually(has_ended)
        trap.at = None
        eventually(lambda: outcomes or not trap.sprung.is_set())
        if race == "namespace" and outcomes:
            eventually(lambda: ns.call("get", resources.NAMESPACES, "", ns.name) is None, 90)
            ns.traces.clear()
            return
        ns.rolled_out()
        ns.assert_tidy()
        workloads = ns.find("Deployment")
        if race != "delete":
            assert len(workloads) == 1
            assert obj.selector(ns.get("Service")) == obj.pod_labels(workloads[0])
            assert trace.fewest_endpoints() >= REPLICAS - (race == "pod-dies")
        if outcomes == [True] and name != "rename":
            if race == "scale":
                assert obj.replicas(workloads[0]) == 3
            if race == "update":
                assert "HOTFIX" in str(obj.template(workloads[0]))
            if race == "delete" and name == "recreate":
                assert not workloads

    inject(list(RACES), trial, stride=3)


@pytest.mark.parametrize("hanging", ["rolebindings", "migrationplans"])
def test_namespaces_whose_writes_hang_hold_up_no_other(ns, new_namespace, rig, hanging):
    scenario = SCENARIOS["stuck-release"]
    trace, waiting = scenario.prepare(ns), [new_namespace(mode=None) for _ in range(SEARCHES_AT_ONCE + 1)]
    ns.cleanup.callback(rig.restart)
    rig.proxy.traps = {each.name: Trap(lambda _, path, __: path.endswith(hanging), KILL) for each in waiting}
    for each in waiting:
        each.apply(deployment(OLD, replicas=0))
        each.patch("deployment", "web", {"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}})
        each.opt_in()
    eventually(lambda: all(trap.sprung.is_set() for trap in rig.proxy.traps.values()), REQUEST_SECONDS - 5)
    scenario.check(ns, trace)


@pytest.mark.parametrize("labels", [OLD, NEW], ids=["old-manifest", "new-manifest"])
def test_a_deployer_creates_the_workload_while_its_name_is_free(ns, rig, labels):
    trace = ns.deploy(service(OLD), deployment(OLD, meta={"finalizers": ["example.com/backup"]}))

    def create_without_a_count():
        ns.apply(deployment(labels, replicas=None))
        time.sleep(1)  # Long enough for its controller to scale down.

    trap = rig.proxy.traps[ns.name] = Trap(frees_the_name, create_without_a_count)
    ns.apply(migration_plan(NEW, approved=True))
    ns.finished()
    ns.rolled_out()
    assert trap.sprung.is_set()
    assert obj.selector(ns.get("Service")) == obj.pod_labels(ns.get("Deployment")) == NEW
    assert obj.finalizers(ns.get("Deployment")) == ["example.com/backup"]
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


@pytest.mark.parametrize(("kind", "labels"), [("StatefulSet", OLD), ("StatefulSet", NEW), ("DaemonSet", OLD)])
def test_nor_does_that_cost_a_claim_or_double_a_pod(ns, rig, kind, labels):
    def manifest(labels, replicas):
        claims = {"volumeClaimTemplates": [claim_template(ns.name)]} | storage.DELETE_CLAIMS
        return daemon_set(labels) if kind == "DaemonSet" else stateful_set(labels, replicas=replicas, **claims)

    def create_without_a_count():
        ns.apply(manifest(labels, None))
        time.sleep(1)  # Long enough for its controller to scale down, or to start pods of its own.

    storage.provide(ns)
    trace, claims = ns.deploy(service(OLD), manifest(OLD, 3)), storage.claims(ns)
    trap = rig.proxy.traps[ns.name] = Trap(frees_the_name, create_without_a_count)
    ns.apply(plan_for(manifest(OLD, 3), selector={"matchLabels": NEW}, approved=True))
    ns.finished()
    ns.rolled_out()
    assert trap.sprung.is_set() and obj.pod_labels(ns.get(kind)) == NEW
    assert storage.claims(ns) == claims
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def begins_the_swap(method, path, body):
    return b'"reason": "Replace"' in body


def test_an_update_that_is_sent_again_does_not_find_the_name_free(ns, rig):
    trace, slow_swap = ns.deploy(deployment(OLD)), Trap(frees_the_name, lambda: time.sleep(1.5))

    def wait_until_just_before_the_refusal():
        time.sleep(max(0, started + 3.3 - time.monotonic()))
        rig.proxy.traps[ns.name] = slow_swap

    rig.proxy.traps[ns.name] = Trap(begins_the_swap, wait_until_just_before_the_refusal)
    with rig.operator.running_with("--answer-within=4s", kubeconfig=rig.kubeconfig):
        started = time.monotonic()
        ns.apply(deployment(NEW))
        ns.finished()
    assert slow_swap.sprung.is_set()
    trace.assert_pods_kept()


def test_an_update_is_told_to_come_again_before_the_api_server_gives_up_on_it(ns, rig):
    trace, is_answered = ns.deploy(deployment(OLD)), threading.Event()
    rig.proxy.traps[ns.name] = Trap(begins_the_swap, lambda: is_answered.wait(10))
    changes = {"spec": {"selector": {"matchLabels": NEW}, "template": {"metadata": {"labels": NEW}}}}
    with pytest.raises(ApiError, match="is still migrating") as refused:
        ns.call("attempt", "PATCH", path_of(ns.get("Deployment")), {"timeout": "5s"}, changes, {"Content-Type": MERGE})
    is_answered.set()
    assert (refused.value.code, refused.value.retry_after) == (429, 1)
    ns.finished()
    trace.assert_pods_kept()


def test_a_deletion_is_refused_until_the_replacement_has_its_pods(ns, rig):
    trace, answers = ns.deploy(deployment(OLD)), []
    rig.proxy.traps[ns.name] = Trap(
        lambda method, path, _: method == "POST" and path.endswith("/deployments"),
        lambda: answers.append(ns.kubectl("delete", "deployment/web", "--wait=false", ok=None).stderr),
    )
    ns.apply(migration_plan(NEW, approved=True))
    ns.finished()
    assert "Delete it again in a moment" in answers[0]
    trace.assert_pods_kept()


def test_a_rollout_keeps_its_services_and_an_abort_across_a_crash_while_its_name_is_free(ns, rig, argo):
    trace = rollouts.deploy(ns, *rollouts.services(OLD), rollout(OLD, strategy=BLUE_GREEN))
    ns.apply(rollout(OLD, strategy=BLUE_GREEN, image="web:2"))
    stable = rollouts.pauses(ns)["stableRS"]
    trap = rig.proxy.traps[ns.name] = Trap(frees_the_name, KILL)
    ns.apply(rollout_plan(migration_plan(NEW, approved=True)))
    eventually(lambda: trap.sprung.is_set() and not ns.get("Rollout"))
    ns.kubectl("annotate", "service/web", "look=again")
    eventually(lambda: "stays on its revision" in ns.sandbox.log("argo").read_text())
    trap = Trap(lambda method, path, _: method == "POST" and path.endswith("/rollouts"), KILL)
    rig.restart({ns.name: trap})
    eventually(lambda: trap.sprung.is_set() and ns.get("Rollout"))
    ns.patch("rollout", "web", {"status": {"abort": True}}, "--subresource=status")
    rig.restart()
    ns.finished()
    eventually(lambda: rollouts.status(ns)["phase"] == "Degraded")
    assert rollouts.status(ns)["stableRS"] == stable
    rollouts.assert_always_steered(trace, stable)


def test_a_frozen_workload_refuses_what_would_lose_pods_or_a_deletion(ns, rig):
    trace = ns.deploy(deployment(OLD))
    trap = rig.proxy.traps[ns.name] = Trap(lambda method, path, _: method == "DELETE" and "/replicasets/" in path, KILL)
    ns.apply(migration_plan(NEW, approved=True))
    replica_set = eventually(
        lambda: trap.sprung.is_set() and next(filter(obj.is_deleting, ns.find("ReplicaSet")), None)
    )
    assert "Delete it again in a moment" in ns.kubectl("delete", "deployment/web", ok=False).stderr
    unblocking = {"metadata": {"finalizers": None}}
    assert "would delete this ReplicaSet's pods" in ns.patch("rs", obj.name(replica_set), unblocking, ok=False).stderr
    rig.restart()
    ns.finished()
    trace.assert_pods_kept()


def test_another_replica_takes_over_within_15_seconds_and_not_before(ns, rig, sandbox):
    trace = ns.deploy(service(OLD), deployment(OLD))
    trap = rig.proxy.traps[ns.name] = Trap(lambda method, path, _: "/pods/" in path, lambda: released.wait(60))
    released = threading.Event()
    ns.apply(migration_plan(NEW, approved=True))
    eventually(trap.sprung.is_set)
    sandbox.start_operator("--local", *OPTIONS, "--identity=other", name="other", kubeconfig=rig.operator.kubeconfig)
    try:
        time.sleep(12)
        assert [lease["spec"]["holderIdentity"].split("/")[0] for lease in ns.find("Lease")] == ["test"]
        assert ns.phases() == ["Running"]
        rig.operator.stop()
        eventually(lambda: ns.phases() == ["Succeeded"], 15)
    finally:
        released.set()
        sandbox.kill("other", signal.SIGTERM)
        if not rig.operator.is_running:
            rig.operator.start(*ROOMY, kubeconfig=rig.kubeconfig)
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 3
    ns.assert_tidy()


def test_the_api_server_restarts_in_the_middle_of_plans(new_namespace, rig, sandbox):
    cases = [(SCENARIOS[name], new_namespace()) for name in ("recreate", "rename")]
    traces = [scenario.prepare(ns) for scenario, ns in cases]
    is_back = threading.Event()
    for (scenario, ns), marker in zip(cases, ("/replicasets", "/deployments"), strict=True):
        trap = Trap(
            lambda method, path, _, marker=marker: method == "POST" and path.endswith(marker), lambda: is_back.wait(120)
        )
        rig.proxy.traps[ns.name] = trap
        rig.send(ns, scenario)
        eventually(trap.sprung.is_set)
    sandbox.kill("api-server")
    is_back.set()
    sandbox.start_api_server()
    for (scenario, ns), trace in zip(cases, traces, strict=True):
        eventually(lambda ns=ns: ns.phases() == ["Succeeded"], 120)
        scenario.check(ns, trace)
    later = new_namespace()
    later.apply(migration_plan(NEW))
    later.reaches("Blocked")


def hands_over(method, path, body):
    return "/pods/" in path and b'"kind": "ReplicaSet"' in body


HANDOVER = {
    "parking": lambda method, path, body: b'"kind": "Namespace"' in body,
    "created": lambda method, path, body: method == "POST" and path.endswith("/replicasets"),
    "giving": hands_over,
}


@pytest.mark.parametrize(("moment", "ending"), [*((each, "Succeeded") for each in HANDOVER), ("giving", "RolledBack")])
def test_killed_while_many_pods_are_handed_over(ns, rig, moment, ending):
    trace = ns.deploy(service(OLD), deployment(OLD, replicas=34))
    trap = rig.proxy.traps[ns.name] = Trap(HANDOVER[moment], KILL)
    ns.apply(migration_plan(NEW, approved=True))
    eventually(trap.sprung.is_set)
    if ending == "RolledBack":
        guards.webhook(ns, lambda request: "app" in obj.pod_labels(request["object"]), operations=("CREATE",))
    rig.restart()
    ns.finished(ending)
    trace.assert_pods_kept()
    assert trace.fewest_endpoints() == 34
    ns.assert_tidy()
