from hypothesis import given
from hypothesis import strategies as st

from harness.manifests import OLD, deployment
from kubemolt.api.snapshot import Pace
from kubemolt.planning import rename

PACES = st.builds(Pace, surge=st.integers(1, 4), unavailable=st.just(0)) | st.builds(
    Pace, surge=st.just(0), unavailable=st.integers(1, 4)
)


def workload(wanted, running, available):
    status = {"observedGeneration": 1, "replicas": running, "availableReplicas": available}
    return {"metadata": {"generation": 1}, "spec": {"replicas": wanted}, "status": status}


@given(st.integers(0, 12), PACES, st.randoms(use_true_random=False))
def test_a_rename_keeps_its_limits_and_ends_in_whatever_order_pods_come_and_go(total, pace, chance):
    old, old_running, new, new_ready = total, total, 0, 0
    for _ in range(4 * total + 2):
        source, destination = workload(old, old_running, old_running), workload(new, new, new_ready)
        old, new = rename.next_replicas(total, total, pace, source, destination)
        assert old + new_ready >= total - pace.unavailable
        assert old_running + new <= total + pace.surge
        if old_running > old and (new_ready == new or chance.random() < 0.5):
            old_running -= 1
        elif new_ready < new:
            new_ready += 1
    assert (old_running, new_ready) == (0, total)


def test_a_percentage_surge_rounds_up():
    live = deployment(OLD, replicas=5, strategy={"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}})
    assert rename.pace(live, []) == Pace(surge=2, unavailable=0)


def test_the_surge_of_the_destinations_own_rollout_is_not_counted_on():
    def at(replicas, available):
        status = {"observedGeneration": 1, "replicas": available, "availableReplicas": available}
        return {"metadata": {"generation": 1}, "spec": {"replicas": replicas}, "status": status}

    assert rename.next_replicas(2, 2, Pace(surge=1, unavailable=0), at(1, 1), at(1, 2)) == (1, 2)
