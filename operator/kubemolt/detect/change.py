"""What a selector change means for pods."""

import re
from dataclasses import dataclass
from functools import cached_property

from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json, Labels
from kubemolt.api.values import are_same
from kubemolt.detect.templates import unbridged_template

_LABEL_FIELD = re.compile(r"metadata\.labels\['(.+)'\]")


def revision_of(workload: Json) -> str:
    # A partition or OnDelete that was set since must not be overwritten by an older plan.
    pacing = filter(None, [workload["spec"].get("updateStrategy")])
    return obj.digest(obj.uid(workload), unbridged_template(workload), *pacing)


def labels_following(selector: Json, workload: Json) -> Labels:
    """The template labels of a plan's short form: the old selector's labels give way to the new one's."""
    current = obj.labels(unbridged_template(workload))
    dropped = (obj.selector(workload).get("matchLabels") or {}).keys() - selectors.keys(selector)
    return obj.without(current, *dropped) | (selector.get("matchLabels") or {})


def _labels_read_at_start(pod_spec: Json, keys: set[str]) -> set[str]:
    """Which of these labels a pod copies when it starts, and so never sees change."""
    containers = [*(pod_spec.get("initContainers") or []), *(pod_spec.get("containers") or [])]
    sources = [variable.get("valueFrom") for container in containers for variable in container.get("env") or []]
    # A downward API volume is kept current, except through a subPath.
    mounts = [mount for container in containers for mount in container.get("volumeMounts") or []]
    fixed = {mount["name"] for mount in mounts if mount.get("subPath") or mount.get("subPathExpr")}
    for volume in pod_spec.get("volumes") or []:
        if volume["name"] in fixed:
            for source in [volume, *obj.dig(volume, "projected", "sources", default=[])]:
                sources += obj.dig(source, "downwardAPI", "items", default=[])
    paths = {obj.dig(source, "fieldRef", "fieldPath", default="") for source in sources}
    if "metadata.labels" in paths:
        return keys
    read = {match[1] for path in paths if (match := _LABEL_FIELD.fullmatch(path))}
    for affinity in ("podAffinity", "podAntiAffinity"):
        for terms in obj.dig(pod_spec, "affinity", affinity, default={}).values():
            for term in (term.get("podAffinityTerm", term) for term in terms or []):
                read |= {*(term.get("matchLabelKeys") or []), *(term.get("mismatchLabelKeys") or [])}
    return read & keys


@dataclass(frozen=True)
class Change:
    old_selector: Json
    old_template: Json
    selector: Json
    template: Json
    replaces_pods: bool = False

    @classmethod
    def of(cls, workload: Json, selector: Json, template: Json, *, replaces_pods: bool = False) -> Change:
        wanted = unbridged_template({"spec": {"template": template}})
        return cls(obj.selector(workload), unbridged_template(workload), selector, wanted, replaces_pods)

    def reversed(self) -> Change:
        return Change(self.selector, self.template, self.old_selector, self.old_template, self.replaces_pods)

    def __str__(self) -> str:
        return f"{selectors.describe(self.old_selector)} -> {selectors.describe(self.selector)}"

    @cached_property
    def keys(self) -> set[str]:
        return selectors.keys(self.old_selector) | selectors.keys(self.selector)

    @cached_property
    def labels(self) -> Labels:
        return obj.labels(self.template)

    @property
    def new_values(self) -> str:
        """The selector's labels that keep their key and get another value, which may stand for other code."""
        old, new = obj.labels(self.old_template), self.labels
        changed = {key: new[key] for key in self.keys & new.keys() if old.get(key, new[key]) != new[key]}
        return selectors.describe({"matchLabels": changed})

    @property
    def rolls(self) -> bool:
        return self.replaces_pods or self.needs_new_pods

    @cached_property
    def needs_new_pods(self) -> bool:
        """Whether more than the selector's labels changed, or the pods read one that did."""
        relabelled = obj.with_metadata(self.old_template, labels=self.relabel(obj.labels(self.old_template)))
        return not are_same(relabelled, self.template) or self.is_read_by(self.old_template)

    def relabel(self, labels: Labels, also: set[str] | None = None) -> Labels:
        keys = self.keys | (also or set())
        return obj.without(labels, *keys) | {key: value for key, value in self.labels.items() if key in keys}

    def is_read_by(self, template: Json) -> bool:
        changed = {key for key in self.keys if obj.labels(self.old_template).get(key) != self.labels.get(key)}
        return bool(_labels_read_at_start(template.get("spec") or {}, changed))
