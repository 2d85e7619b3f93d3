"""Which Services select no pod, now or after a deploy."""

from collections.abc import Iterable

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api import selectors
from kubemolt.api.objects import Json, Labels
from kubemolt.api.resources import SERVICES
from kubemolt.api.selectors import LabelIndex
from kubemolt.detect.outlook import Outlook

_PER_POD = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


def mark_emptied_services(outlooks: list[Outlook], around: list[Json], *, is_whole: bool) -> None:
    """For one namespace, as it would be without kubemolt.

    `around` are its Services and workloads now. With `is_whole`, those that have no outlook are deleted.
    """
    ours = {obj.title(each.wanted): each for each in outlooks if kinds.find(each.wanted)}
    before = {obj.title(each): each for each in around}
    rolled_out = ({} if is_whole else before) | {title: each.wanted for title, each in ours.items()}
    refused = before | {title: each.wanted for title, each in ours.items() if not each.refusal}
    states = [
        LabelIndex((title, obj.pod_labels(each)) for title, each in state.items())
        for state in (before, refused, rolled_out)
    ]
    for title, service in before.items():
        if (
            service["kind"] != SERVICES.kind
            or title not in rolled_out
            or not (asked := selectors.of_service(refused[title]))
        ):
            continue
        served = states[0].selected_by(selectors.of_service(service))
        causes = [ours[each] for each in sorted(served) if each in ours]
        stuck = [each for each in causes if each.refusal]
        if served and not states[1].selected_by(asked) and stuck:
            text = f"{title} would get its new selector, and have no endpoints until this is resolved"
        elif served and not states[2].selected_by(asked):
            text = (
                f"{title} would select no pod once the rollout is over, by {selectors.describe({'matchLabels': asked})}"
            )
        else:
            continue
        for each in stuck or ([ours[title]] if title in ours else causes):
            each.services.append(text)


def empty_services(services: list[Json], pod_labels: Iterable[Labels], workloads: list[Json]) -> list[Json]:
    """One whose workload is only scaled to zero is not among them."""
    index = LabelIndex(("", labels) for labels in (*pod_labels, *map(obj.pod_labels, workloads)))
    selecting = (
        each for each in services if obj.dig(each, "spec", "type") != "ExternalName" and not obj.is_ignored(each)
    )
    return [each for each in selecting if (selector := selectors.of_service(each)) and not _is_served(index, selector)]


def _is_served(index: LabelIndex, selector: Labels) -> bool:
    # A StatefulSet's controller adds these to each pod.
    return bool(index.selected_by(obj.without(selector, *_PER_POD) or selector))
