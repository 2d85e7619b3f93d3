"""Why a request to the API server failed."""

import json

UNREACHABLE = 0


class ApiError(Exception):
    def __init__(self, code: int, message: str, reason: str = "", retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.retry_after = retry_after

    @classmethod
    def from_response(cls, code: int, body: bytes, retry_after: str = "") -> "ApiError":
        text = body.decode(errors="replace")
        try:
            status = json.loads(text)
        except ValueError:  # A proxy in front of the API server answers in its own format.
            status = {}
        delay = float(retry_after) if retry_after.isdigit() else 0
        return cls(code, status.get("message") or text[:500], status.get("reason", ""), delay)

    @property
    def is_missing(self) -> bool:
        return self.code == 404

    @property
    def is_forbidden(self) -> bool:
        return self.code == 403

    @property
    def already_exists(self) -> bool:
        return self.reason == "AlreadyExists"

    @property
    def is_conflict(self) -> bool:
        # A patch that names another UID fails validation instead of a precondition.
        return self.code == 409 or (self.code == 422 and "metadata.uid" in str(self))

    @property
    def is_transient(self) -> bool:
        return self.code in (UNREACHABLE, 429) or self.code >= 500

    @property
    def exceeds_quota(self) -> bool:
        return self.is_forbidden and "exceeded quota" in str(self)
