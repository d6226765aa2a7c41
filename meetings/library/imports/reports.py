"""The import's report for each meeting, and for each file that failed."""

import errno
import re
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from django.utils.translation import gettext, gettext_noop

from audinote_common.exceptions import ServiceError
from meetings.library.imports.discovery import Source
from meetings.models import Meeting
from meetings.text import normalize_line
from meetings.transcripts.parsers.chat import ParsedChat

_LINE_PREFIX = re.compile(r"Line (\d+): ")

# `updated` is a duplicate that gained something, `restored` one that was in the trash, and `library` an export's
# library file, which is no meeting.
type Outcome = Literal["imported", "updated", "duplicate", "restored", "failed", "library"]


class WarningEntry(TypedDict):
    line: int | None
    reason: str


@dataclass
class ImportReport:
    name: str
    outcome: Outcome
    # A transcript's format, a recording's extension or `chat`.
    format: str = ""
    # Unsaved if a dry run would import it.
    meeting: Meeting | None = None
    warnings: list[str] = field(default_factory=list)
    # The names of the files that were added to the meeting, besides the one that created it.
    attached: list[str] = field(default_factory=list)
    # What an existing meeting gained besides files, such as `title` or `notes`.
    updated_fields: list[str] = field(default_factory=list)
    # The destination of a new meeting.
    folder: list[str] = field(default_factory=list)
    # Totals for the chats that were attached.
    chat_count: int = 0
    reaction_count: int = 0
    direct_message_count: int = 0
    error: ServiceError | None = None

    @property
    def turns(self) -> int:
        return self.meeting.turn_count if self.meeting else 0

    @property
    def speakers(self) -> int:
        return self.meeting.speaker_count if self.meeting else 0

    @property
    def notes(self) -> list[WarningEntry]:
        """The warnings, each split into its line number and reason."""
        return [
            WarningEntry(line=int(line[1]), reason=warning[line.end() :])
            if (line := _LINE_PREFIX.match(warning))
            else WarningEntry(line=None, reason=warning)
            for warning in self.warnings
        ]

    def record_file(self, source: Source) -> None:
        is_first_file = self.outcome == "imported" and self.name == normalize_line(str(source.path))
        if not is_first_file:
            self.attached.append(normalize_line(source.path.name))
        self.record_update()

    def record_omissions(self, source: Source, chat: ParsedChat) -> None:
        name = normalize_line(source.path.name)
        self.reaction_count += chat.reaction_count
        self.direct_message_count += chat.direct_message_count
        self.warnings += [f"{name}: {warning}" for warning in chat.warnings]
        if count := chat.direct_message_count:
            message = gettext("%(name)s: direct messages were left out: %(count)d.")
            self.warnings.append(message % {"name": name, "count": count})

    def record_chat(self, source: Source, chat: ParsedChat) -> None:
        self.chat_count += 1
        self.record_omissions(source, chat)
        self.record_file(source)

    def record_update(self, *field_names: str) -> None:
        if self.outcome != "imported":
            self.updated_fields += field_names
        if self.outcome == "duplicate" and (self.updated_fields or self.attached):
            self.outcome = "updated"


def convert_os_error(error: OSError) -> ServiceError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return ServiceError("operation_unavailable", gettext_noop("The server's disk is full."))
    return ServiceError("invalid_file", f"{error.strerror or 'The file could not be read'}.")


def create_failure_report(source: Source, error: ServiceError | OSError) -> ImportReport:
    cause = error if isinstance(error, ServiceError) else convert_os_error(error)
    # A copy, because the traceback would keep the file's content in memory until the import ends.
    error = ServiceError(cause.code, cause.message, cause.field)
    return ImportReport(normalize_line(str(source.path)), "failed", error=error)
