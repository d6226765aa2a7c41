from django.db import models
from django.utils.timezone import now

from meetings.models import Meeting
from meetings.transcripts.constants import MAX_NAME_CHARS


class Speaker(models.Model):
    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="speakers", db_index=False)
    # The label in the source file. It is immutable, so renaming a speaker updates no `Turn` row.
    label = models.CharField(max_length=MAX_NAME_CHARS)
    name = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    name_key = models.TextField(blank=True, db_index=True)
    talk_ms = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["meeting", "label"], name="speaker_label_once")]


class Turn(models.Model):
    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="turns", db_index=False)
    # Counts from 0, in order of `start_ms`.
    position = models.PositiveIntegerField()
    speaker_label = models.CharField(max_length=MAX_NAME_CHARS, blank=True)
    start_ms = models.PositiveIntegerField()
    end_ms = models.PositiveIntegerField()
    text = models.TextField()
    estimated = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["meeting", "start_ms", "position"], name="turn_order")]


class Correction(models.Model):
    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="corrections")
    find = models.TextField()
    replace = models.TextField(blank=True)
    replaced = models.PositiveIntegerField()
    # `[position, previous text, digest of the new text]` for each changed turn.
    turns = models.JSONField()
    created_at = models.DateTimeField(default=now)


class ChatMessage(models.Model):
    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="chat_messages", db_index=False)
    # Counts from 1 in order of insertion and never changes, so a link survives the merge of another chat file.
    number = models.PositiveIntegerField()
    start_ms = models.PositiveIntegerField()
    # The wall-clock time in a locally saved chat, from which `start_ms` is estimated. None for a cloud chat.
    time_of_day_ms = models.PositiveIntegerField(null=True)
    author = models.CharField(max_length=MAX_NAME_CHARS)
    text = models.TextField()
    # The start of the message that this one replies to, and its author if that message is in the chat.
    reply_to_text = models.TextField(blank=True)
    reply_to_author = models.CharField(max_length=MAX_NAME_CHARS, blank=True)

    class Meta:
        ordering = ["start_ms", "number"]
        constraints = [models.UniqueConstraint(fields=["meeting", "number"], name="chat_message_unique_number")]
        indexes = [models.Index(fields=["meeting", "start_ms", "number"], name="chat_message_order")]

    @property
    def estimated(self) -> bool:
        return self.time_of_day_ms is not None
