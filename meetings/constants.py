"""Limits and enumerations of the meeting models."""

from datetime import timedelta

from django.db import models

MAX_TITLE_CHARS = 200
MAX_FOLDER_NAME_CHARS = 100
MAX_FOLDER_DESCRIPTION_CHARS = 500
MAX_TAG_CHARS = 50
MAX_NOTES_CHARS = 200_000
MAX_DOCUMENT_CHARS = 2_000_000
MAX_DOCUMENTS_PER_MEETING = 50
MAX_TAGS_PER_MEETING = 50
MAX_FOLDER_DEPTH = 20
# For the owner's imports: an export may already exceed MAX_FOLDER_DEPTH, and `--folder` nests it further.
MAX_IMPORT_FOLDER_DEPTH = 100
TRASH_RETENTION = timedelta(days=30)


class Status(models.TextChoices):
    DRAFT = "draft"
    PROCESSING = "processing"
    READY = "ready"
    FAILED = "failed"
    IMPORTING = "importing"
    DELETING = "deleting"


# A meeting that is partly written or partly deleted, which the visibility filter excludes.
HIDDEN_STATUSES = frozenset({Status.IMPORTING, Status.DELETING})


class TitleSource(models.TextChoices):
    """The origin of a title, best first. An import replaces a title only with one from a better source."""

    GIVEN = "given"
    CONTENT = "content"
    NAME = "name"
    DIRECTORY = "directory"
    # A generic file name, such as `transcript`, or an untitled draft.
    DEFAULT = "default"


class DateSource(models.TextChoices):
    """The origin of a date, best first. An import replaces a date only with one from a better source."""

    GIVEN = "given"
    CONTENT = "content"
    NAME = "name"
    MODIFIED = "modified"
    CREATED = "created"


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
