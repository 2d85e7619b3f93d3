"""Shows a plan: its preview, its steps, and its progress as that happens."""

from collections.abc import Callable

from kubemolt.api import objects as obj
from kubemolt.api import plan
from kubemolt.api.objects import Json
from kubemolt.api.plan import Phase, Step
from kubemolt.api.resources import PLANS
from kubemolt.cli.failure import Failure
from kubemolt.cli.screen import Screen, counted, placed
from kubemolt.cluster.client import Cluster
from kubemolt.cluster.view import View, following
from kubemolt.planning import messages

_COLORS = {Phase.SUCCEEDED: "green", Phase.RUNNING: "cyan", Phase.AWAITING_APPROVAL: "yellow", Phase.SUPERSEDED: "dim"}


def as_data(stored: Json) -> Json:
    """Without the snapshot, which is of no use to a reader."""
    status = {"status": obj.without(stored["status"], "snapshot")} if "status" in stored else {}
    return obj.with_metadata(stored, managedFields=None) | status


def message_of(stored: Json) -> str:
    conditions = obj.dig(stored, "status", "conditions", default=[])
    message = conditions[0]["message"] if conditions else "No operator has seen it"
    return message.replace(messages.approve_command(stored), command("approve", stored))


def command(verb: str, stored: Json) -> str:
    return f"kubemolt {verb} -n {obj.namespace(stored)} {obj.name(stored)}"


def show_preview(screen: Screen, stored: Json) -> None:
    status, orphan = plan.status_of(stored), plan.status_of(stored).orphan
    restarting = f" ({', '.join(status.restarting[:3])}{', ...' * (len(status.restarting) > 3)})" * bool(
        status.restarting
    )
    facts = [
        ("Change:", status.change),
        (
            "Retires:",
            orphan and f"{counted(orphan.replicas, 'pod')}, with {orphan.cpu} CPU and {orphan.memory} of memory",
        ),
        ("Restarts:", status.restarts is not None and counted(status.restarts, "pod") + restarting),
        ("Keeps serving:", ", ".join(f"Service {name}" for name in status.services)),
        *(("Note:", note) for note in status.notes),
    ]
    for label, text in facts:
        if text:
            screen.say(text, "yellow" if label == "Note:" else "dim", indent=2, label=label)


def show_outcome(screen: Screen, stored: Json) -> None:
    phase = plan.status_of(stored).phase
    screen.say(
        message_of(stored), f"bold {_COLORS.get(phase or Phase.SUPERSEDED, 'red')}", label=f"{phase or 'Pending'}:"
    )


def _steps(stored: Json) -> list[tuple[Step, float | None]]:
    """Each with the seconds that it took, once it has finished."""
    status, found = plan.status_of(stored), []
    taken = [each for each in status.steps if each.finished_at or not status.undo_steps]
    since = status.started_at
    for step in (*taken, *status.undo_steps):
        # Undoing a plan that had succeeded starts it again.
        began = max(filter(None, (since, status.started_at)), default=None)
        is_timed = step.finished_at and began and step.finished_at >= began
        found.append(
            (step, (step.finished_at - began).total_seconds() if is_timed and step.finished_at and began else None)
        )
        since = step.finished_at
    return found


def _show_step(screen: Screen, stored: Json, step: Step, seconds: float | None, *, prefix: str = "") -> None:
    status = plan.status_of(stored)
    is_current = status.phase == Phase.RUNNING and step == status.next_step
    mark, style = ("done", "green") if step.finished_at else ("now ", "cyan") if is_current else ("next", "dim")
    when = f"{step.finished_at.astimezone():%H:%M:%S}" if step.finished_at else ""
    name = f"{'undo ' * (step in status.undo_steps)}{step.name}"
    took = "" if seconds is None else f"{seconds:.2f}s"
    screen.say(f"{when:8} {took:>8}  {prefix}{name:15} {step.description}", style, indent=2, label=mark)


def show(screen: Screen, stored: Json) -> None:
    screen.say(f"{placed(stored)}, for {obj.title(plan.target_of(stored))}", "bold")
    show_preview(screen, stored)
    for each in _steps(stored):
        _show_step(screen, stored, *each)
    show_outcome(screen, stored)


def is_answered(stored: Json) -> bool:
    """Whether its status speaks of its latest spec."""
    return bool(obj.dig(stored, "status", "observedGeneration") == obj.generation(stored))


def has_stopped(stored: Json) -> bool:
    return plan.is_over(stored) or (plan.phase_of(stored) == Phase.BLOCKED and is_answered(stored))


async def follow(
    screen: Screen, cluster: Cluster, plans: list[Json], is_done: Callable[[Json], bool] = has_stopped
) -> list[Json]:
    """Show each step as it finishes. The plans are of one namespace, and come back as they end."""
    latest = {obj.uid(each): each for each in plans}
    shown = {(obj.uid(each), step.name, step.finished_at) for each in plans for step, _ in _steps(each)}
    stalls: set[str] = set()
    view = View.of(cluster, plans[0]) if len(plans) == 1 else View(cluster, PLANS, obj.namespace(plans[0]))
    async with following(view) as changed:
        with screen.spinner() as spin:
            while True:
                changed.clear()
                if view.denial:
                    raise view.denial
                found = {obj.uid(each): each for each in view.items if obj.uid(each) in latest}
                if gone := [
                    each
                    for uid, each in latest.items()
                    if uid not in found and plan.phase_of(each) not in plan.FINISHED
                ]:
                    raise Failure(f"{placed(gone[0])} was deleted")
                for uid, stored in found.items():
                    if obj.version(stored) == obj.version(latest[uid]):
                        continue
                    latest[uid], prefix = stored, f"{obj.title(plan.target_of(stored))}: " * (len(plans) > 1)
                    for step, seconds in _steps(stored):
                        if step.finished_at and (key := (uid, step.name, step.finished_at)) not in shown:
                            shown.add(key)
                            _show_step(screen, stored, step, seconds, prefix=prefix)
                    is_stalled = plan.phase_of(stored) == Phase.RUNNING and obj.has_condition(stored, "Stalled")
                    if is_stalled and (message := prefix + message_of(stored)) not in stalls:
                        stalls.add(message)
                        screen.say(message, "bold yellow", indent=2, label="Stalled:")
                if not (waiting := [each for each in found.values() if not is_done(each)]):
                    return list(latest.values())
                spin(message_of(waiting[0]) + f" (and {len(waiting) - 1} more)" * (len(waiting) > 1))
                await changed.wait()
