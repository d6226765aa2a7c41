"""Locking a meeting and recording its changes. Call these functions in the transaction that makes the change."""

from typing import Any

from django.db.models import F

from accounts.access import Access, Level
from accounts.ids import new_id
from accounts.services.members import lock_member
from audinote_common.db.bulk import update_instance
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.models import Meeting
from meetings.selectors.meetings import fetch_meeting
from meetings.signals import meeting_content_changed, private_meeting_saved


def lock_library(access: Access, level: Level) -> None:
    """Require `level`, then serialize this transaction with every other write to the library."""
    access.require_level(level)
    lock_member(access.owner_id)


def lock_meeting(
    access: Access, meeting_id: str, level: Level, *, including: tuple[Status, ...] = (), trashed: bool = False
) -> Meeting:
    """Require `level`, and return the meeting locked until the current transaction ends."""
    # The library is always locked first, which rules out deadlocks.
    lock_library(access, level)
    return fetch_meeting(access, meeting_id, including, trashed, lock=True)


class RevisionConflictError(ServiceError):
    """The meeting changed after the caller read it."""

    def __init__(self, reason: str) -> None:
        super().__init__("conflict", f"{reason} Call get_meeting, review the changes, then retry.")


def require_revision(meeting: Meeting, expected: int | None) -> None:
    if expected is not None and expected != meeting.revision:
        reason = f"expected_revision is {expected}, but the meeting is at revision {meeting.revision}."
        raise RevisionConflictError(reason)


def record_change(meeting: Meeting, *fields: str, revise: bool = True) -> None:
    """Save `fields` of the locked `meeting`, increment its counters, and invalidate its search index.

    Pass `revise=False` for a searchable change that `revision` doesn't count, such as a tag.
    """
    if revise:
        meeting.revision += 1
    meeting.change_count += 1
    invalidate_index(meeting, *fields, "revision", "change_count")


def invalidate_index(meeting: Meeting, *fields: str) -> None:
    """Save `fields` and a new `content_version`, so that search reindexes `meeting`. No counter changes."""
    meeting.content_version = new_id()
    update_instance(meeting, *fields, "content_version")
    meeting_content_changed.send(Meeting, meeting=meeting)


def update_metadata(meeting: Meeting, **values: object) -> None:
    """Set fields of the locked `meeting` that search doesn't index. Do nothing if all `values` are current."""
    if changed := [name for name, value in values.items() if value != getattr(meeting, name)]:
        for name in changed:
            setattr(meeting, name, values[name])
        meeting.change_count += 1
        meeting.save(update_fields=[*changed, "change_count"])


def record_related_change(**lookups: object) -> None:
    """Count a change to rows that search doesn't index, such as a to-do, in the meetings that match `lookups`."""
    Meeting.objects.filter(**lookups).update(change_count=F("change_count") + 1)


def propagate_privacy(meeting: Meeting, **kwargs: Any) -> None:
    """Flag the folders, tags and people that a private `meeting` uses.

    The `private` flag is never cleared. A flagged object is visible to credentials only while a non-private meeting
    uses it, so no deletion, move or rename can reveal it. Folders with `manual` set are exempt.
    """
    if meeting.private:
        private_meeting_saved.send(Meeting, meeting=meeting)


def handle_meeting_saved(instance: Meeting, raw: bool, **kwargs: Any) -> None:
    """Receive `post_save`. `raw` rows are copies, which already have their flags."""
    if not raw:
        propagate_privacy(instance)
