"""Decide which files belong to one call, or to one meeting of an export."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from meetings.library.exports import archive
from meetings.library.exports.schemas import MANIFEST_FILE
from meetings.library.imports import names
from meetings.library.imports.discovery import Source
from meetings.library.imports.names import GENERIC_KEY
from meetings.transcripts.parsers.timestamps import find_datetime

# The formats likeliest to have speakers and true times come first.
_SUFFIX_PRIORITY = (".transcript.vtt", ".vtt", ".json", ".srt", ".docx", "")
_TRANSCRIPT_NAME = re.compile(r"transcript|caption|chat|\.(?:vtt|srt|sbv|json)$", re.IGNORECASE)


@dataclass
class FileGroup:
    # Transcripts and chats, which only their content tells apart.
    texts: list[Source] = field(default_factory=list)
    # Versions of one recording, such as a video and its audio, largest first.
    recordings: list[Source] = field(default_factory=list)
    # Zoom's audio track of each participant.
    tracks: list[Source] = field(default_factory=list)
    # The folder path below the import's destination.
    folder: tuple[str, ...] = ()
    # From `names.get_grouping_key`.
    key: str = ""
    # Whether the files' directory holds only this call, and so names it and becomes no folder.
    owns_directory: bool = False
    # Counts from 1. Zoom writes another file each time that recording is restarted.
    part_number: int = 1
    # The directory of the export that the group belongs to.
    export_root: PurePath | None = None
    # For an exported meeting: its documents by number.
    documents: dict[int, Source] = field(default_factory=dict)
    # For an export's library file: every file of the export, by relative POSIX path.
    export_files: dict[str, Source] = field(default_factory=dict)

    @property
    def sources(self) -> list[Source]:
        return [*self.texts, *self.recordings]


def _get_priority(source: Source) -> int:
    return next(index for index, suffix in enumerate(_SUFFIX_PRIORITY) if source.path.name.lower().endswith(suffix))


def _group_by_key(sources: Sequence[Source]) -> tuple[dict[str, FileGroup], list[FileGroup]]:
    """Return the groups by key, and one more for each recording whose key and format are already taken."""
    groups: dict[str, FileGroup] = {}
    extra_groups = []
    for source in (source for source in sources if source.is_recording):
        key = names.get_base_key(source.path.stem)
        group = groups.setdefault(key, FileGroup(key=key))
        # Only Zoom's cloud saves one call twice in the same format, once for each view.
        has_format = any(version.path.suffix == source.path.suffix for version in group.recordings)
        if has_format and not names.is_cloud_name(source.path.stem):
            extra_groups.append(FileGroup(recordings=[source], key=source.path.name))
        else:
            group.recordings.append(source)
    recording_keys, sibling_keys = set(groups), {names.get_base_key(source.path.stem) for source in sources}
    for source in (source for source in sources if not source.is_recording):
        if (key := names.get_base_key(source.path.stem)) not in recording_keys:
            key = names.get_grouping_key(source.path.stem, sibling_keys)
        groups.setdefault(key, FileGroup(key=key)).texts.append(source)
    return groups, extra_groups


def _join_generic_files(groups: dict[str, FileGroup], directory_name: str) -> None:
    """Join files such as `chat.txt` to the call beside them, where only one call can be meant."""
    generic = groups.pop(GENERIC_KEY, FileGroup(key=GENERIC_KEY))
    parts = [group for group in groups.values() if any(names.is_zoom_recording(r.path.stem) for r in group.recordings)]
    parts.sort(key=lambda group: modified.timestamp() if (modified := group.recordings[0].modified) else 0)
    if len(parts) == 1 or (parts and names.is_zoom_directory(directory_name)):
        for number, part in enumerate(parts, 2 if generic.recordings else 1):
            part.part_number = number
        if not generic.recordings:
            first = groups.pop(parts[0].key)
            generic.texts += first.texts
            generic.recordings = first.recordings
    elif len(groups) == 1:
        (call,) = groups.values()
        is_chat_only = all("chat" in source.path.name.lower() for source in generic.sources)
        # An agenda must not become the transcript of `recording.mp4`.
        is_call = call.recordings or any(_TRANSCRIPT_NAME.search(source.path.name) for source in call.texts)
        if is_chat_only or (is_call and find_datetime(directory_name) and not (call.recordings and generic.recordings)):
            call.texts += generic.texts
            call.recordings += generic.recordings
            return
    if generic.sources:
        groups[GENERIC_KEY] = generic


def _is_call(group: FileGroup) -> bool:
    return group.key.startswith(GENERIC_KEY) or bool(group.recordings) or names.is_cloud_name(group.texts[0].path.stem)


def _group_directory(sources: Sequence[Source], tracks: Sequence[Source]) -> list[FileGroup]:
    directory_name = next((source.directories[-1] for source in sources if source.directories), "")
    by_key, extra_groups = _group_by_key(sources)
    _join_generic_files(by_key, directory_name)
    indexes = {source: index for index, source in enumerate(sources)}
    groups = sorted([*by_key.values(), *extra_groups], key=lambda group: indexes[group.sources[0]])
    # A file with a name of its own, such as an agenda, doesn't make its directory a series.
    call_count = sum(_is_call(group) for group in groups if group.part_number == 1)
    has_generic_call = GENERIC_KEY in by_key and call_count == 1 and not names.is_generic_directory(directory_name)
    is_dated = find_datetime(directory_name) is not None
    is_call_directory = names.is_zoom_directory(directory_name) or (is_dated and (has_generic_call or len(groups) == 1))
    for group in groups:
        group.texts.sort(key=_get_priority)
        group.recordings.sort(key=lambda source: -source.size)
        group.owns_directory = is_call_directory or (has_generic_call and len(groups) == 1)
        group.folder = group.sources[0].folder
        if group.owns_directory and group.folder[-1:] == (names.build_folder_name(directory_name),):
            group.folder = group.folder[:-1]
    max(groups, key=lambda group: bool(group.recordings)).tracks = list(tracks)
    return groups


def _group_exported_meeting(source: Source, files: Sequence[Source], root: PurePath) -> FileGroup:
    group = FileGroup([source], folder=source.folder[:-1], export_root=root)
    for file in files:
        if file.path.stem == archive.RECORDING_STEM:
            group.recordings.append(file)
        elif number := re.match(r"([0-9]{1,4}) ", file.path.name):
            group.documents[int(number[1])] = file
    return group


def group_sources(sources: Sequence[Source], exclude: Sequence[str] = ()) -> list[FileGroup]:
    """Group `sources` by meeting. An export's library file is first, because its meetings refer to its people."""
    exports: dict[PurePath, FileGroup] = {}
    directories: defaultdict[PurePath, list[Source]] = defaultdict(list)
    for source in sources:
        if source.matches_glob(exclude):
            continue
        if source.path.name == archive.LIBRARY_FILE:
            exports[source.path.parent] = FileGroup([source], folder=source.folder, export_root=source.path.parent)
        else:
            directories[source.path.parent].append(source)
    for source in sources if exports else ():
        for root in exports.keys() & source.path.parents:
            exports[root].export_files[source.path.relative_to(root).as_posix()] = source
    tracks = {
        path.parent: directories.pop(path)
        for path in list(directories)
        if path.name == names.TRACKS_DIRECTORY
        and any(names.is_zoom_recording(source.path.stem) for source in directories.get(path.parent, ()))
        and all(source.is_recording for source in directories[path])
    }
    skipped_paths = {root / name for root in exports for name in (archive.MARKDOWN_DIRECTORY, archive.FILES_DIRECTORY)}
    groups = list(exports.values())
    for path, entries in directories.items():
        entries = [source for source in entries if not (path in exports and source.path.name == MANIFEST_FILE)]
        if path.name == archive.MEETINGS_DIRECTORY and (root := path.parent) in exports:
            files = root / archive.FILES_DIRECTORY
            groups += [_group_exported_meeting(s, directories.get(files / s.path.stem, ()), root) for s in entries]
        elif entries and skipped_paths.isdisjoint((path, *path.parents)):
            groups += _group_directory(entries, tracks.get(path, ()))
    return groups
