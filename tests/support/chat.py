"""Chat fixtures."""

from django.db import transaction

from accounts.access import Access, Level
from meetings.services.changes import lock_meeting
from meetings.transcripts.parsers.chat import parse_chat
from meetings.transcripts.services import attach_chat

CHAT = (
    "00:00:03\tDana Wu:\tThe kiosk branch is rebased\r\n"
    "00:00:07\tSpeaker 3:\tThe zeppelin hangar should be built on top of the kiosk branch\r\n"
    "00:00:07\tSpeaker 3:\thangar:\n  - doors: <b>2</b>\r\n"
    '00:00:08\tDana Wu:\tReacted to "hangar:..." with 👍\r\n'
    '00:01:40\tDana Wu:\tReplying to "The zeppelin hanga..."\n\nAgreed\r\n'
)


def format_cloud_chat(rows):
    """Format `(seconds, author, text)` rows as the chat file of a Zoom cloud recording."""
    return "".join(
        f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}\t{author}:\t{text}\n"
        for seconds, author, text in rows
    )


@transaction.atomic
def add_chat(meeting, text=CHAT, start=None):
    access = Access.for_owner(meeting.owner)
    return attach_chat(access, lock_meeting(access, meeting.pk, Level.WRITE), parse_chat(text), start)
