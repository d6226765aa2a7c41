"""The trash, and permanent deletion: preview, claim (which hides the meeting), then purge."""

import logging
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.core import signing
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext_noop

from accounts.access import Access, Level
from accounts.ids import compute_digest
from audinote_common.exceptions import ServiceError
from meetings.constants import TRASH_RETENTION, Status
from meetings.models import Meeting
from meetings.selectors.meetings import get_meeting
from meetings.services import purge
from meetings.services.changes import lock_meeting, update_metadata

logger = logging.getLogger(__name__)
PREVIEW_LIFETIME = timedelta(minutes=5)
TOKEN_SALT = "meetings.deletion"


@transaction.atomic(savepoint=False)
def trash_meeting(access: Access, meeting_id: str) -> None:
    meeting = lock_meeting(access, meeting_id, Level.WRITE, trashed=True)
    update_metadata(meeting, trashed_at=meeting.trashed_at or timezone.now())


@transaction.atomic(savepoint=False)
def restore_meeting(access: Access, meeting_id: str) -> None:
    update_metadata(lock_meeting(access, meeting_id, Level.WRITE, trashed=True), trashed_at=None)


def mark_for_deletion(meeting: Meeting) -> None:
    # The new revision invalidates the token, so resuming a failed purge needs a new confirmation.
    update_metadata(meeting, status=Status.DELETING, revision=meeting.revision + 1)
    purge.schedule_purge(meeting)


def delete_expired_trash() -> None:
    expired = Meeting.objects.filter(trashed_at__lt=timezone.now() - TRASH_RETENTION).exclude(status=Status.DELETING)
    for meeting_id in list(expired.values_list("pk", flat=True)):
        with transaction.atomic():
            # Recheck under the row lock, in case the meeting was restored meanwhile.
            if meeting := expired.select_for_update().filter(pk=meeting_id).first():
                mark_for_deletion(meeting)


class DeletionPreview(NamedTuple):
    meeting: Meeting
    token: str
    expires_at: datetime


def _compute_row_digest(meeting: Meeting) -> str:
    """Digest the meeting's row, except `content_version`, which also changes when a job only makes text searchable."""
    fields = (field for field in Meeting._meta.concrete_fields if field.name != "content_version")
    return compute_digest(repr([field.value_to_string(meeting) for field in fields]))


def _require_idle(meeting: Meeting) -> None:
    if meeting.status == Status.PROCESSING:
        raise ServiceError("meeting_busy", gettext_noop("The meeting is being processed. Try again once it is ready."))


def preview_deletion(access: Access, meeting_id: str) -> DeletionPreview:
    """Return the meeting with a confirmation token, which any change to the meeting invalidates."""
    meeting = get_meeting(access, meeting_id, including=(Status.DELETING,), trashed=True)
    _require_idle(meeting)
    expiry = int((timezone.now() + PREVIEW_LIFETIME).timestamp())
    payload = [access.actor_id, meeting.pk, expiry, _compute_row_digest(meeting)]
    token = signing.Signer(salt=TOKEN_SALT).sign_object(payload)
    return DeletionPreview(meeting, token, datetime.fromtimestamp(expiry, UTC))


def _validate_token(access: Access, meeting: Meeting, token: str) -> None:
    advice = "Call preview_delete_meeting again, and ask the user to confirm that preview."
    try:
        member_id, meeting_id, expiry, row_digest = signing.Signer(salt=TOKEN_SALT).unsign_object(token)
        is_valid = (member_id, meeting_id) == (access.actor_id, meeting.pk) and timezone.now().timestamp() < expiry
    except signing.BadSignature:
        is_valid = False
    if not is_valid:
        message = f"confirmation_token has expired or was not issued for this meeting. {advice}"
        raise ServiceError("invalid_confirmation", message, "confirmation_token")
    _require_idle(meeting)
    if row_digest != _compute_row_digest(meeting):
        message = f"The meeting has changed since the preview. {advice}"
        raise ServiceError("confirmation_stale", message, "confirmation_token")


@transaction.atomic(savepoint=False)
def claim_deletion(access: Access, meeting_id: str, token: str) -> None:
    """Validate `token` and mark the meeting for deletion. If `finish_deletion` isn't called, a job purges it."""
    meeting = lock_meeting(access, meeting_id, Level.WRITE, including=(Status.DELETING,), trashed=True)
    _validate_token(access, meeting, token)
    mark_for_deletion(meeting)


def finish_deletion(meeting_id: str) -> None:
    """Purge a meeting that `claim_deletion` has authorized and marked. A visible meeting is never purged."""
    try:
        purge.purge_meeting(meeting_id)
    except Exception:
        logger.exception("Purge of meeting %s failed", meeting_id)
        advice = "Check get_meeting; to resume, call preview_delete_meeting and ask the user to confirm again."
        raise ServiceError("cleanup_failed", f"The meeting is hidden, but its clean-up failed. {advice}") from None


@transaction.atomic(savepoint=False)
def claim_owner_deletion(access: Access, meeting_id: str, *, require_trashed: bool) -> None:
    """Mark the meeting for deletion without a token. With `require_trashed`, it must still be in the trash."""
    access.require_owner()
    meeting = lock_meeting(access, meeting_id, Level.WRITE, including=(Status.DELETING,), trashed=True)
    if require_trashed and not meeting.trashed_at:
        raise ServiceError("conflict", gettext_noop("A meeting that is no longer in the trash was not deleted."))
    _require_idle(meeting)
    mark_for_deletion(meeting)


def finish_owner_deletion(meeting_id: str) -> None:
    """Call `finish_deletion`, replacing its error message with one for a page."""
    try:
        finish_deletion(meeting_id)
    except ServiceError as error:
        message = gettext_noop("A meeting is hidden, but removing its data failed. The server will try again.")
        raise ServiceError(error.code, message) from None


def delete_meeting_as_owner(access: Access, meeting_id: str, *, require_trashed: bool = False) -> None:
    claim_owner_deletion(access, meeting_id, require_trashed=require_trashed)
    finish_owner_deletion(meeting_id)
