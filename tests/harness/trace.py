"""Everything that happened in a namespace since some moment, from watches."""

import time

from harness.waiting import eventually
from kubemolt.api import objects as obj
from kubemolt.api import resources, selectors
from kubemolt.sandbox.observer import ready_endpoints, states

KINDS = ("Deployment", "ReplicaSet", "Pod", "EndpointSlice", "MigrationPlan", "Service")


class Trace:
    def __init__(self, namespace):
        self._namespace = namespace
        self._wait_for_endpoints()
        record = namespace.observer.recording
        self._seen = {
            kind: namespace.cleanup.enter_context(record(resources.of_kind(kind), namespace.name)) for kind in KINDS
        }
        self._started = time.monotonic()
        self.first_pods = {obj.uid(each.item): each.item for each in self._seen["Pod"] if obj.is_active(each.item)}
        self._first_uids = {obj.uid(each.item) for each in self._seen["Pod"]}

    def _wait_for_endpoints(self):
        def are_current():
            pods, slices = self._namespace.pods(), self._namespace.find("EndpointSlice")
            for service in self._namespace.find("Service"):
                wanted = {
                    obj.name(p)
                    for p in pods
                    if obj.is_ready(p) and selectors.selects(obj.selector(service), obj.labels(p))
                }
                own = [each for each in slices if obj.labels(each)["kubernetes.io/service-name"] == obj.name(service)]
                listed = [endpoint for each in own for endpoint in each["endpoints"] or []]
                assert own and {each["targetRef"]["name"] for each in listed if each["conditions"]["ready"]} == wanted
            return True

        eventually(are_current)

    def sightings(self, kind):
        """They include at least everything that is stored by now."""
        stored = {obj.version(each) for each in self._namespace.find(kind)}
        eventually(lambda: stored <= {obj.version(each.item) for each in list(self._seen[kind])})
        return list(self._seen[kind])

    def every(self, kind):
        return [each.item for each in self.sightings(kind)]

    def states(self, kind):
        return [current for _, current in states(self.sightings(kind))]

    def fewest_endpoints(self, service="web"):
        self._wait_for_endpoints()
        counts = ready_endpoints(self.sightings("EndpointSlice"), service)
        at_start = [count for moment, count in counts if moment <= self._started][-1:]
        return min(at_start + [count for moment, count in counts if moment > self._started])

    def added_pods(self):
        return {obj.uid(pod): pod for pod in self.every("Pod") if obj.uid(pod) not in self._first_uids}

    def assert_pods_kept(self):
        assert [obj.name(pod) for pod in self.added_pods().values()] == []
        assert self._namespace.pod_uids() == self.first_pods.keys()

    def assert_one_rollout(self, replicas):
        added = self.added_pods().values()
        assert len(added) == replicas
        assert len({pod["metadata"]["generateName"] for pod in added}) == 1
        assert not self._namespace.pod_uids() & self.first_pods.keys()

    def assert_one_pod_on_each_node(self):
        for pods in self.states("Pod"):
            nodes = [str(pod["spec"]["affinity"]) for pod in pods if obj.is_active(pod)]
            assert len(nodes) == len(set(nodes))

    def assert_old_pods_kept_their_labels(self):
        for pod in self.every("Pod"):
            if first := self.first_pods.get(obj.uid(pod)):
                assert selectors.unbridged(obj.labels(pod)) == obj.labels(first)
