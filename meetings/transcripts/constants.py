"""Limits on transcripts, and other constants that modules without Django may import."""

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS

MAX_FILE_BYTES = 50_000_000
MAX_TURNS = 200_000
MAX_TURN_CHARS = 20_000
MAX_SPEAKERS = 1_000
MAX_NAME_CHARS = 200
MAX_TIME_MS = 2**31 - 1
MAX_SNIPPET_CHARS = 160
# Enough turns to fill a snippet even if each has one character.
MAX_SNIPPET_TURNS = MAX_SNIPPET_CHARS // 2

# The `Turn` fields that correspond to an `Utterance`, in its order.
UTTERANCE_FIELDS = ("speaker_label", "start_ms", "end_ms", "text", "estimated")
# The id and name under which a meeting's chat is listed among its documents.
CHAT_DOCUMENT_ID, CHAT_DOCUMENT_NAME = "chat", "Chat"
