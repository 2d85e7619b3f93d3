"""What must hold after every cluster test, whatever it did."""

from kubemolt.api import names
from kubemolt.api import objects as obj


def check_conditions(plan):
    status = plan.get("status") or {}
    if not status.get("phase"):
        return
    by_type = {each["type"]: each for each in status["conditions"]}
    assert (by_type["Ready"]["status"] == "True") == (status["phase"] == "Succeeded")
    abnormal = by_type.keys() - {"Ready"}
    allowed = {"Succeeded": [set()], "Running": [{"Reconciling"}, {"Stalled"}]}.get(status["phase"], [{"Stalled"}])
    assert abnormal in allowed, status["conditions"]
    assert all(by_type[each]["status"] == "True" for each in abnormal)
    assert all(
        each["message"] and each["observedGeneration"] == status["observedGeneration"] for each in by_type.values()
    )
    assert status["observedGeneration"] <= plan["metadata"]["generation"]


def close(namespace):
    if not namespace.is_closed:
        namespace.is_closed = True
        with namespace.cleanup:
            # pytest shows this only when the test fails.
            print(*namespace.operator_log(), sep="\n")
            _check(namespace)
            # Or every later start of the operator would look for orphans in it.
            namespace.opt_out()


def _check(namespace):
    plans, workloads = namespace.plans(), namespace.workloads()
    assert not [obj.name(each) for each in workloads if obj.is_deleting(each)]
    for trace in namespace.traces:
        plans += trace.every("MigrationPlan")
        workloads += trace.every("Deployment")
    for plan in plans:
        check_conditions(plan)
    assert not [each for each in workloads if names.MARKER in obj.annotations(each)]
    assert not [entry for entry in namespace.operator_log() if "exception" in entry]
