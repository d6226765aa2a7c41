"""The parsers' errors and warnings. locale/th/readers.po translates the errors by their complete text."""

from audinote_common.exceptions import ServiceError
from meetings.transcripts.constants import MAX_TURNS

MAX_WARNINGS = 20
SUPPORTED_FORMATS = (
    "WebVTT, SRT and SBV; transcripts from Zoom, Teams, Google Meet and Otter; "
    "Whisper, Fireflies and Audinote JSON; and speech as text, Markdown, CSV or Word (.docx)"
)
LOG_FILE_MESSAGE = "The file is a log, not a transcript."
BROKEN_TIMING_WARNING = "The timing is broken. The words were kept, with an estimated time."
NEGATIVE_DURATION_WARNING = "The turn ends before it starts, so it now ends at its start."
AMBIGUOUS_DATE_WARNING = "The date was left out. Write it year first, as in 2026-01-31."


class ParseWarnings:
    """Keeps the first `MAX_WARNINGS` warnings by line number, and counts the rest. `unit` is the numbers' label."""

    def __init__(self, unit: str = "Line") -> None:
        self._unit = unit
        self._earliest: list[tuple[int, str]] = []
        self._count = 0

    def add(self, line_number: int, message: str) -> None:
        self._count += 1
        if len(self._earliest) < MAX_WARNINGS or line_number < self._earliest[-1][0]:
            self._earliest = sorted([*self._earliest, (line_number, message)])[:MAX_WARNINGS]

    def format_messages(self) -> list[str]:
        messages = [f"{self._unit} {line}: {message}" for line, message in self._earliest]
        omitted_count = self._count - len(messages)
        return [*messages, f"And {omitted_count:,} more."] if omitted_count else messages


def build_unreadable_error(cause: str) -> ServiceError:
    return ServiceError("invalid_file", f"{cause} Audinote reads {SUPPORTED_FORMATS}.")


def build_limit_error(limit: str) -> ServiceError:
    return ServiceError("invalid_file", f"The transcript is over the limit of {limit}.")


def validate_raw_turn_count(turn_count: int) -> None:
    """Bound a parser's memory. The exact limit is checked last, because empty and repeated cues don't count."""
    if turn_count > 2 * MAX_TURNS:
        raise build_limit_error(f"{MAX_TURNS:,} turns")
