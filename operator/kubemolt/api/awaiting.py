"""The label on a replaced workload that waits for the deployer's update.

It holds all that the second admission pass needs, so any replica can answer. It is a label because a Deployment
copies its annotations to its ReplicaSets.
"""

from dataclasses import dataclass

from kubemolt.api import names
from kubemolt.api import objects as obj
from kubemolt.api.objects import Json


@dataclass(frozen=True)
class Awaiting:
    user: str
    """A digest of the requester's name."""
    version: str
    """A digest of the resourceVersion that a PUT may still name."""
    resume: bool
    """kubemolt paused the workload, and the update unpauses it."""
    changes_template: bool
    expired: bool = False

    def encode(self) -> str:
        flags = (self.resume, self.changes_template, self.expired)
        return f"{self.user}.{self.version}.{''.join(str(int(flag)) for flag in flags)}"

    @classmethod
    def of(cls, workload: Json) -> Awaiting | None:
        match obj.labels(workload).get(names.AWAITING, "").split("."):
            case [user, version, flags] if len(flags) == 3:
                return cls(user, version, *(flag == "1" for flag in flags))
        return None
