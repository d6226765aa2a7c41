from django.db import models

from meetings.models import Meeting


class Vector(models.Model):
    """The embedding of one passage, computed by one model."""

    meeting = models.ForeignKey(Meeting, on_delete=models.CASCADE, related_name="+", db_index=False)
    # The passage's digest XOR the model's digest.
    key = models.BigIntegerField()
    # The output of `quantize_vector`, or empty if the model doesn't support the passage's language.
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["meeting", "key"], name="vector_once")]


class Embedded(models.Model):
    """A marker that every passage of `content_version` has a `Vector` from the model with the digest `model`."""

    meeting = models.OneToOneField(Meeting, primary_key=True, on_delete=models.CASCADE, related_name="+")
    content_version = models.CharField(max_length=16)
    model = models.BigIntegerField()
