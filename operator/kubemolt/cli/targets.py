"""Turns KIND/NAME and its options into the spec of a plan."""

import typer
from pydantic import ValidationError

from kubemolt import kinds
from kubemolt.api import resources, selectors
from kubemolt.api.objects import Json
from kubemolt.api.plan import Spec
from kubemolt.api.resources import REPLICA_SETS

_SHORT_NAMES = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "ro": "rollout",
    "svc": "service",
}
_OPTIONS = {"target": "KIND/NAME", "selector": "--selector", "newName": "--new-name", "remove": "--remove"}


def _target(text: str) -> Json:
    word, _, name = text.partition("/")
    word, _, group = word.lower().partition(".")
    for each in resources.TARGETS:
        if _SHORT_NAMES.get(word, word) in (each.kind.lower(), each.plural) and group in ("", each.group) and name:
            return each.type_meta | {"name": name}
    known = ", ".join(each.kind.lower() for each in (*(kind.resource for kind in kinds.WORKLOADS), REPLICA_SETS))
    raise typer.BadParameter(f"{text!r} is not KIND/NAME, with one of {known}. Other kinds take -f")


def spec_for(
    text: str,
    selector: str | None,
    new_name: str | None,
    remove: list[str] | None,
    *,
    replaces_pods: bool,
    retires: bool,
) -> Json:
    """The CRD has these rules too, but may not be installed yet."""
    target, moves = _target(text), selector is not None or bool(new_name)
    kind = kinds.find(target)
    faults = {
        "give one of --selector (or --new-name), --remove and --retire": moves + bool(remove) + retires != 1,
        "a ReplicaSet takes --retire, and nothing else does": retires != (kind is None),
        f"a {target['kind']} is changed with -f": kind and kind not in kinds.WORKLOADS,
        "--new-name and --replace-pods are for a Deployment or a Rollout": (new_name or replaces_pods)
        and kind not in kinds.REPLICATED,
        "--replace-pods goes with --selector alone": replaces_pods and (new_name or not moves),
        "--new-name is its name already": new_name == target["name"],
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise typer.BadParameter(fault)
    try:
        spec = {
            "target": target,
            "strategy": "Retire" if retires else "Remove" if remove else "Rename" if new_name else "Recreate",
            "selector": None if selector is None else selectors.parse(selector),
            "newName": new_name,
            "remove": remove,
            "pods": "Replace" if replaces_pods else "Keep",
        }
        return Spec.model_validate(spec).to_json()
    except ValidationError as error:
        first = error.errors()[0]
        raise typer.BadParameter(
            f"{first['input']!r} is not valid", param_hint=_OPTIONS[str(first["loc"][0])]
        ) from None
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--selector") from None
