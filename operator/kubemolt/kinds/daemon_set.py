from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import CONTROLLER_REVISIONS, DAEMON_SETS
from kubemolt.kinds.kind import Kind, count

_GENERATION = "deprecated.daemonset.template.generation"
_POD_GENERATION = "pod-template-generation"


class DaemonSet(Kind):
    resource = DAEMON_SETS
    children = CONTROLLER_REVISIONS
    immutable_fields = ("selector",)
    rollout_fields = ("template", "updateStrategy", "minReadySeconds")
    hash_label = "controller-revision-hash"

    def size(self, workload: Json) -> int:
        return count(workload, "desiredNumberScheduled")

    def available(self, workload: Json) -> int:
        return count(workload, "numberAvailable")

    def is_healthy(self, workload: Json) -> bool:
        return self.is_replaced(workload) and self.available(workload) >= self.size(workload)

    def is_replaced(self, workload: Json) -> bool:
        is_updated = count(workload, "updatedNumberScheduled") >= self.size(workload)
        return obj.is_observed(workload) and (is_updated or not self.replaces(workload, {}))

    def may_be_frozen(self, workload: Json) -> bool:
        """A pass records a new template before it lists the pods, and would replace all that left in between."""
        return obj.is_observed(workload) or not count(workload, "observedGeneration")

    def revision_labels(self, workload: Json, history: list[Json], pod: Json) -> dict[str, str | None]:
        """An equal generation makes a pod current whatever its hash, and the replacement's may be equal by chance."""
        generation, newest = obj.labels(pod).get(_POD_GENERATION), max(history, key=lambda r: r["revision"], default={})
        is_current = newest and generation and generation == obj.annotations(workload).get(_GENERATION)
        current = {self.hash_label: obj.labels(newest).get(self.hash_label)} if is_current else {}
        return {_POD_GENERATION: None} | current
