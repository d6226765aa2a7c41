"""Keyset pagination of meetings, and signed cursors."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from django.core import signing
from django.db.models import Q

from accounts.access import Access
from audinote_common.db.prepared import text_param, time_param
from audinote_common.exceptions import ServiceError
from meetings.models import MeetingQuerySet

# The `recorded_at` and the id of a page's last meeting.
PagePosition = tuple[datetime, str]


def order_newest_first(meetings: MeetingQuerySet, continued: bool) -> MeetingQuerySet:
    """Order `meetings` for a prepared query. If `continued`, execute the query with `bind_position_params`."""
    if continued:
        last_time, last_id = time_param("last_time"), text_param("last_id")
        meetings = meetings.filter(Q(recorded_at__lt=last_time) | Q(pk__lt=last_id), recorded_at__lte=last_time)
    return meetings.order_by("-recorded_at", "-pk")


def bind_position_params(after: PagePosition | None) -> dict[str, object]:
    return dict(zip(("last_time", "last_id"), after or (), strict=False))


class CursorCodec:
    """An encoder of cursors that are valid only for the same actor and the same `query` values."""

    def __init__(self, access: Access, *query: object) -> None:
        self._signer = signing.Signer(salt=f"meetings.cursors {(access.actor_id, *query)!r}")

    def encode(self, *position: str | int | float | datetime) -> str:
        return self._signer.sign_object([item.isoformat() if isinstance(item, datetime) else item for item in position])

    def decode(self, cursor: str) -> list[Any]:
        try:
            position: list[Any] = self._signer.unsign_object(cursor)
        except signing.BadSignature:
            message = "`cursor` is invalid. Pass it as it was returned, with the same other arguments, or omit it."
            raise ServiceError("invalid_cursor", message, "cursor") from None
        return position

    def encode_next_page(
        self, rows: Sequence[Mapping[str, Any]], row_count: int, time_field: str = "recorded_at"
    ) -> str | None:
        """Return the cursor after the first `row_count` of `rows`, or None if no row follows them."""
        last = rows[row_count - 1] if row_count < len(rows) else None
        return self.encode(last[time_field], last["id"]) if last else None

    def decode_position(self, cursor: str | None) -> PagePosition | None:
        if not cursor:
            return None
        timestamp, pk = self.decode(cursor)
        return datetime.fromisoformat(timestamp), pk
