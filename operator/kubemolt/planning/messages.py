"""What users read. Each message names the object, says what happened and gives the next command."""

from datetime import timedelta

import durationpy

from kubemolt import kinds
from kubemolt.api import names, selectors
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.planning.migration import Migration

UNDO_ASKED = "spec.undo was set"


def _kubectl(about: Json, arguments: str) -> str:
    # Only names that the API server has validated go in, so nothing needs quoting.
    return f"kubectl -n {obj.namespace(about)} {arguments}"


def describe_command(plan: Json) -> str:
    return _kubectl(plan, f"describe migrationplan {obj.name(plan)}")


def approve_command(plan: Json) -> str:
    return _kubectl(plan, f"""patch migrationplan {obj.name(plan)} --type=merge -p '{{"spec":{{"approved":true}}}}'""")


def needs_approval(plan: Json, concerns: list[str]) -> str:
    because = f", because {'; '.join(concerns)}" if concerns else ""
    return f"MigrationPlan {obj.name(plan)} waits for approval{because}. Approve it with: {approve_command(plan)}"


def retires_by_itself(plan: Json, target: str, grace: timedelta) -> str:
    keep = _kubectl(plan, f"annotate {target} {names.IGNORE}=true")
    return (
        f"kubemolt retires it once that has stood for {durationpy.to_str(grace)}. "
        f"To do so now, run: {approve_command(plan)}. To keep it, run: {keep}"
    )


def in_place(live: Json, wanted: Json) -> str:
    kind = kinds.of(live)
    fields = [f"spec.{field}" for field in kind.changes(live, wanted) if field in kind.immutable_fields]
    return f"{' and '.join(fields)} of {obj.title(live)} cannot be changed in place"


def immutable(migration: Migration) -> str:
    return f"{in_place(migration.before, migration.after)} ({change(migration)})"


def change(migration: Migration) -> str:
    renamed = f"name {obj.name(migration.source)} -> {obj.name(migration.destination)}; " if migration.is_rename else ""
    moves = migration.is_rename or migration.change.selector != migration.change.old_selector
    others = other_fields(migration.before, migration.other_changes)
    return renamed + "; ".join([*([str(migration.change)] if moves else []), *others])


def other_fields(live: Json, changes: Json) -> list[str]:
    """Only a plain value is shown."""
    pairs = {
        field: (live["spec"].get(field), changes[field])
        for field in kinds.of(live).immutable_fields
        if field in changes
    }
    return [
        field
        if any(isinstance(each, dict | list) for each in pair)
        else f"{field} {pair[0] or 'unset'} -> {pair[1] or 'unset'}"
        for field, pair in pairs.items()
    ]


def subject(migration: Migration) -> str:
    others = [field for field in migration.kind.immutable_fields if field in migration.other_changes]
    has_new_selector = migration.change.selector != migration.change.old_selector
    return " and ".join([*(["selector"] if has_new_selector or not others else []), *others])


def outcome(selector: Json, restarts: int) -> str:
    if not selector:
        return "it is created again"
    return "its pods are rolled out by its own strategy" if restarts else "no pod restarts"


def would_migrate(result: str, command: str) -> str:
    return f"kubemolt can migrate it, and {result}. Before deploying, run: {command}"


def would_refuse(obstacles: str) -> str:
    return f"kubemolt would not migrate it, because {obstacles}"


def migrated(plan: Json, migration: Migration, restarts: int) -> str:
    changed = f"the {subject(migration)} of {obj.title(migration.snapshot.target)}"
    return (
        f"kubemolt changed {changed} with MigrationPlan {obj.name(plan)}; "
        f"{outcome(migration.snapshot.selector, restarts)}"
    )


def services_behind(services: list[str], migration: Migration) -> str:
    target = migration.destination
    listed = ", ".join(f"Service {name}" for name in services)
    return (
        f"{listed} still asks for the old labels of {obj.title(target)}, so kubemolt keeps it on the pods. "
        f"Change its selector to match {selectors.describe({'matchLabels': migration.change.labels})}, "
        f"in its manifest or with: {_kubectl(target, f'edit service {services[0]}')}"
    )


def rollout_waiting(workload: Json, *, paused: bool) -> str:
    kind = kinds.of(workload)
    command = kind.resume_command if paused else kind.undo_command
    command = command.format(namespace=obj.namespace(workload), name=obj.name(workload))
    if paused:
        return f"{obj.title(workload)} is paused, so its old pods stay. Run: {command}"
    return (
        f"The new pods of {obj.title(workload)} are not becoming ready, and its old ones keep serving. "
        f"Fix or roll back the release, or run: {command}"
    )
