"""Applying one change to many meetings."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from django.db import transaction

from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.selectors.meetings import read_meeting
from meetings.services import deletion
from meetings.services.changes import lock_meeting
from meetings.services.purge import WRITE_PAUSE_SECONDS

# SQLite has one writer, so pause for other writers after this many meetings.
BATCH_SIZE = 25


class BulkResult(NamedTuple):
    # The meetings that changed. One that was already as requested is in neither list.
    changed_ids: list[str]
    errors: list[ServiceError]


def change_meetings(access: Access, meeting_ids: Sequence[str], change: Callable[[str], object]) -> BulkResult:
    """Call `change` with each id in its own transaction, so that an error affects only that meeting."""
    result = BulkResult([], [])
    for count, meeting_id in enumerate(meeting_ids, 1):
        try:
            with transaction.atomic():
                previous_count = lock_meeting(access, meeting_id, Level.WRITE, trashed=True).change_count
                change(meeting_id)
                row = read_meeting(access, meeting_id, "change_count", including=(Status.DELETING,))
            if row["change_count"] != previous_count:
                result.changed_ids.append(meeting_id)
        except ServiceError as error:
            result.errors.append(error)
        if count % BATCH_SIZE == 0:
            time.sleep(WRITE_PAUSE_SECONDS)
    return result


def delete_trashed_meetings(access: Access, meeting_ids: Sequence[str]) -> BulkResult:
    """Mark every meeting for deletion, and purge the first `BATCH_SIZE` now. Jobs purge the rest."""
    result = change_meetings(access, meeting_ids, partial(deletion.claim_owner_deletion, access, require_trashed=True))
    for meeting_id in result.changed_ids[:BATCH_SIZE]:
        try:
            deletion.finish_owner_deletion(meeting_id)
        except ServiceError as error:
            result.changed_ids.remove(meeting_id)
            result.errors.append(error)
    return result
