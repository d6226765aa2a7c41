"""Pure functions that classify file and directory names, and derive a recorded call's grouping key and title."""

import re
from collections.abc import Container, Sequence

from meetings.constants import MAX_FOLDER_NAME_CHARS
from meetings.text import fold, normalize_line, truncate_text

# Hidden files, and what operating systems, NAS devices and Zoom write beside a member's files. Browsers use it too.
IGNORED_NAME_PATTERN = (
    r"\.[\s\S]*|~\$.*|thumbs\.db|desktop\.ini|icon\r|__macosx|@eadir|#recycle|#snapshot|@recycle|@recently-snapshot"
    r"|\$recycle\.bin|system volume information|lost\+found|recording\.conf|playback\d*\.m3u"
)
# The key of files whose names identify no call, such as `transcript.vtt`. A numbered one has its number appended.
GENERIC_KEY = "/"
# Zoom's subdirectory with one audio track for each participant.
TRACKS_DIRECTORY = "Audio Record"

_FILE_TYPE_WORD = r"(?:transcript(?:ion)?|(?:new[ _-]?)?chat|(?:closed[ _-])?captions?|subtitles|recording)"
_GENERIC_STEM = re.compile(
    rf"(?:(?:(?:meeting|audio|call|zoom)[ _-])?(?:saved[ _-])?{_FILE_TYPE_WORD}|audio(?:_only)?|video|zoom|untitled)"
    r"(?:[ _-]?(?P<number>\d+)| ?(?P<copy>\(\d+\)))?"
)
# The last alternative matches an empty name.
_GENERIC_DIRECTORY = re.compile(
    r"(?:my |zoom[ _-]?)?(?:calls|meetings|recordings|transcripts)|zoom|downloads|desktop|documents|te?mp|inbox|"
)
# As in `Plan - Transcript.docx`.
_FILE_TYPE_SUFFIX = re.compile(rf"[ _.-](?:meeting )?{_FILE_TYPE_WORD}$")
# As in `talk.en.vtt` and `talk.mp3.srt`. Any other inner suffix may be part of the name.
_INNER_SUFFIX = re.compile(r"\.(?:(?P<known>[a-z]{2}(?:-\w{2,4})?|mp[34]|m4a|wav|mov|mkv|webm)|[a-z][\w-]{0,11})$")
_ZOOM_CLOUD = re.compile(r"(?P<start>GMT\d{8}-\d{6})_(?P<generic>Recording)?", re.IGNORECASE)
_ZOOM_DIRECTORY = re.compile(r"\d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d (?P<topic>.+?)(?: \d{9,11})?")
_ZOOM_RECORDING = re.compile(r"(?:audio(?:_only_)?|video|zoom_)\d+")
# The year is Gregorian (19xx, 20xx) or Buddhist-era (25xx, 26xx).
_TIMESTAMP = re.compile(r"(?<!\d)(?:19|2[056])\d\d([-_.]?)\d\d\1\d\d(?:[ T_-]\d\d([.:-])\d\d(?:\2\d\d)?)?(?!\d)")


def is_ignored_name(name: str) -> bool:
    return re.fullmatch(IGNORED_NAME_PATTERN, name, re.IGNORECASE) is not None


def build_folder_name(directory_name: str) -> str:
    return truncate_text(normalize_line(directory_name), MAX_FOLDER_NAME_CHARS) or "_"


def is_generic_directory(name: str) -> bool:
    return _GENERIC_DIRECTORY.fullmatch(fold(name)) is not None


def is_zoom_directory(name: str) -> bool:
    """Return whether `name` is that of a local recording, as in `2026-05-14 10.00.02 Weekly sync 81234567890`."""
    return _ZOOM_DIRECTORY.fullmatch(name) is not None


def is_zoom_recording(stem: str) -> bool:
    return _ZOOM_RECORDING.fullmatch(stem) is not None


def is_cloud_name(stem: str) -> bool:
    """Return whether `stem` is that of a Zoom cloud file, as in `GMT20260918-080717_Recording`."""
    return _ZOOM_CLOUD.match(stem) is not None


def is_generic_name(stem: str) -> bool:
    cloud = _ZOOM_CLOUD.match(stem)
    return bool(cloud["generic"]) if cloud else get_grouping_key(stem).startswith(GENERIC_KEY)


def get_base_key(stem: str) -> str:
    """Return `stem` without its file type word: the part that the names of one call's files have in common."""
    if cloud := _ZOOM_CLOUD.match(stem):
        return cloud["start"].lower()
    stem = fold(stem)
    if generic := _GENERIC_STEM.fullmatch(stem):
        return GENERIC_KEY + (generic["copy"] or generic["number"] or "").lstrip("0")
    return _FILE_TYPE_SUFFIX.sub("", stem).rstrip(" _-")


def get_grouping_key(stem: str, sibling_keys: Container[str] = ()) -> str:
    """Return the base key without an inner suffix, if that is a known one or the result is in `sibling_keys`."""
    if inner := _INNER_SUFFIX.search(folded := fold(stem)):
        key = get_base_key(folded[: inner.start()])
        if inner["known"] or key in sibling_keys:
            return key
    return get_base_key(stem)


def get_series_name(directories: Sequence[str]) -> str:
    """Return the last of `directories`, as the name of a recurring meeting, unless it is generic."""
    return directories[-1] if directories and not is_generic_directory(directories[-1]) else ""


def get_directory_title(directories: Sequence[str]) -> str:
    """Return the title of the call whose own directory is the last of `directories`."""
    *parents, name = directories
    if zoom := _ZOOM_DIRECTORY.fullmatch(name):
        return zoom["topic"]
    remainder = normalize_line(_TIMESTAMP.sub(" ", name).replace("_", " ")).strip(" -.#")
    if any(map(str.isalpha, remainder)):
        return remainder
    # Only a date or a number, as in `SERIES/2026-02-05_174`.
    series = get_series_name(parents)
    return f"{series} {remainder.lstrip('0') or name}" if series else name
