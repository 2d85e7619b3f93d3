"""What the last apply declared, by managedFields on the server's side or last-applied on the client's."""

from typing import Any

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json
from kubemolt.deployers import kubectl

# An apply that changed nothing has no time, and so came after those that made the object what it is.
_LATEST = "9999"


def _owned(value: Any, fields: Json) -> Any:
    """Lists are taken whole."""
    if not (fields and isinstance(value, dict)):
        return value
    return {key: _owned(each, fields[f"f:{key}"]) for key, each in value.items() if f"f:{key}" in fields}


def last(live: Json) -> tuple[str, Json] | None:
    """Who applied the workload last, and their manifest. A manager of a few fields is not its deployer."""
    applies = [entry for entry in obj.claims(live, "f:spec", "f:selector") if entry.get("operation") == "Apply"]
    server = max(applies, key=lambda entry: str(entry.get("time", _LATEST)), default=None)
    writers = obj.claims(live, "f:metadata", "f:annotations", f"f:{kubectl.LAST_APPLIED}")
    client_time = max((entry.get("time", "") for entry in writers if entry.get("operation") == "Update"), default="")
    if server and server.get("time", _LATEST) >= client_time:
        return f"the manifest that {server['manager']} applied", _owned(live, server["fieldsV1"])
    manifest = kubectl.last_applied(live)
    return ("its last-applied manifest", manifest) if manifest else None
