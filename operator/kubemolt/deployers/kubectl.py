"""kubectl's record: the last-applied annotation."""

from pydantic_core import from_json

from kubemolt.api import objects as obj
from kubemolt.api.objects import Json

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
CLIENT_SIDE_APPLY = "kubectl-client-side-apply"
SELECTOR_EDITORS = ("kubectl-patch", "kubectl-set")


def last_applied(live: Json) -> Json | None:
    try:
        # Unlike json, it refuses nesting that is too deep to walk later.
        manifest = from_json(obj.annotations(live).get(LAST_APPLIED, ""))
    except ValueError:
        return None
    return manifest if isinstance(manifest, dict) else None


def sends_whole_manifests(field_manager: str) -> bool:
    """False for commands such as `kubectl patch` and `kubectl annotate`, which say nothing of other fields."""
    return field_manager in (CLIENT_SIDE_APPLY, "kubectl-replace") or not field_manager.startswith("kubectl-")
