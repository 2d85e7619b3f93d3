"""Upgrades that rename a label."""

import time
from concurrent.futures import ThreadPoolExecutor

from bench import chart, methods
from bench.rig import seconds_until, table
from bench.upgrade import COLUMNS, START_SECONDS, Application, medians, rolling
from harness.argo import Argo
from harness.manifests import NEW, OLD, daemon_set, plan_for, rename_plan, rollout, service, stateful_set
from harness.operator import ROOT
from kubemolt.api import names
from kubemolt.api import objects as obj


def _runs(rig, name, mode, ways, *, install=methods.apply, **shape):
    application = Application(rig, rig.namespace(name, mode), **shape)
    application.upgrade(install, is_first=True)
    # A plan leaves kubectl's record of the last apply behind, and the next apply would keep the label that it added.
    return {
        way: [application.upgrade(method, then=methods.apply) for _ in range(rig.runs)] for way, method in ways.items()
    }


def _middle(results):
    return sorted(results, key=lambda each: each.seconds)[(len(results) - 1) // 2]


def _report(title, results):
    ours = _middle(next(iter(results.values())))
    rows = [[way, *medians(each), f"{_middle(each).seconds / ours.seconds:.1f}x"] for way, each in results.items()]
    table(title, ["Method", *COLUMNS, "Time against the first row"], rows)
    print("\nCPU seconds of the first row:", ", ".join(f"{name} {used:.1f}" for name, used in ours.cpu.items()))


def _by_plan(ns, objects):
    workload = objects[-1]
    manifest = plan_for(workload, selector=obj.selector(workload), approved=True)
    ns.kubectl("create", "--validate=false", objects=[manifest | {"metadata": {"generateName": "bench-"}}])


def _by_command(ns, objects):
    ns.molt("migrate", "--yes", objects=objects)


def _rename(rig, replicas, peers):
    rig.start_operator()
    results = _runs(rig, "healed", names.AUTO, {"kubemolt": methods.apply}, replicas=replicas)
    results |= _runs(rig, "plain", None, peers, replicas=replicas)
    _report(f"Label rename, {replicas:,} replicas", results)
    return results


def rename_5(rig):
    _rename(rig, 5, methods.PEERS)


def rename_200(rig):
    results = _rename(rig, 200, methods.PEERS)
    (ROOT / "docs/endpoints.svg").write_text(chart.draw({way: _middle(each) for way, each in results.items()}, 200))


def rename_1000(rig):
    rig.start_operator()
    _report("Label rename, 1,000 replicas", _runs(rig, "big", names.AUTO, {"kubemolt": methods.apply}, replicas=1000))


def interfaces(rig):
    rig.start_operator()
    for replicas in (7, 130):
        ways = {"`kubectl apply`": methods.apply, "a MigrationPlan": _by_plan, "`kubemolt migrate`": _by_command}
        results = _runs(rig, f"served-{replicas}", names.AUTO, ways, replicas=replicas)
        alone = {"`kubemolt migrate`, running the engine itself": _by_command}
        _report(
            f"Each interface, {replicas} replicas",
            results | _runs(rig, f"alone-{replicas}", None, alone, replicas=replicas),
        )


def release(rig):
    def helm(ns, objects):
        ns.release(4, *objects)

    rig.start_operator()
    healed, plain = (Application(rig, rig.namespace(*each), 5, count=50) for each in (("helm", names.AUTO), ("plain",)))
    with rig.unthrottled():
        healed.upgrade(helm, is_first=True)
        plain.upgrade(methods.apply, is_first=True)
    counts, seconds = rig.requests(), rig.requests("sum")
    ours = [healed.upgrade(helm) for _ in range(rig.runs)]
    counts, seconds = rig.requests() - counts, rig.requests("sum") - seconds
    results = {"kubemolt, `helm upgrade`": ours}
    for way in (methods.REPLACE, methods.APPLY):
        results[way] = [plain.upgrade(methods.PEERS[way]) for _ in range(rig.runs)]
    _report("One release of 50 Deployments and Services, 5 replicas each", results)
    print("Seconds of each run, which leaves 50 more plans:", *(f"{each.seconds:.1f}" for each in ours))
    kinds = [
        *((what, counts[what], spent) for what, spent in seconds.most_common(8)),
        ("All", counts.total(), seconds.total()),
    ]
    rows = [[what, count / 50 / rig.runs, spent / 50 / rig.runs] for what, count, spent in kinds]
    table("Requests of all clients, for each Deployment", ["Request", "Count", "Seconds in the API server"], rows)


def namespaces(rig):
    rig.start_operator()
    applications = [Application(rig, rig.namespace(f"team-{index}", names.AUTO), 2) for index in range(50)]
    with ThreadPoolExecutor(len(applications)) as pool:
        list(pool.map(lambda each: each.upgrade(methods.apply, is_first=True), applications))
        results = list(pool.map(lambda each: each.upgrade(methods.apply), applications))
    seconds = sorted(each.seconds for each in results)
    row = [len(results), seconds[len(seconds) // 2], seconds[-1], min(each.fewest for each in results)]
    header = ["Passed first time", "Median seconds", "Slowest", "Fewest endpoints", "Pods restarted", "Operator's MiB"]
    row += [sum(each.restarted for each in results), round(rig.operator_peak_mib())]
    table("50 namespaces at once, 2 replicas each", header, [row])


def other_kinds(rig):
    def parallel(labels, **options):
        return stateful_set(labels, podManagementPolicy="Parallel", **options)

    rig.start_operator()
    Argo(rig.admin).install()
    for kind, workload, sizes in (
        ("StatefulSet", parallel, (5, 100)),
        ("DaemonSet", daemon_set, (3,)),
        ("Rollout", rollout, (5, 100)),
    ):
        for replicas in sizes:
            name, shape = f"{kind.lower()}-{replicas}", {"replicas": replicas, "workload": workload}
            results = _runs(rig, name, names.AUTO, {"kubemolt": methods.apply}, **shape)
            results |= _runs(rig, f"{name}-plain", None, {methods.REPLACE: methods.replace_force}, **shape)
            _report(f"{kind}, {replicas} pods", results)


def new_name(rig):
    rig.start_operator()
    rows = []
    for replicas in (5, 100):
        ns = rig.namespace(f"renamed-{replicas}", names.AUTO)
        trace = ns.deploy(service(OLD), rolling(OLD, replicas=replicas, start=START_SECONDS))
        started = time.monotonic()
        ns.apply(rename_plan(NEW))
        seconds = seconds_until(lambda ns=ns: ns.phases() == ["Succeeded"], started)
        rows.append([replicas, seconds, trace.fewest_endpoints()])
        ns.cleanup.close()
    table("The strategy Rename, one run", ["Replicas", "Seconds", "Fewest endpoints"], rows)


def ordinary(rig):
    def calls():
        return round(rig.counted("apiserver_admission_webhook_request_total", names.GROUP))

    rig.start_operator()
    ns = rig.namespace("ordinary", names.AUTO)
    ns.apply(service(OLD), rolling(OLD))
    before = calls()
    for number in range(25):
        meta = {"labels": {"release": str(number)}}
        ns.apply(service(OLD, meta=meta), rolling(OLD, image=f"web:{number}", replicas=1 + number % 3, meta=meta))
    between = calls()
    ns.apply(service(NEW), rolling(NEW))
    rows = [["50 updates of images, replicas and labels", between - before], ["One label rename", calls() - between]]
    table("Webhook calls, as the API server counts them", ["Work", "Calls"], rows)
