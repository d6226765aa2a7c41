"""Signals that let higher apps follow changes to a transcript. Each is sent in the change's transaction."""

from django.dispatch import Signal

# Sent with `access` and `meeting_id`.
speakers_created = Signal()
# Sent with `meeting` and `removed_phrase`: the text that a correction or its undo replaced.
# It is None when a speaker was renamed.
transcript_changed = Signal()
