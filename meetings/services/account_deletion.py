"""Deletion of a member's account and library."""

import time

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext as _

from accounts.models import Member
from accounts.services import members
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.jobs import queue
from meetings.models import Meeting
from meetings.services.purge import WRITE_PAUSE_SECONDS, purge_meeting

_IS_ADMINISTRATOR = Q(is_admin=True, is_active=True)


def is_last_administrator(member: Member) -> bool:
    """Return whether deleting `member` would leave other members without an administrator."""
    others = Member.objects.filter(is_erasing=False).exclude(pk=member.pk)
    return member.is_admin and others.exists() and not others.filter(_IS_ADMINISTRATOR).exists()


def erase_own_account(member: Member) -> None:
    """Disable the account now, and enqueue its deletion, because a large library takes too long for a request."""
    with transaction.atomic():
        # Lock all administrators, so that two concurrent deletions can't both pass the check.
        list(Member.objects.select_for_update(no_key=True).filter(_IS_ADMINISTRATOR).order_by("pk").values_list("pk"))
        if is_last_administrator(member):
            raise ServiceError("conflict", _("You are the only administrator. Make another member one first."))
        members.begin_erasure(member)
        queue.enqueue_job(ERASURE_JOB, member=member.pk)


def purge_library(member: Member, **kwargs: object) -> None:
    """Receive `member_erasure_started`."""
    meetings = Meeting.objects.filter(owner=member)
    meetings.update(status=Status.DELETING)
    for meeting_id in list(meetings.values_list("pk", flat=True)):
        purge_meeting(meeting_id)
        time.sleep(WRITE_PAUSE_SECONDS)


def _run_erasure_job(attempt: queue.JobAttempt) -> None:
    if member := Member.objects.filter(pk=attempt.job.options["member"], is_erasing=True).first():
        members.erase_member(member)


ERASURE_JOB = queue.JobDefinition("erasure", _run_erasure_job, queue.JobQueue.SLOW, max_attempts=None)
