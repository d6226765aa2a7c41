"""Resolve a meeting's title, date and language, each from the best source that has it."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from django.utils.translation import gettext

from accounts.ids import compute_digest
from audinote_common.dates import MAX_DATETIME, MIN_DATETIME
from meetings.constants import MAX_TITLE_CHARS, DateSource, TitleSource
from meetings.library.exports.schemas import MeetingExport
from meetings.library.imports import names
from meetings.library.imports.discovery import Source
from meetings.library.imports.parsing import ParsedMeeting
from meetings.models import Meeting
from meetings.text import fold, normalize_line, truncate_text
from meetings.transcripts.parsers.timestamps import find_datetime


@dataclass(frozen=True)
class ImportOptions:
    title: str = ""
    # An id, a name or a path. Only an owner session can name one that doesn't exist yet.
    folder: str = ""
    date: datetime | None = None
    language: str = ""
    private: bool = False
    # A meeting's id. A draft takes a transcript or a recording; one with a transcript takes a recording to play.
    into: str = ""
    # Globs for files and subdirectories to skip.
    exclude: tuple[str, ...] = ()
    dry_run: bool = False


def _get_name_title(parsed: ParsedMeeting, source: Source, zone: ZoneInfo) -> tuple[str, TitleSource]:
    stem, group = source.path.stem, parsed.group
    for candidate in (source, *group.recordings):
        if normalize_line(candidate.path.stem) and not names.is_generic_name(candidate.path.stem):
            return candidate.path.stem, TitleSource.NAME
    if group.owns_directory:
        title = names.get_directory_title(source.directories)
        if group.part_number > 1:
            title = gettext("%(title)s (part %(number)d)") % {"title": title, "number": group.part_number}
        return title, TitleSource.DIRECTORY
    series = names.get_series_name(source.directories)
    if series and names.is_cloud_name(stem) and (start := find_datetime(stem)):
        return f"{series} {start.astimezone(zone):%Y-%m-%d %H:%M}", TitleSource.DIRECTORY
    return stem, TitleSource.DEFAULT


def _get_name_date(parsed: ParsedMeeting, source: Source) -> datetime | None:
    # The call's own directory, then its parent, as in `2026-05-14/Budget/transcript.vtt`.
    depth = 1 if parsed.group.owns_directory else 0
    if names.is_generic_name(source.path.stem):
        depth += 1
    candidates = (source.path.name, *source.directories[::-1][:depth])
    return next(filter(None, map(find_datetime, candidates)), None)


def _set_name_digest_and_start(parsed: ParsedMeeting, source: Source) -> None:
    key, directories = parsed.group.key, source.directories[-2:]
    if names.is_cloud_name(source.path.stem):
        directories = ()
        parsed.start_time = parsed.start_time or find_datetime(source.path.stem)
    elif directories and names.is_zoom_directory(directories[-1]):
        directories = directories[-1:]
        parsed.start_time = parsed.start_time or find_datetime(directories[0])
    if key and not parsed.is_export and (parsed.group.owns_directory or not key.startswith(names.GENERIC_KEY)):
        parsed.name_digest = compute_digest(normalize_line(fold("/".join((*directories, key)))))
        parsed.has_dated_name = any(map(find_datetime, (key, *directories[-1:])))


def resolve_metadata(parsed: ParsedMeeting, options: ImportOptions, zone: ZoneInfo) -> None:
    payload, source = parsed.payload, parsed.source
    assert source
    payload.language = options.language or payload.language
    payload.private |= options.private
    content_source = payload.title_source or TitleSource.CONTENT
    if parsed.format == "json" and not payload.title_source:
        # An older export doesn't say who set its title.
        content_source = TitleSource.DEFAULT if names.is_generic_name(payload.title) else TitleSource.GIVEN
    titles = (
        (options.title, TitleSource.GIVEN),
        (payload.title, content_source),
        _get_name_title(parsed, source, zone),
        ("Untitled", TitleSource.DEFAULT),
    )
    title, payload.title_source = next(candidate for candidate in titles if normalize_line(candidate[0]))
    payload.title = truncate_text(normalize_line(title), MAX_TITLE_CHARS)
    dates = (
        (options.date, DateSource.GIVEN),
        (payload.recorded_at, payload.date_source),
        (_get_name_date(parsed, source), DateSource.NAME),
        (source.modified, DateSource.MODIFIED),
        (datetime.now(zone), DateSource.CREATED),
    )
    valid_years = range(MIN_DATETIME.year, MAX_DATETIME.year)
    date, payload.date_source = next((date, origin) for date, origin in dates if date and date.year in valid_years)
    payload.recorded_at = date if date.tzinfo else date.replace(tzinfo=zone)
    _set_name_digest_and_start(parsed, source)


def improve_metadata(meeting: Meeting, payload: MeetingExport) -> list[str]:
    """Set the title and the date on `meeting` where `payload` has a better source. Return the changed fields."""
    changed = []
    for name, source_name, sources in (
        ("title", "title_source", TitleSource.values),
        ("recorded_at", "date_source", DateSource.values),
    ):
        value, source = getattr(payload, name), getattr(payload, source_name)
        if value and source and sources.index(source) < sources.index(getattr(meeting, source_name)):
            changed += [name, source_name] if value != getattr(meeting, name) else [source_name]
            setattr(meeting, name, value)
            setattr(meeting, source_name, source)
    return changed
