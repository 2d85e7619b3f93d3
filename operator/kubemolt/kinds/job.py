from typing import ClassVar

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import JOBS, PODS
from kubemolt.kinds.kind import Kind, differences

_GENERATED = tuple(
    f"{prefix}{key}" for prefix in ("", "batch.kubernetes.io/") for key in ("controller-uid", "job-name")
)


def _has_finished(job: Json) -> bool:
    return obj.has_condition(job, "Complete", "Failed")


def _generated(job: Json) -> Labels:
    labels = {} if job["spec"].get("manualSelector") else obj.pod_labels(job)
    return {key: labels[key] for key in _GENERATED if key in labels}


class Job(Kind):
    resource = JOBS
    children = PODS
    immutable_fields = (
        *("selector", "template", "completions", "completionMode"),
        *("podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy"),
    )
    defaults: ClassVar[Json] = {"completions": 1, "completionMode": "NonIndexed"}
    runs_once = True
    has_memory = True

    def selector(self, workload: Json) -> Json:
        return {}

    def changes(self, live: Json, wanted: Json) -> Json:
        """All that differs, since one field is only valid along with another."""
        old, new = self.as_new(live), self.as_new(wanted)
        return differences(old, new) if super().changes(old, new) else {}

    def may_be_mutable(self, live: Json) -> bool:
        return self.is_paused(live) or live["spec"].get("completionMode") == "Indexed"

    def as_new(self, workload: Json) -> Json:
        manifest = obj.as_manifest(workload)
        if workload["spec"].get("manualSelector"):
            return manifest
        manifest = obj.with_pod_labels(manifest, obj.without(obj.pod_labels(manifest), *_GENERATED))
        # A Job without labels is given its pods'.
        manifest = obj.with_metadata(manifest, labels=obj.without(obj.labels(manifest), *_GENERATED))
        return obj.with_spec(manifest, selector=None)

    def completed(self, update: Json, live: Json) -> Json:
        if (
            obj.selector(update) not in ({}, obj.selector(live))
            or update["spec"].get("manualSelector")
            or not _generated(live)
        ):
            return update
        labelled = obj.with_pod_labels(update, obj.pod_labels(update) | _generated(live))
        return obj.with_spec(labelled, selector=obj.selector(live))

    def needs_consent(self, live: Json, wanted: Json) -> list[str]:
        if not _has_finished(live):
            return ["it has not finished, and would be stopped and run again"]
        is_allowed = obj.annotations(wanted).get(names.RECREATE) == "true"
        return [] if is_allowed else [f'it would run again, and is not annotated {names.RECREATE}: "true"']

    def notes(self, before: Json, after: Json) -> list[str]:
        return [f"{obj.title(before)} runs again from the start; its old pods and their logs are deleted"]

    def pausing(self, workload: Json) -> Json:
        return {"spec": {"suspend": True}}

    def resuming(self, workload: Json) -> Json:
        return {"spec": {"suspend": False}}

    def is_paused(self, workload: Json) -> bool:
        return bool(workload["spec"].get("suspend"))

    def has_caught_up(self, workload: Json) -> bool:
        return True

    def memory(self, workload: Json) -> Json:
        """With it, a Job that is restored does not run again."""
        return dict(workload["status"]) if _has_finished(workload) else {}

    def remembering(self, memory: Json, replacement: Json) -> Json:
        return memory

    def is_healthy(self, workload: Json) -> bool:
        return obj.has_condition(workload, "Complete")
