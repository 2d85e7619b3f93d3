"""Adds to the outlooks of a deploy what only shows from all of them together."""

from collections import defaultdict

from kubemolt import kinds
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.detect import cautions
from kubemolt.detect.endpoints import mark_emptied_services
from kubemolt.detect.outlook import Manifest, Outlook, shaped


def by_namespace(outlooks: list[Outlook]) -> dict[str, list[Outlook]]:
    found = defaultdict(list)
    for each in outlooks:
        if kinds.find(each.wanted) and (each.is_immutable or not each.refusal):
            found[obj.namespace(each.wanted)].append(each)
    return found


def add_cautions(outlooks: list[Outlook], around: list[Json], *, is_whole: bool = False) -> None:
    for each in outlooks:
        with shaped(each.manifest):
            each.warnings += cautions.version_labels(each.wanted) + cautions.unannounced_changes(each)
            each.warnings += cautions.staying_fields(each)
    mark_emptied_services(outlooks, around, is_whole=is_whole)


def allow_for_force(outlooks: list[Outlook]) -> None:
    for each in outlooks:
        if each.is_immutable and each.is_refused and (deployer := cautions.forcing_deployer(each.wanted)):
            each.warnings.append(f"{deployer} deletes it and creates it again, as it is marked to")
            each.refusal, each.services = "", []


def pruning(precious: list[tuple[Json, str]], outlooks: list[Outlook]) -> list[Outlook]:
    found = cautions.pruned(precious, [each.manifest for each in outlooks])
    return [Outlook(Manifest(live, ""), live, warnings=[warning]) for live, warning in found]
