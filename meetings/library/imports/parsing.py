"""Parse a group of files into meetings that are ready to store. Nothing here uses the database."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from enum import Enum, auto
from functools import cached_property

from django.utils.translation import gettext, gettext_noop

from audinote_common.archives import is_zip_archive
from audinote_common.exceptions import ServiceError
from meetings.library.exports import schemas
from meetings.library.exports.schemas import DocumentEntry, LibraryExport, MeetingExport
from meetings.library.imports import names
from meetings.library.imports.discovery import Source
from meetings.library.imports.grouping import FileGroup
from meetings.library.imports.reports import ImportReport, Outcome, create_failure_report
from meetings.models import Meeting
from meetings.text import fold, normalize_line
from meetings.transcripts import content
from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.parsers.audinote import is_audinote_json
from meetings.transcripts.parsers.chat import ParsedChat, is_chat, parse_chat
from meetings.transcripts.parsers.decoding import decode_text, validate_transcript_size
from meetings.transcripts.parsers.dispatch import parse_transcript, parse_transcript_file
from meetings.transcripts.parsers.normalization import normalize_turns

# An allowlist, so that a field that is added to exports is left out until it is added here.
_TRANSCRIPT_FIELDS = {
    *("title", "title_source", "recorded_at", "date_source"),
    *("language", "transcript_type", "private", "documents", "chat"),
}
_BOOKKEEPING_FIELDS = {"id", "version", "created_at", "revision", "fingerprint", "speakers"}
# A transcript that is this many times as long as another extends it.
_EXTENSION_RATIO = 1.1
_SAMPLE_CHARS = 16
_SAMPLE_COUNT = 200
_CHAT_HEAD_CHARS = 20_000


@dataclass
class ChatFile:
    source: Source
    text: str
    chat: ParsedChat

    @cached_property
    def legacy_fingerprint(self) -> str:
        """The fingerprint of the meeting that version 0.2.0 made by parsing this chat as a transcript."""
        with suppress(ServiceError):
            return content.compute_transcript_fingerprint(parse_transcript(self.text).turns)
        return ""


@dataclass
class ParsedMeeting:
    # The meeting's fields, in the export schema whatever the file's format. `payload.turns` is empty.
    payload: MeetingExport
    turns: list[Utterance]
    format: str
    warnings: list[str] = field(default_factory=list)
    # The file that names the meeting: its transcript, else its recording, else its chat.
    source: Source | None = None
    group: FileGroup = field(default_factory=FileGroup)
    chats: list[ChatFile] = field(default_factory=list)
    # The fingerprints of the transcript's other versions.
    other_fingerprints: list[str] = field(default_factory=list)
    # Whether `payload` is a whole meeting in Audinote's JSON.
    is_export: bool = False
    # The local time at which the meeting's timeline begins.
    start_time: datetime | time | None = None
    # A digest of the name that the call's files share, and whether that name has a date.
    name_digest: str = ""
    has_dated_name: bool = False

    @property
    def needs_transcription(self) -> bool:
        return bool(self.group.recordings) and not self.turns and not self.is_export

    @property
    def is_chat_only(self) -> bool:
        return bool(self.chats) and not self.turns and not self.group.recordings

    def create_report(self, outcome: Outcome = "imported", meeting: Meeting | None = None) -> ImportReport:
        name = normalize_line(str(self.source.path)) if self.source else ""
        return ImportReport(name, outcome, self.format, meeting, list(self.warnings))


@dataclass
class ParsedLibrary:
    payload: LibraryExport
    source: Source


def _normalize_speech(turns: Iterable[Utterance]) -> str:
    return re.sub(r"\W+", "", fold("".join(turn.text for turn in turns)))


class SpeechMatch(Enum):
    DIFFERENT = auto()
    # The same words, or a part of them.
    VERSION = auto()
    # The same words and many more, as when captions are saved again later in the call.
    EXTENSION = auto()


def compare_speech(candidate: Sequence[Utterance], reference: Sequence[Utterance]) -> SpeechMatch:
    """Compare two transcripts, ignoring times and punctuation. Half of the shorter's samples must match."""
    text, reference_text = _normalize_speech(candidate), _normalize_speech(reference)
    shorter, longer = sorted((text, reference_text), key=len)
    offsets = range(0, len(shorter) - _SAMPLE_CHARS + 1, len(shorter) // _SAMPLE_COUNT + 1)
    found_count = sum(shorter[offset : offset + _SAMPLE_CHARS] in longer for offset in offsets)
    if shorter != longer and 2 * found_count <= len(offsets):
        return SpeechMatch.DIFFERENT
    return SpeechMatch.EXTENSION if len(text) > _EXTENSION_RATIO * len(reference_text) else SpeechMatch.VERSION


def format_turns(turns: Iterable[Utterance]) -> str:
    return "\n".join(f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text for turn in turns)


def _convert_export(payload: MeetingExport) -> ParsedMeeting:
    turns = normalize_turns(
        Utterance(t["speaker_label"] or "", t["start_ms"], t["end_ms"], t["text"], t["timing"] == "estimated")
        for t in payload.turns
    )
    payload.turns = []
    for entry in payload.documents:
        # No job is extracting it here. One is queued if its file is imported too.
        entry.state = "failed" if entry.state == "pending" else entry.state
    return ParsedMeeting(payload, turns, "json", is_export=True)


def _convert_transcript(transcript: Transcript) -> ParsedMeeting:
    payload = MeetingExport(transcript_type=transcript.format)
    payload.title, payload.recorded_at = transcript.title or "", transcript.recorded_at
    payload.language = transcript.language
    # Their text is cleaned and truncated when it is stored.
    payload.documents = [DocumentEntry.model_construct(name=name, text=text) for name, text in transcript.documents]
    parsed = ParsedMeeting(payload, transcript.turns, transcript.format, transcript.warnings)
    return replace(parsed, start_time=transcript.start_time)


def _strip_to_transcript(parsed: ParsedMeeting) -> None:
    """Drop what an export says about the rest of a library: its ids, folder, tags, people, to-dos and so on."""
    export, parsed.is_export = parsed.payload, False
    parsed.payload = MeetingExport.model_construct(
        speakers=[speaker.model_copy(update={"person": None}) for speaker in export.speakers],
        **{name: getattr(export, name) for name in _TRANSCRIPT_FIELDS},
    )
    if dropped := export.model_dump(exclude=_TRANSCRIPT_FIELDS | _BOOKKEEPING_FIELDS, exclude_defaults=True):
        parsed.warnings.append(f"Only the transcript was taken. Left out: {', '.join(dropped)}.")


def parse_file(source: Source, *, allow_exports: bool = True) -> ParsedMeeting | ParsedLibrary | ChatFile:
    """Choose the format by content. Without `allow_exports`, Audinote's JSON gives only its transcript."""
    is_export = source.head.startswith(schemas.EXPORT_PREFIX)
    if not (is_export and allow_exports and source.size <= schemas.MAX_EXPORT_BYTES):
        validate_transcript_size(source.size)
    data = source.read(source.size)
    text = "" if is_export or is_zip_archive(data) else decode_text(data)
    if is_export or is_audinote_json(text):
        payload = schemas.parse_export(text or data)
        if isinstance(payload, LibraryExport):
            if not allow_exports:
                message = gettext_noop("This is an export's library file, which holds no meeting.")
                raise ServiceError("invalid_file", message, "file")
            return ParsedLibrary(payload, source)
        parsed = _convert_export(payload)
        if not allow_exports:
            _strip_to_transcript(parsed)
    elif is_chat(text[:_CHAT_HEAD_CHARS]):
        return ChatFile(source, text, parse_chat(text))
    else:
        parsed = _convert_transcript(parse_transcript(text) if text else parse_transcript_file(data))
    parsed.source = source
    parsed.payload.fingerprint = parsed.payload.fingerprint or content.compute_transcript_fingerprint(parsed.turns)
    return parsed


def _list_export_failures(library: ParsedLibrary, files: dict[str, Source]) -> list[ImportReport]:
    """Return a failure for each file that the export lacks. Raise `ServiceError` if the export never finished."""
    manifest = files.get(schemas.MANIFEST_FILE)
    if library.source.standalone and not manifest and not any("/" in path for path in files):
        return []
    sizes = {path: source.size for path, source in files.items()}
    manifest_json = manifest.read(schemas.MAX_EXPORT_BYTES) if manifest else None
    problems = schemas.verify_export(library.payload, manifest_json, sizes)
    return [create_failure_report(library.source, ServiceError("invalid_file", text, "file")) for text in problems]


def _merge_version(primary: ParsedMeeting, other: ParsedMeeting) -> bool:
    """Merge `other` into `primary` if both are of one call. Return False if it is a meeting of its own."""
    assert other.source
    payload, name = primary.payload, normalize_line(other.source.path.name)
    if other.is_export:
        return False
    is_zoom_file = names.is_cloud_name(name) or any(map(names.is_zoom_directory, other.source.directories[-1:]))
    if (match := compare_speech(other.turns, primary.turns)) is SpeechMatch.VERSION:
        primary.warnings.append(gettext("%(name)s was left out, as a version of the same transcript.") % {"name": name})
    elif match is SpeechMatch.EXTENSION or is_zoom_file:
        payload.documents.append(DocumentEntry.model_construct(name=name, text=format_turns(other.turns)))
        primary.warnings.append(gettext("%(name)s differs from the transcript, so it is a document.") % {"name": name})
    else:
        return False
    primary.other_fingerprints.append(other.payload.fingerprint)
    if not primary.is_export:
        payload.documents += [entry for entry in other.payload.documents if entry not in payload.documents]
        for field_name in ("title", "recorded_at", "language"):
            setattr(payload, field_name, getattr(payload, field_name) or getattr(other.payload, field_name))
    return True


def _rank_transcript(parsed: ParsedMeeting) -> tuple[bool, ...]:
    turns = parsed.turns
    return not parsed.is_export, all(turn.estimated for turn in turns), not any(turn.speaker for turn in turns)


def parse_group(
    group: FileGroup, *, allow_exports: bool = True
) -> Iterator[ParsedMeeting | ParsedLibrary | ImportReport]:
    """Yield a report for each file that fails, then the group's call, then any transcript that is of another call."""
    transcripts, chats = [], []
    for source in group.texts:
        try:
            match parse_file(source, allow_exports=allow_exports):
                case ParsedMeeting() as transcript:
                    transcripts.append(transcript)
                case ChatFile() as chat:
                    chats.append(chat)
                case library:
                    failures = _list_export_failures(library, group.export_files)
                    yield library
                    yield from failures
        except (ServiceError, OSError) as error:
            yield create_failure_report(source, error)
    transcripts.sort(key=_rank_transcript)
    if transcripts:
        call = transcripts[0]
    elif group.recordings and group.export_root is None:
        call = ParsedMeeting(MeetingExport(transcript_type=""), [], "", source=group.recordings[0])
    elif first := next((file for file in chats if file.chat.messages), None):
        payload = MeetingExport(transcript_type="", fingerprint=first.chat.fingerprint)
        call = ParsedMeeting(payload, [], "chat", source=first.source)
    else:
        cause = ServiceError("invalid_file", gettext_noop("The chat has only reactions and direct messages."), "file")
        yield from (create_failure_report(file.source, cause) for file in chats)
        return
    call.group = group
    others = [other for other in transcripts[1:] if not _merge_version(call, other)]
    # `interview.al.txt` and `interview.jo.txt` share a key, because either inner suffix could be a language code.
    by_stem = {meeting.source.path.stem: meeting for meeting in (*others, call) if meeting.source}
    for chat in chats:
        by_stem.get(chat.source.path.stem, call).chats.append(chat)
    if group.tracks:
        message = gettext("%(name)s was left out, as a version of the same recording.")
        call.warnings.append(message % {"name": names.TRACKS_DIRECTORY})
    yield call
    for other in others:
        other.group = FileGroup(folder=group.folder, owns_directory=group.owns_directory)
        yield other
