from functools import reduce
from operator import or_
from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils.timezone import now

from accounts.access import Access, LibraryGrant
from accounts.ids import new_id
from meetings.constants import (
    HIDDEN_STATUSES,
    MAX_FOLDER_DESCRIPTION_CHARS,
    MAX_FOLDER_NAME_CHARS,
    MAX_TAG_CHARS,
    MAX_TITLE_CHARS,
    DateSource,
    JobState,
    Status,
    TitleSource,
)


class Folder(models.Model):
    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    parent = models.ForeignKey("self", null=True, on_delete=models.RESTRICT, related_name="children")
    name = models.CharField(max_length=MAX_FOLDER_NAME_CHARS)
    # `fold(name)`, for case-insensitive lookups.
    key = models.TextField()
    description = models.CharField(max_length=MAX_FOLDER_DESCRIPTION_CHARS, blank=True)
    # A private meeting has used this folder. See `services.changes.propagate_privacy`.
    private = models.BooleanField(default=False)
    # Created explicitly by the owner, and not as a side effect of filing a meeting.
    manual = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=now)

    class Meta:
        indexes = [models.Index(fields=["owner", "parent", "key"], name="folder_by_name")]


IS_TRASHED = Q(trashed_at__isnull=False)


def _build_grant_filter(access: Access, grant: LibraryGrant) -> Q:
    condition = Q(owner_id=grant.owner_id)
    if not access.owns_library(grant.owner_id):
        condition &= Q(private=False)
    if grant.folder_ids is not None:
        condition &= Q(folder_id__in=grant.folder_ids)
    return condition


def build_visibility_filter(access: Access, including: tuple[Status, ...] = (), trashed: bool = False) -> Q:
    granted = reduce(or_, (_build_grant_filter(access, grant) for grant in access.grants), Q(pk__in=()))
    condition = granted & ~Q(status__in=sorted(HIDDEN_STATUSES - set(including)))
    return condition if trashed else condition & Q(trashed_at=None)


class MeetingQuerySet(models.QuerySet["Meeting"]):
    def visible_to(self, access: Access, *, including: tuple[Status, ...] = (), trashed: bool = False) -> Self:
        """Return the meetings that `access` may read. Every read of meeting data starts from this visibility filter.

        `including` admits statuses that are normally hidden, and `trashed` admits meetings in the trash.
        """
        return self.filter(build_visibility_filter(access, including, trashed))


class Meeting(models.Model):
    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    folder = models.ForeignKey(Folder, null=True, on_delete=models.RESTRICT, related_name="meetings")
    title = models.CharField(max_length=MAX_TITLE_CHARS)
    title_source = models.CharField(max_length=10, choices=TitleSource, default=TitleSource.GIVEN)
    status = models.CharField(max_length=12, choices=Status)
    private = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)
    trashed_at = models.DateTimeField(null=True)
    language = models.CharField(max_length=20, blank=True)
    revision = models.PositiveIntegerField(default=0)
    # Also counts changes that `revision` ignores, such as a move or a to-do edit. Each invalidates deletion tokens.
    change_count = models.PositiveIntegerField(default=0)
    # Regenerated when searchable content changes. Unlike a counter, it never repeats after a backup is restored.
    content_version = models.CharField(max_length=16, default=new_id, editable=False)
    created_at = models.DateTimeField(default=now)
    recorded_at = models.DateTimeField(default=now)
    date_source = models.CharField(max_length=10, choices=DateSource, default=DateSource.CREATED)

    # Denormalized from the transcript, so that listing meetings reads one table.
    transcript_type = models.CharField(max_length=20, blank=True)
    duration_ms = models.PositiveIntegerField(default=0)
    turn_count = models.PositiveIntegerField(default=0)
    speaker_count = models.PositiveIntegerField(default=0)
    snippet = models.CharField(max_length=200, blank=True)

    # A model or an assistant has extracted decisions and to-dos. The built-in summary doesn't set this.
    analysed = models.BooleanField(default=False)
    # For detecting a repeated import: a digest of the turns, and the id in the library that exported the meeting.
    fingerprint = models.CharField(max_length=64, blank=True)
    origin_id = models.CharField(max_length=64, blank=True)

    objects = MeetingQuerySet.as_manager()

    class Meta:
        indexes = [
            # Covers the visibility filter and the common filters, so a count is an index-only scan.
            models.Index(
                fields=[
                    *("owner", "-recorded_at", "-id"),
                    *("status", "private", "trashed_at", "folder", "content_version"),
                    *("archived", "turn_count", "analysed"),
                ],
                name="meeting_newest",
            ),
            models.Index(fields=["fingerprint"], name="meeting_fingerprint"),
            models.Index(fields=["origin_id"], name="meeting_origin"),
        ]


class ImportKey(models.Model):
    """A digest of a chat, or of the name that a call's files share, by which a later import finds the meeting."""

    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="import_keys")
    digest = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "meeting"], name="import_key_unique")]


class Tag(models.Model):
    """A tag on one meeting. Each meeting has its own row, so no spelling leaks from outside a folder scope."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    # None for a standalone tag, which exists even while no meeting has it.
    meeting = models.ForeignKey(Meeting, null=True, on_delete=models.CASCADE, related_name="tags", db_index=False)
    name = models.CharField(max_length=MAX_TAG_CHARS)
    key = models.TextField()
    # Only if `meeting` is None: a private meeting has used this tag. See `services.changes.propagate_privacy`.
    private = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["meeting", "key"], name="tag_once")]
        indexes = [models.Index(fields=["owner", "key", "name", "meeting"], name="tag_by_key")]


class Notes(models.Model):
    meeting = models.OneToOneField(Meeting, on_delete=models.CASCADE, related_name="notes")
    text = models.TextField(blank=True)
    # The timestamps of recent appends by digest of their text, for ignoring retries.
    recent = models.JSONField(default=dict)


class Document(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    # The sequential `pk` would reveal how many documents other members have.
    public_id = models.CharField(max_length=16, default=new_id, unique=True)
    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="documents")
    name = models.CharField(max_length=MAX_TITLE_CHARS)
    state = models.CharField(max_length=8, choices=State, default=State.PENDING)
    has_file = models.BooleanField(default=False)
    chars = models.PositiveIntegerField(default=0)
    truncated = models.BooleanField(default=False)
    text = models.TextField(blank=True)


class DraftOperation(models.Model):
    """The draft that an `operation_id` created, which makes `create_draft` idempotent."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    operation_id = models.UUIDField()
    arguments_digest = models.CharField(max_length=64)
    meeting = models.ForeignKey(Meeting, null=True, on_delete=models.SET_NULL, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "operation_id"], name="draft_operation_once")]


IS_PENDING = Q(state__in=[JobState.QUEUED, JobState.RUNNING])


class Job(models.Model):
    """The authoritative state of a background job. A broker message holds only the job's id."""

    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    kind = models.CharField(max_length=32)
    queue = models.CharField(max_length=8)
    # None for maintenance that belongs to no member.
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.CASCADE, related_name="+", db_index=False
    )
    meeting = models.ForeignKey(Meeting, null=True, on_delete=models.CASCADE, related_name="jobs")
    # `enqueue_job_once` adds no job while one of the same kind and key is queued.
    deduplication_key = models.CharField(max_length=64, blank=True)
    options = models.JSONField(default=dict)
    state = models.CharField(max_length=8, choices=JobState, default=JobState.QUEUED)
    progress = models.PositiveSmallIntegerField(default=0)
    attempts = models.PositiveIntegerField(default=0)
    # When a worker may next claim the job: the start time while queued, the lease expiry while running.
    due_at = models.DateTimeField(default=now)
    error = models.CharField(max_length=32, blank=True)
    created_at = models.DateTimeField(default=now)

    class Meta:
        indexes = [
            models.Index(fields=["state", "queue", "due_at"], name="job_due"),
            models.Index(fields=["deduplication_key", "kind", "state"], name="job_duplicate"),
        ]

    @property
    def reference(self) -> str:
        """The job's identifier in the credit ledger."""
        return f"job:{self.pk}"
