"""Tool dispatch for every transport: authorization, validation, the transaction, the activity record and the log."""

import logging
import time
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

from django.db import transaction

from accounts.access import Access
from accounts.services.activity import record_activity
from audinote_common.exceptions import ServiceError
from mcp_gateway.pagination import MCP_RESULT_LIMIT, ResultLimit, current_result_limit, serialize_result
from mcp_gateway.tools import TOOLS

logger = logging.getLogger(__name__)

# After these errors `meeting_id` may be arbitrary text, so it is not stored in the activity record.
_CODES_WITHOUT_MEETING = {"not_found", "invalid_arguments", "invalid_cursor", "operation_unavailable"}


class ToolResult(NamedTuple):
    data: Mapping[str, Any]
    text: str
    error: ServiceError | None = None

    @classmethod
    def from_error(cls, error: ServiceError) -> ToolResult:
        return cls(error.to_json(), serialize_result(error.to_json()), error)

    def to_envelope(self) -> dict[str, Any]:
        return {
            "content": [{"type": "text", "text": self.text}],
            "structuredContent": self.data,
            "isError": self.error is not None,
        }


def _build_unavailable_error() -> ServiceError:
    message = "The server couldn't finish this. Retry a read shortly; before repeating a change, check its state."
    return ServiceError("operation_unavailable", message)


def convert_exception(exception: Exception, log_message: str) -> ServiceError:
    """Return `exception` if it is a `ServiceError`. Otherwise log it, and return `operation_unavailable`."""
    if isinstance(exception, ServiceError):
        return exception
    logger.error(log_message, exc_info=exception)
    return _build_unavailable_error()


def is_write_tool(name: str) -> bool:
    return name in TOOLS and TOOLS[name].writes


def _format_sizes(values: Mapping[str, Any]) -> str:
    """Format the names and lengths of `values` for the log, which must have no content."""
    return " ".join(
        f"{name}:{len(value)}" if isinstance(value, str | list | dict) else name
        for name, value in values.items()
        if value is not None
    )


def call_tool(access: Access, name: str, arguments: object, limit: ResultLimit = MCP_RESULT_LIMIT) -> ToolResult:
    """Run the tool `name`. A failure is returned as an error result; an unexpected one as `operation_unavailable`."""
    started_at = time.perf_counter()
    tool = TOOLS.get(name)
    # An unknown name is arbitrary text, which must not be logged.
    action = name if tool else "unknown"
    values: dict[str, Any] = {}
    meeting_ids: list[str] = []
    log_level, unexpected_error = logging.INFO, None
    try:
        if tool is None:
            raise ServiceError("unknown_tool", f"Unknown tool {name[:100]!r}. Use a name from tools/list.")
        access.require_level(tool.level)
        access.require_plan()
        args = tool.arguments.parse(arguments)
        values = {field: getattr(args, field) for field in sorted(args.model_fields_set)}
        meeting_ids = [values["meeting_id"]] if "meeting_id" in values else []
        with current_result_limit.set(limit), transaction.atomic() if tool.writes and tool.atomic else nullcontext():
            data = tool.handler(access, args)
            result = ToolResult(data, serialize_result(data))
            record_activity(access, action, meeting_ids or tool.get_meeting_ids(data), "ok", immediate=tool.writes)
    except Exception as exception:
        if isinstance(exception, ServiceError):
            error, log_level = exception, logging.WARNING
        else:
            error, log_level, unexpected_error = _build_unavailable_error(), logging.ERROR, exception
        result = ToolResult.from_error(error)
        record_activity(access, action, [] if error.code in _CODES_WITHOUT_MEETING else meeting_ids, error.code)
    outcome, elapsed_ms = result.error.code if result.error else "ok", (time.perf_counter() - started_at) * 1000
    log_values = (action, outcome, access.actor_id, _format_sizes(values), _format_sizes(result.data), elapsed_ms)
    logger.log(log_level, "%s %s member=%d args=[%s] result=[%s] %.1fms", *log_values, exc_info=unexpected_error)
    return result
