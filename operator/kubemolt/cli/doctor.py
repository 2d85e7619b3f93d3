"""`kubemolt doctor`."""

from kubemolt.cli.connection import connected
from kubemolt.cli.failure import Failure
from kubemolt.cli.options import Flags
from kubemolt.cli.screen import Screen
from kubemolt.cluster.client import Cluster
from kubemolt.runtime.diagnosis import Diagnosis

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}


async def doctor(flags: Flags) -> int:
    screen, results = Screen(flags), []
    async with connected(Cluster, flags) as (cluster, _):
        async for each in Diagnosis(cluster).results(flags.namespace):
            results.append(each)
            if not screen.wants_data:
                screen.say(f"{each.check}: {each.message}", _STYLES[each.state], label=f"{each.state:7}")
    screen.emit({"items": list(map(vars, results))})
    if any(each.state == "failed" for each in results):
        return 1
    if not any(each.check == "Admission" and each.state == "ok" for each in results):
        raise Failure("your rights do not reach far enough to tell whether the operator works")
    return 0
