"""Size limits on tool results, and pagination within them."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple, NotRequired, TypedDict

from pydantic_core import to_json

from accounts.ids import compute_digest
from audinote_common.exceptions import ServiceError
from meetings.pagination import CursorCodec

MAX_RESULT_BYTES = 256 * 1024
# Some MCP clients truncate longer results.
MAX_PAGE_CHARS = 40_000


class ResultLimit(NamedTuple):
    """A transport's limit on the size of a result."""

    label: str
    # Returns the size of a result's JSON divided by the limit.
    measure_ratio: Callable[[str], float]


MCP_RESULT_LIMIT = ResultLimit(f"{MAX_RESULT_BYTES // 1024} KiB", lambda text: len(text.encode()) / MAX_RESULT_BYTES)
# `call_tool` sets this while a handler runs.
current_result_limit = ContextVar("result_limit", default=MCP_RESULT_LIMIT)


def build_result_too_large_error() -> ServiceError:
    advice = "Read it in pages with get_transcript, or ask the member to export it from its page."
    return ServiceError("result_too_large", f"The result is over {current_result_limit.get().label}. {advice}")


def serialize_result(result: object) -> str:
    text = to_json(result).decode()
    if current_result_limit.get().measure_ratio(text) > 1:
        raise build_result_too_large_error()
    return text


def _measure_size_ratio(result: object, max_chars: int) -> float:
    text = to_json(result).decode()
    return max(current_result_limit.get().measure_ratio(text), len(text) / (max_chars - 1))  # The limit is exclusive.


def is_within_page_limit(result: object) -> bool:
    return _measure_size_ratio(result, MAX_PAGE_CHARS) <= 1


def fit_page[T](build_page: Callable[[int], T], page_size: int, max_chars: int = MAX_PAGE_CHARS) -> T:
    """Return `build_page(page_size)`, reducing `page_size` (to 1 at least) until the result fits the limits."""
    while True:
        result = build_page(page_size)
        ratio = _measure_size_ratio(result, max_chars) if page_size > 1 else 0
        if ratio <= 1:
            return result
        page_size = max(1, int(page_size / ratio))


class PageInfo(TypedDict):
    next_cursor: str | None
    # Present whenever `next_cursor` is not null.
    truncated: NotRequired[bool]


def paginate_rows[Row, Result](
    build_result: Callable[[list[Row], PageInfo], Result],
    rows: Sequence[Row],
    get_key: Callable[[Row], object],
    cursors: CursorCodec,
    cursor: str | None,
) -> Result:
    """Build the page of the in-memory `rows` that starts at `cursor`, with as many rows as fit.

    `get_key` identifies a row and includes its sort key. A cursor holds the digests of the keys on both sides of the
    page boundary, so it survives insertions, and a change to either one of those two rows.
    """

    def hash_key(index: int) -> str:
        return compute_digest(repr(get_key(rows[index])))[:16]

    start = 0
    if cursor:
        previous_hash, next_hash = cursors.decode(cursor)
        indexes = {hash_key(index): index for index in range(len(rows))}
        if previous_hash not in indexes and next_hash not in indexes:
            raise ServiceError("invalid_cursor", "The list has changed at `cursor`. Start again without it.", "cursor")
        start = indexes[previous_hash] + 1 if previous_hash in indexes else indexes[next_hash]

    def build_page(row_count: int) -> Result:
        page = PageInfo(next_cursor=None)
        end = start + row_count
        if end < len(rows):
            page = PageInfo(next_cursor=cursors.encode(hash_key(end - 1), hash_key(end)), truncated=True)
        return build_result(list(rows[start:end]), page)

    return fit_page(build_page, len(rows) - start)
