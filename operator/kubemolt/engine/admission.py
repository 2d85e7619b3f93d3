"""What the admission handlers are given, and how they refuse."""

from dataclasses import dataclass, field

from kubemolt.api.objects import Json

# Not 403, which OLM takes as final. Not 409 or 422, on which `kubectl apply --force` deletes the workload.
REFUSED = 412
INVALID = 422
# With Retry-After, which kubectl, Helm and every other client-go program honour by themselves.
TRY_AGAIN = 429


@dataclass(frozen=True)
class Update:
    wanted: Json
    live: Json
    user: Json
    manager: str
    dry_run: bool
    seconds_left: float
    """After which the API server would answer 504, which no client tries again."""
    key: str = field(repr=False)
    """Signs markers."""
    warnings: list[str] = field(default_factory=list)

    @property
    def username(self) -> str:
        return str(self.user.get("username", ""))


class Refused(Exception):
    def __init__(self, message: str, code: int = REFUSED) -> None:
        # Flux with `force` deletes an object whose error says this, also where a cause is only quoted.
        super().__init__(message if code == INVALID else message.replace("is immutable", "cannot change"))
        self.code = code
