from django.conf import settings
from django.db import models
from django.utils.timezone import now

from accounts.ids import new_id
from meetings.models import Meeting
from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.models import Speaker


class Person(models.Model):
    id = models.CharField(primary_key=True, max_length=16, default=new_id, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+", db_index=False)
    name = models.CharField(max_length=MAX_NAME_CHARS)
    title = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    company = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    email = models.CharField(max_length=254, blank=True)
    phone = models.CharField(max_length=50, blank=True)
    notes = models.TextField(blank=True)
    tags = models.JSONField(default=list)
    created_at = models.DateTimeField(default=now)
    # The person's id in the library that they were exported from.
    origin_id = models.CharField(max_length=64, blank=True)
    # Set once a private meeting has used this person. See `selectors.filter_visible_people`.
    private = models.BooleanField(default=False)

    # Case-folded copies, because SQLite folds only ASCII.
    name_key = models.TextField()
    email_key = models.TextField()
    details_key = models.TextField()
    tags_key = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["owner", "name_key", "id"], name="person_by_name")]


class Appearance(models.Model):
    """The link from a speaker in one meeting to a person."""

    speaker = models.OneToOneField(Speaker, primary_key=True, on_delete=models.CASCADE, related_name="appearance")
    person = models.ForeignKey(Person, on_delete=models.CASCADE, related_name="appearances", db_index=False)
    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="appearances")

    class Meta:
        indexes = [models.Index(fields=["person", "meeting"], name="appearance_by_person")]
