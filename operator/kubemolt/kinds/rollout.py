"""Argo Rollouts' Rollout.

A Rollout whose `spec.paused` is set still creates ReplicaSets and promotes a first revision. So kubemolt pauses one by
giving it to a controller instance that does not exist.
"""

import json

from kubemolt.api import argo, names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.api.resources import ANALYSIS_RUNS, EXPERIMENTS, REPLICA_SETS, ROLLOUTS, TRAFFIC_SPLITS
from kubemolt.kinds.kind import Hindrance, Kind

_ANALYSES = (
    ("canary", "currentStepAnalysisRunStatus"),
    ("canary", "currentBackgroundAnalysisRunStatus"),
    ("blueGreen", "prePromotionAnalysisRunStatus"),
    ("blueGreen", "postPromotionAnalysisRunStatus"),
)
_HASHES = (("stableRS",), ("currentPodHash",), ("blueGreen", "activeSelector"), ("blueGreen", "previewSelector"))
_METADATA = (obj.labels, obj.annotations)
_ROUTING = ("activeService", "previewService", "stableService", "canaryService", "pingPong", "trafficRouting")


def _strategy(rollout: Json) -> Json:
    strategies = obj.dig(rollout, "spec", "strategy", default={})
    return dict(strategies.get("canary") or strategies.get("blueGreen") or {})


def _is_hidden(rollout: Json) -> bool:
    return obj.labels(rollout).get(argo.INSTANCE) == names.NAME


def _is_promoted(rollout: Json) -> bool:
    return bool(obj.dig(rollout, "status", "stableRS") == obj.dig(rollout, "status", "currentPodHash"))


def _overrides_template(rollout: Json) -> bool:
    added = [value for field, value in _strategy(rollout).items() if field.endswith("Metadata")]
    return any(read({"metadata": each}).keys() & read(obj.template(rollout)) for each in added for read in _METADATA)


def is_analysing(rollout: Json) -> bool:
    runs = filter(None, (obj.dig(rollout, "status", *path) for path in _ANALYSES))
    is_running = any(run.get("status") in (None, "", "Pending", "Running") for run in runs)
    return is_running or bool(obj.dig(rollout, "status", "canary", "currentExperiment"))


def is_at_rest(rollout: Json) -> bool:
    """Whether its controller has no update, pause, abort or analysis for which it might keep old pods."""
    status = rollout.get("status") or {}
    is_held = rollout["spec"].get("paused") or status.get("pauseConditions") or status.get("abort")
    return _is_promoted(rollout) and not is_held and not is_analysing(rollout)


def hashes_in_use(rollout: Json) -> set[str]:
    weights = obj.dig(rollout, "status", "canary", "weights", default={})
    routed = [weights.get("stable"), weights.get("canary"), *(weights.get("additional") or [])]
    found = [obj.dig(rollout, "status", *path) for path in _HASHES]
    return set(filter(None, [*found, *(obj.dig(each, "podTemplateHash") for each in routed)]))


class Rollout(Kind):
    resource = ROLLOUTS
    children = REPLICA_SETS
    immutable_fields = ("selector",)
    rollout_fields = ("template", "strategy", "minReadySeconds")
    dependents = (ANALYSIS_RUNS, EXPERIMENTS, TRAFFIC_SPLITS)
    hash_label = argo.HASH
    revision_annotation = argo.REVISION
    steers_services = True
    has_memory = True
    silent_failure = (
        "its new selector would strand its ReplicaSets and skip the canary steps. `kubemolt migrate -f` keeps both"
    )
    resume_command = "kubectl argo rollouts promote {name} -n {namespace}"
    undo_command = "kubectl argo rollouts undo {name} -n {namespace}"

    @property
    def trigger(self) -> str:
        return f"{super().trigger} || object.spec.?workloadRef.?name != oldObject.spec.?workloadRef.?name"

    def changes(self, live: Json, wanted: Json) -> Json:
        """Its CRD compares them as they are written."""
        return {"selector": obj.selector(wanted)} if obj.selector(wanted) != obj.selector(live) else {}

    def pausing(self, workload: Json) -> Json:
        own = {} if _is_hidden(workload) else {names.INSTANCE: obj.labels(workload).get(argo.INSTANCE)}
        return {"metadata": {"labels": {argo.INSTANCE: names.NAME} | own}}

    def resuming(self, workload: Json) -> Json:
        own = {argo.INSTANCE: obj.labels(workload).get(names.INSTANCE)} if _is_hidden(workload) else {}
        return {"metadata": {"labels": {names.INSTANCE: None} | own}}

    def has_caught_up(self, workload: Json) -> bool:
        return super().has_caught_up(workload) or _is_hidden(workload)

    def is_healthy(self, workload: Json) -> bool:
        is_up = min(self.available(workload), obj.dig(workload, "status", "updatedReplicas", default=0))
        is_current = obj.is_observed(workload) and obj.dig(workload, "status", "phase") == "Healthy"
        return bool(is_current and _is_promoted(workload) and is_up >= obj.replicas(workload))

    def hindrance(self, workload: Json) -> Hindrance:
        phase = obj.dig(workload, "status", "phase") if obj.is_observed(workload) else None
        return "Paused" if phase == "Paused" else "RolloutStalled" if phase == "Degraded" else ""

    def surge_limits(self, workload: Json) -> Json:
        return {limit: _strategy(workload).get(limit, "25%") for limit in ("maxSurge", "maxUnavailable")}

    def controller_labels(self, child: Json) -> set[str]:
        try:
            return {argo.HASH, *json.loads(obj.annotations(child)[argo.EPHEMERAL_METADATA])["labels"]}
        except KeyError, TypeError, ValueError, RecursionError:
            return {argo.HASH}

    def lender(self, workload: Json) -> str | None:
        name: str | None = obj.dig(workload, "spec", "workloadRef", "name")
        return name

    def memory(self, workload: Json) -> Json:
        has_released = obj.dig(workload, "status", "stableRS")
        return dict(workload["status"]) | {"observedGeneration": "0"} if has_released else {}

    def blockers(
        self, workload: Json, owned: list[Json], *, rolls: bool, replaces_pods: bool, renames: bool
    ) -> list[str]:
        strategy, reference = _strategy(workload), obj.dig(workload, "spec", "workloadRef")
        routed = [field for field in _ROUTING if strategy.get(field)]
        has_window = obj.dig(workload, "spec", "rollbackWindow", "revisions")
        is_midway = not _is_promoted(workload) and not rolls
        lacks_split = obj.dig(strategy, "trafficRouting", "smi") is not None and not any(
            each["kind"] == TRAFFIC_SPLITS.kind for each in owned
        )
        causes = {
            "it is in the middle of an update, which its rollbackWindow would take for a rollback and promote: "
            "finish or revert the update first": is_midway and has_window,
            "it is in the middle of an update that splits traffic, which its controller must not lose sight of: "
            "finish or revert the update first": is_midway and strategy.get("trafficRouting"),
            f"its TrafficSplit is not served as {TRAFFIC_SPLITS.api_version}, and would lose its owner": lacks_split,
            "its strategy's metadata overrides a label or annotation of its template, so its controller would not "
            "recognise the relabelled pods": _overrides_template(workload),
            "its strategy has antiAffinity, which Argo Rollouts would turn against the relabelled pods themselves: "
            "release once without it": strategy.get("antiAffinity"),
            "an analysis or experiment is running, and might judge by the labels that change: wait until it ends": (
                is_analysing(workload) and not rolls
            ),
            "its controller would start the stable pods again, so pods: Replace does not apply: set spec.restartAt "
            "afterwards": replaces_pods,
            "its workloadRef names no Deployment": reference and reference.get("kind") != "Deployment",
            "its pods copy a changed label when they start, which needs a template of its own": reference and rolls,
        }
        if renames:
            causes |= {
                f"its strategy routes traffic by {' and '.join(routed)}, which Argo Rollouts lets no Rollout of "
                "another name take over": routed,
                "the new Rollout would promote the changed template without its canary steps": rolls,
                "it takes its template from a Deployment, where its new pods cannot be told from the old": reference,
                "it is in the middle of an update": not is_at_rest(workload),
            }
        return [cause for cause, applies in causes.items() if applies]
