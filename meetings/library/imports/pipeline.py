"""`import_files`, the one entry point for any file: from the command, the API or a page."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath

from django.utils.translation import gettext, gettext_noop

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_TITLE_CHARS, Status
from meetings.library.exports.restore import restore_library
from meetings.library.imports import selectors, services
from meetings.library.imports.discovery import Source, iterate_batches
from meetings.library.imports.grouping import FileGroup, group_sources
from meetings.library.imports.metadata import ImportOptions, improve_metadata, resolve_metadata
from meetings.library.imports.parsing import ParsedLibrary, ParsedMeeting, parse_group
from meetings.library.imports.reports import ImportReport, create_failure_report
from meetings.models import Meeting
from meetings.recordings.backends.base import require_speech_engine
from meetings.recordings.selectors import find_recording
from meetings.recordings.services import retry_transcription, validate_language_code
from meetings.selectors.folders import FolderNode, FolderTree, get_default_folder_id, split_folder_path
from meetings.selectors.meetings import get_meeting
from meetings.services.folders import validate_folder_path
from meetings.text import normalize_line

# Receives each report, the number of file groups that are done, and the number that are known so far.
type ProgressCallback = Callable[[ImportReport, int, int], None]


def _validate_request(access: Access, sources: Sequence[Source], options: ImportOptions) -> None:
    access.require_upload()
    validate_language_code(options.language)
    if len(normalize_line(options.title)) > MAX_TITLE_CHARS:
        raise ServiceError("invalid_arguments", f"`title` has at most {MAX_TITLE_CHARS} characters.", "title")
    if not all(glob.strip("/. ") for glob in options.exclude):
        raise ServiceError("invalid_arguments", "Each exclude pattern must be a glob, such as `*.mp4`.", "exclude")
    if options.into:
        access.require_owner()
        get_meeting(access, options.into)
    if len(sources) > 1 and not access.is_owner:
        raise ServiceError("invalid_arguments", "An upload adds one meeting, so send one file.", "file")
    if access.is_owner and (normalize_line(options.title) or options.into):
        batches = iterate_batches(sources, options.exclude)
        if sum(len(group_sources(batch, options.exclude)) for batch in batches) > 1:
            message = "A title, or a meeting to add to, is for one meeting's files, and these are several."
            raise ServiceError("invalid_arguments", message, "title" if normalize_line(options.title) else "file")


def _find_destination(access: Access, reference: str) -> tuple[FolderNode | None, list[str]]:
    """Return the folder if it exists, and its path."""
    if not reference:
        get_default_folder_id(access)  # Raises for an empty folder scope.
        return None, []
    tree = FolderTree.load_visible(access)
    folder = tree.find_folder(reference) if access.is_owner else tree.get_folder(reference)
    if folder:
        return folder, tree.get_path(folder.id)
    validate_folder_path(path := split_folder_path(reference))
    return None, path


@dataclass
class _Importer:
    access: Access
    options: ImportOptions
    folder: FolderNode | None
    folder_path: list[str]
    # The exports whose library file has not been imported. None of their meetings is imported.
    blocked_exports: set[PurePath] = field(default_factory=set)
    # In a dry run: the meetings that would have been created or updated so far, by the digests of their content.
    previews: dict[str, Meeting] = field(default_factory=dict)

    def import_group(self, group: FileGroup) -> Iterator[ImportReport]:
        """Yield a report for each meeting or failed file in `group`. A failure doesn't stop the other files."""
        if group.export_root in self.blocked_exports:
            return
        if group.export_files:
            self.blocked_exports.add(group.texts[0].path.parent)
        for parsed in parse_group(group, allow_exports=self.access.is_owner and not self.options.into):
            if isinstance(parsed, ImportReport):
                yield parsed
                continue
            assert parsed.source
            try:
                if isinstance(parsed, ParsedLibrary):
                    yield self.import_library(parsed)
                    continue
                resolve_metadata(parsed, self.options, self.access.zone)
                subfolder = () if self.options.into else (*parsed.group.folder, *parsed.payload.folder)
                path = [*self.folder_path, *subfolder]
                if self.options.dry_run:
                    reports = [self.preview_meeting(parsed)]
                else:
                    reports = self.import_meeting(parsed, self.folder if self.folder and not subfolder else path)
                yield from (replace(self.adjust_outcome(report, parsed), folder=path) for report in reports)
            except (ServiceError, OSError) as error:
                yield create_failure_report(parsed.source, error)

    def adjust_outcome(self, report: ImportReport, parsed: ParsedMeeting) -> ImportReport:
        """Report a recording that `options.into` added as `imported`, and not as an update of the meeting."""
        names = [normalize_line(source.path.name) for source in parsed.group.recordings]
        if self.options.into and report.outcome == "updated" and set(names) & set(report.attached):
            return replace(report, outcome="imported", attached=[name for name in report.attached if name not in names])
        return report

    def import_library(self, library: ParsedLibrary) -> ImportReport:
        if not self.options.dry_run:
            path = [*self.folder_path, *library.source.folder]
            restore_library(self.access, library.payload, path, private=self.options.private)
        self.blocked_exports.discard(library.source.path.parent)
        return ImportReport(normalize_line(str(library.source.path)), "library")

    def find_target(self, parsed: ParsedMeeting) -> Meeting | None:
        """Return the stored meeting that `parsed` would be added to."""
        if not self.options.into:
            return next(iter(selectors.list_matches(self.access, parsed)), None)
        meeting = get_meeting(self.access, self.options.into)
        if parsed.turns or (parsed.group.recordings and not meeting.turn_count):
            return next(iter(selectors.list_duplicates(self.access, parsed)), meeting)
        return meeting

    def preview_meeting(self, parsed: ParsedMeeting) -> ImportReport:
        """Report what `import_meeting` would do, without writing. Recordings are not probed."""
        payload, recordings = parsed.payload, parsed.group.recordings
        recording_digests = selectors.get_recording_digests(parsed)
        digests = [*filter(None, (payload.id or payload.fingerprint, *recording_digests))]
        if meeting := self.find_target(parsed) or next(filter(None, map(self.previews.get, digests)), None):
            is_restored = meeting.trashed_at and not payload.trashed_at
            report = parsed.create_report("restored" if is_restored else "duplicate", meeting)
            if payload.private and not meeting.private:
                report.record_update("private")
            report.record_update(*(name for name in improve_metadata(meeting, payload) if "source" not in name))
            if parsed.source and not parsed.is_export and selectors.lacks_transcript(meeting, parsed):
                report.record_file(parsed.source)
        else:
            meeting = services.build_meeting(self.access, parsed)
            report = parsed.create_report("imported", meeting)
            if parsed.needs_transcription:
                require_speech_engine()
                meeting.status, report.format = Status.PROCESSING, recordings[0].path.suffix.lstrip(".")
        stored_keys = set(meeting.import_keys.values_list("digest", flat=True))
        for file in (file for file in parsed.chats if file.chat.messages):
            if file.chat.fingerprint not in stored_keys and self.previews.get(file.chat.fingerprint) != meeting:
                report.record_chat(file.source, file.chat)
            digests.append(file.chat.fingerprint)
        if recordings and not find_recording(meeting.pk) and self.previews.keys().isdisjoint(recording_digests):
            report.record_file(recordings[0])
        self.previews |= dict.fromkeys(digests, meeting)
        return report

    def import_meeting(self, parsed: ParsedMeeting, folder: services.Destination) -> list[ImportReport]:
        if self.options.into:
            store = partial(services.store_into_meeting, self.access, self.options.into, parsed, folder)
        else:
            store = partial(services.store_meeting, self.access, parsed, folder)
        # Hashes the recordings, which must not happen while the member is locked.
        target = self.find_target(parsed) if parsed.group.recordings else None
        has_media = target and (target.turn_count or find_recording(target.pk))
        if parsed.needs_transcription and not has_media:
            report, failures = self.import_recording(parsed, store, transcribe=True)
            if report is None and any(file.chat.messages for file in parsed.chats) and not self.options.into:
                # The chat is kept, and a later import adds the recording to its meeting.
                chats = replace(parsed.group, texts=[file.source for file in parsed.chats], recordings=[], tracks=[])
                failures += self.import_group(chats)
            return [report, *failures] if report else failures
        report = store()
        failures = [*self.complete_recording(parsed, report), *self.import_documents(parsed, report)]
        # A rejected recording is not also a duplicate.
        is_rejected = failures and parsed.needs_transcription and report.outcome == "duplicate"
        return failures if is_rejected else [report, *failures]

    def import_recording(
        self, parsed: ParsedMeeting, get_report: Callable[[], ImportReport], *, transcribe: bool
    ) -> tuple[ImportReport | None, list[ImportReport]]:
        """Store the first version that is valid. Return its report, and the failures of those before it."""
        failures = []
        for index, source in enumerate(parsed.group.recordings):
            try:
                report = services.store_recording(self.access, source, get_report, transcribe=transcribe)
            except (ServiceError, OSError) as error:
                failures.append(create_failure_report(source, error))
                continue
            message = gettext("%(name)s was left out, as a version of the same recording.")
            skipped = parsed.group.recordings[index + 1 :]
            report.warnings += [message % {"name": normalize_line(other.path.name)} for other in skipped]
            return report, failures
        return None, failures

    def complete_recording(self, parsed: ParsedMeeting, report: ImportReport) -> list[ImportReport]:
        """Add a recording for playback, or restart its failed transcription. Return the failures."""
        meeting = report.meeting
        if not (meeting and parsed.group.recordings):
            return []
        stored = find_recording(meeting.pk)
        is_same = stored is not None and stored.digest in selectors.get_recording_digests(parsed)
        if stored is None or (self.options.into and not is_same):
            _, failures = self.import_recording(parsed, lambda: report, transcribe=False)
            return failures
        report.format = report.format or stored.extension
        if not is_same:
            message = gettext("%(name)s was left out, because the meeting has another recording.")
            report.warnings.append(message % {"name": normalize_line(parsed.group.recordings[0].path.name)})
        elif parsed.needs_transcription and meeting.status == Status.FAILED:
            report.meeting = retry_transcription(self.access, meeting.pk, self.options.language)
            report.warnings.append("Its transcription had failed, and was started again.")
        return []

    def import_documents(self, parsed: ParsedMeeting, report: ImportReport) -> list[ImportReport]:
        """Store the files of an exported meeting's documents. Return the failures."""
        assert report.meeting
        meeting_id, entries, failures = report.meeting.pk, parsed.payload.documents, []
        for number, source in sorted(parsed.group.documents.items()):
            try:
                if services.restore_document_file(self.access, meeting_id, entries, number, source):
                    report.record_file(source)
            except (ServiceError, OSError) as error:
                failures.append(create_failure_report(source, error))
        return failures


def import_files(
    access: Access,
    sources: Sequence[Source],
    options: ImportOptions = ImportOptions(),  # noqa: B008
    on_progress: ProgressCallback = lambda *_: None,
) -> list[ImportReport]:
    """Import transcripts, chats, recordings, exports and zips of them, and return one report for each meeting.

    An invalid option raises `ServiceError`; an invalid file gets a failed report. A credential may send only one file.
    """
    _validate_request(access, sources, options)
    importer = _Importer(access, options, *_find_destination(access, options.folder.strip()))
    reports: list[ImportReport] = []
    done_count = total_count = 0
    for batch in iterate_batches(sources, options.exclude, allow_archives=access.is_owner):
        groups = group_sources(batch, options.exclude)
        total_count += len(groups)
        for group in groups:
            done_count += 1
            for report in importer.import_group(group):
                reports.append(report)
                on_progress(report, done_count, total_count)
    if not total_count:
        raise ServiceError("invalid_file", gettext_noop("There are no files there."), "file")
    return reports
