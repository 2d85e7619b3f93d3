"""Every label, annotation and finalizer that kubemolt reads or writes."""

GROUP = "kubemolt.dev"
VERSION = "v1alpha1"
NAME = "kubemolt"
FIELD_MANAGER = NAME
# For what a person asks for through the command line, such as an approval.
COMMAND_MANAGER = "kubectl-molt"

# Set by users.
MODE = f"{GROUP}/mode"
AUTO = "auto"
PLAN = "plan"
MODES = (AUTO, PLAN)
IGNORE = f"{GROUP}/ignore"
RECREATE = f"{GROUP}/recreate"

# On plans that kubemolt made: for an update, or for something that it found.
ORIGIN = f"{GROUP}/origin"
ADMISSION = "admission"
ORPHANS = "orphans"
HELM = "helm"
OLM = "olm"
LEFTOVERS = "leftovers"
# On plans that the command line runs itself. A plan that follows another has the same value.
ATTENDED = f"{GROUP}/attended"

RESERVATION_POLICY = f"{NAME}-reservations"

# The RoleBinding by which the operator has rights in a namespace, and the ClusterRole that it binds.
ACCESS = f"{GROUP}/access"
UPDATE_SEEN = f"{GROUP}/update-seen"
NAMESPACE_ROLE = f"{NAME}-namespace"

# Exists only between the two admission phases, and is never stored.
MARKER = f"{GROUP}/wanted"

# Present only while a plan runs or a Service is held.
FINALIZER = f"{GROUP}/migration"
AWAITING = f"{GROUP}/awaiting"
PAUSED = f"{GROUP}/paused"
SWAPPING = f"{GROUP}/swapping"
INSTANCE = f"{GROUP}/instance"
RESERVED_FOR = f"{GROUP}/reserved-for"
RESERVED = f"{GROUP}/reserved"
FENCE = f"{GROUP}/fence"
HOLD = f"{GROUP}/hold"
BRIDGE = f"{GROUP}/bridge"
HELD = f"{GROUP}/held"
CREATED_BY = f"{GROUP}/created-by"
SUPERSEDED_BY = f"{GROUP}/superseded-by"
BRIDGE_PREFIX = f"bridge.{GROUP}/"


def bridge_label(service_name: str) -> str:
    return BRIDGE_PREFIX + service_name
