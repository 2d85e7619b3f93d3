"""Why a request to the API server failed."""

import json
from collections.abc import Sequence

from kubemolt.api.objects import Json, dig

UNREACHABLE = 0


class NoCredentials(Exception):
    pass


class ApiError(Exception):
    def __init__(
        self, code: int, message: str, reason: str = "", retry_after: float = 0, causes: Sequence[Json] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.retry_after = retry_after
        self.causes = causes
        """For an invalid object: each field, and a message about it."""

    @classmethod
    def from_response(cls, code: int, body: bytes, retry_after: str = "") -> ApiError:
        text = body.decode(errors="replace")
        try:
            status = json.loads(text)
        except ValueError:  # A proxy in front of the API server answers in its own format.
            status = {}
        delay = float(retry_after) if retry_after.isdigit() else 0
        message, causes = dig(status, "message") or text[:500], dig(status, "details", "causes", default=[])
        return cls(code, message, dig(status, "reason", default=""), delay, causes)

    @property
    def is_bad_request(self) -> bool:
        return self.code == 400

    @property
    def is_missing(self) -> bool:
        return self.code == 404

    @property
    def is_forbidden(self) -> bool:
        return self.code == 403

    @property
    def is_unauthorized(self) -> bool:
        return self.code == 401

    @property
    def lacks_right(self) -> bool:
        """Quotas and admission control answer 403 too."""
        return self.is_forbidden and '" cannot ' in str(self) and 'forbidden: User "' in str(self)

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
