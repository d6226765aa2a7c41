from django.conf import settings
from django.db import models
from django.utils.timezone import now

from accounts.ids import new_id
from meetings.models import Meeting
from meetings.summaries import constants
from meetings.summaries.constants import DEFAULT_TEMPLATE_ID, MAX_FINDING_CHARS, TodoStatus
from meetings.transcripts.constants import MAX_NAME_CHARS


class Summary(models.Model):
    """One version of a meeting's summary. The current version has the highest id."""

    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="summaries")
    engine = models.CharField(max_length=200)
    template_name = models.CharField(max_length=constants.MAX_TEMPLATE_NAME_CHARS, blank=True)
    text = models.TextField()
    topics = models.JSONField(default=list)
    # Lists of findings in the format of `content.serialize_finding`.
    decisions = models.JSONField(default=list)
    open_questions = models.JSONField(default=list)
    action_items = models.JSONField(default=list)
    dropped = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=now)
    # The text, the topics and the findings together, for search.
    searchable = models.TextField(blank=True)
    # By field name, the values from before the transcript was corrected. See `corrections.py`.
    uncorrected = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(fields=["meeting", "engine"], name="summary_engine")]


class Template(models.Model):
    """A member's custom summary template. See also `constants.BUILT_IN_TEMPLATES`."""

    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    name = models.CharField(max_length=constants.MAX_TEMPLATE_NAME_CHARS)
    description = models.CharField(max_length=constants.MAX_TEMPLATE_DESCRIPTION_CHARS, blank=True)
    instructions = models.TextField()
    created_at = models.DateTimeField(default=now)


class Preference(models.Model):
    """A member's summary settings. The defaults apply to a member with no row."""

    owner = models.OneToOneField(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, primary_key=True, related_name="+")
    automatic = models.BooleanField(default=False)
    # Used for automatic summaries, and for requests without a `template_id`.
    template_id = models.CharField(max_length=16, default=DEFAULT_TEMPLATE_ID)


class Todo(models.Model):
    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    meeting = models.ForeignKey(Meeting, null=True, on_delete=models.CASCADE, related_name="todos")
    description = models.CharField(max_length=MAX_FINDING_CHARS)
    # The description before any edit. A later summary's action items are matched against it.
    original = models.CharField(max_length=MAX_FINDING_CHARS)
    status = models.CharField(max_length=10, choices=TodoStatus, default=TodoStatus.OPEN)
    due_on = models.DateField(null=True)

    assignee = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    # Case-folded, because SQLite folds only ASCII.
    assignee_key = models.TextField(blank=True)
    # If set, `assignee` is kept equal to the name of the speaker with this label.
    assignee_label = models.CharField(max_length=MAX_NAME_CHARS, blank=True)

    # The evidence. `quote` is empty unless the to-do came from a summary.
    quote = models.TextField(blank=True)
    start_ms = models.PositiveIntegerField(default=0)
    speaker_label = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    estimated = models.BooleanField(default=False)
    # As `Summary.uncorrected`. `assignee` is None once it has been set by hand.
    uncorrected = models.JSONField(default=dict)

    # A to-do from a summary is soft-deleted, so that the next summary does not recreate it.
    deleted = models.BooleanField(default=False)
    # The digest of `create_todo`'s arguments, which identifies a retried request.
    request_digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=now)
    updated_at = models.DateTimeField(default=now)

    class Meta:
        indexes = [
            models.Index(fields=["owner", "updated_at", "id"], name="todo_changed"),
            models.Index(fields=["owner", "meeting", "updated_at", "id"], name="todo_changed_by_meeting"),
        ]
