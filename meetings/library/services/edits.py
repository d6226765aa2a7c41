"""Writes for web forms that must call several services in one transaction."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction

from accounts.access import Access, Level
from audinote_common.dates import validate_year
from meetings.models import Meeting
from meetings.people.services import set_speaker_name
from meetings.services.changes import lock_library, lock_meeting, require_revision
from meetings.services.meetings import organize_meeting, rename_meeting


class SpeakerChange(NamedTuple):
    label: str
    name: str
    person_id: str | None
    # Whether to remove the speaker's current link to a person first.
    relink: bool


@transaction.atomic
def update_meeting_details(access: Access, meeting: Meeting, revision: int, title: str = "", **changes: Any) -> None:
    """Rename `meeting` if `title` is given and it is still at `revision`. Pass `changes` to `organize_meeting`."""
    if title:
        rename_meeting(access, meeting.pk, meeting.title, revision, title)
    if isinstance(recorded_at := changes.get("recorded_at"), datetime):
        validate_year(recorded_at.year, "recorded_at")
    organize_meeting(access, meeting.pk, **changes)


@transaction.atomic
def update_speakers(access: Access, meeting_id: str, revision: int, changes: Sequence[SpeakerChange]) -> None:
    """Apply all of `changes` or none. Raise `RevisionConflictError` unless the meeting is at `revision`."""
    require_revision(lock_meeting(access, meeting_id, Level.WRITE), revision)
    for change in changes:
        if change.relink:
            # Clearing the name is the only way to remove a link.
            set_speaker_name(access, meeting_id, change.label, "")
    for change in changes:
        set_speaker_name(access, meeting_id, change.label, change.name, change.person_id)


def call_with_library_lock[T](access: Access, function: Callable[[], T]) -> T:
    """Call `function` in one transaction, so that no other write comes between its check and its write."""
    with transaction.atomic():
        lock_library(access, Level.WRITE)
        return function()
