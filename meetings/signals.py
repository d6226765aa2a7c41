"""Signals that let higher apps follow changes to a meeting. Each is sent with `meeting`."""

from django.dispatch import Signal

# Sent in the transaction that changes searchable content.
meeting_content_changed = Signal()
# Sent in the transaction that saves a private meeting. Receivers flag the folders, tags and people that it uses.
private_meeting_saved = Signal()
# Sent before a meeting's rows are deleted. Receivers delete what doesn't cascade, and must be idempotent.
meeting_purge_started = Signal()
