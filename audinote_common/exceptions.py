"""The exception that services and selectors raise, and its public error codes."""

from typing import Literal

ErrorCode = Literal[
    "cleanup_failed",
    "confirmation_stale",
    "conflict",
    "engine_failed",
    "engine_missing",
    "forbidden",
    "idempotency_conflict",
    "insufficient_credits",
    "insufficient_scope",
    "invalid_arguments",
    "invalid_confirmation",
    "invalid_cursor",
    "invalid_file",
    "invalid_json",
    "meeting_busy",
    "no_transcript",
    "not_found",
    "operation_unavailable",
    "plan_required",
    "rate_limited",
    "request_too_large",
    "result_too_large",
    "session_busy",
    "session_expired",
    "session_owner_mismatch",
    "transcript_not_ready",
    "unauthorized",
    "unknown_tool",
]

# Any other code is HTTP 400.
_CODES_BY_STATUS: dict[int, tuple[ErrorCode, ...]] = {
    401: ("unauthorized",),
    403: ("forbidden", "insufficient_scope", "plan_required", "session_owner_mismatch"),
    404: ("not_found", "session_expired", "unknown_tool"),
    409: (
        "confirmation_stale",
        "conflict",
        "engine_missing",
        "idempotency_conflict",
        "insufficient_credits",
        "meeting_busy",
        "no_transcript",
        "transcript_not_ready",
    ),
    413: ("request_too_large",),
    429: ("rate_limited", "session_busy"),
    503: ("cleanup_failed", "operation_unavailable"),
}


class ServiceError(Exception):
    """An error with a public `code`, a `message` that never quotes content, and the `field` that caused it."""

    def __init__(self, code: ErrorCode, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code: ErrorCode = code
        self.message = message
        self.field = field

    @property
    def status(self) -> int:
        return next((status for status, codes in _CODES_BY_STATUS.items() if self.code in codes), 400)

    def to_json(self) -> dict[str, dict[str, str]]:
        error = {"code": self.code, "message": self.message}
        if self.field:
            error["field"] = self.field
        return {"error": error}
