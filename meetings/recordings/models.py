from pathlib import Path

from django.db import models

from meetings.models import Meeting
from meetings.recordings.formats import RECORDING_FORMATS
from meetings.storage import get_meeting_directory


class Recording(models.Model):
    meeting = models.OneToOneField(Meeting, on_delete=models.CASCADE, related_name="recording")
    digest = models.CharField(max_length=64, db_index=True)
    size = models.PositiveBigIntegerField()
    # A key of `RECORDING_FORMATS`.
    extension = models.CharField(max_length=8)
    # Measured by decoding, not read from the header. None if the recording was stored only for playback.
    duration_ms = models.PositiveIntegerField(null=True)
    # The error code of the last failed transcription, which is kept after the job's row is deleted.
    error = models.CharField(max_length=32, blank=True)

    @property
    def path(self) -> Path:
        return get_meeting_directory(self.meeting_id) / "recording"

    @property
    def content_type(self) -> str:
        return RECORDING_FORMATS[self.extension].content_type

    @property
    def is_video(self) -> bool:
        return self.content_type.startswith("video/")


class Part(models.Model):
    """The turns of one audio window of an unfinished transcription. A new attempt resumes at the last `end_ms`."""

    recording = models.ForeignKey(Recording, on_delete=models.CASCADE, related_name="parts")
    end_ms = models.PositiveIntegerField()
    language = models.CharField(max_length=20, blank=True)
    turns = models.JSONField()
