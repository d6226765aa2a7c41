"""The schemas of an export's JSON files, and their validation."""

from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, TypedDict
from unicodedata import normalize

from django.utils.translation import gettext, gettext_noop
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from audinote_common.exceptions import ServiceError
from meetings import constants
from meetings.constants import MAX_FOLDER_DESCRIPTION_CHARS, DateSource, TitleSource
from meetings.people.services import PersonFields
from meetings.summaries.transfer import ExportedDatetime, LibrarySummaryEntries, MeetingSummaryEntries
from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_NAME_CHARS, MAX_SPEAKERS, MAX_TURN_CHARS, MAX_TURNS
from meetings.transcripts.parsers.errors import SUPPORTED_FORMATS
from meetings.transcripts.services import ChatRecord

# A meeting's export holds its documents and history too, so it may be far larger than a transcript.
EXPORT_PREFIX = b'{"format":"audinote-'
MAX_EXPORT_BYTES = 1_000_000_000

# Format 2 adds chat, the title's source, private folders, tags and people, and the manifest.
FORMAT_VERSION: Final = 2

FormatVersion = Literal[1, 2]
SingleLine = Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(normalize_line)]
MultilineText = Annotated[str, Field(pattern=r"^[^\x00]*$")]
OriginId = Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
Milliseconds = Annotated[int, Field(ge=0)]


class StrictEntry(BaseModel):
    # An unknown field would be silently lost, so it is an error.
    model_config = ConfigDict(extra="forbid")


class SpeakerEntry(StrictEntry):
    label: SingleLine
    name: SingleLine | None = None
    person: OriginId | None = None


class TurnEntry(TypedDict):
    speaker_label: SingleLine | None
    start_ms: Milliseconds
    end_ms: Milliseconds
    text: str
    timing: Literal["source", "estimated"]


class DocumentEntry(StrictEntry):
    name: SingleLine
    text: Annotated[MultilineText, Field(max_length=constants.MAX_DOCUMENT_CHARS)] = ""
    state: Literal["pending", "ready", "failed"] = "ready"
    truncated: bool = False


class CorrectionEntry(StrictEntry):
    find: SingleLine
    replace: SingleLine
    replaced: Annotated[int, Field(ge=1, le=2**30)]
    # Each corrected turn's position, its text before the correction, and the digest of its text after.
    turns: list[tuple[int, Annotated[MultilineText, Field(min_length=1, max_length=MAX_TURN_CHARS)], OriginId]]
    created_at: ExportedDatetime


class MeetingExport(MeetingSummaryEntries):
    format: Literal["audinote-meeting"] = "audinote-meeting"
    version: FormatVersion = 1
    id: OriginId | None = None
    title: Annotated[str, Field(max_length=constants.MAX_TITLE_CHARS), AfterValidator(normalize_line)] = ""
    # None in format 1.
    title_source: TitleSource | None = None
    recorded_at: ExportedDatetime | None = None
    date_source: DateSource = DateSource.CONTENT
    created_at: ExportedDatetime | None = None
    revision: Annotated[int, Field(ge=0, le=2**30)] = 0
    private: bool = False
    archived: bool = False
    trashed_at: ExportedDatetime | None = None
    language: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{0,20}$")] = ""
    folder: list[SingleLine] = []
    tags: list[SingleLine] = []
    notes: Annotated[MultilineText, Field(max_length=constants.MAX_NOTES_CHARS)] = ""
    documents: Annotated[list[DocumentEntry], Field(max_length=constants.MAX_DOCUMENTS_PER_MEETING)] = []
    corrections: list[CorrectionEntry] = []
    transcript_type: Annotated[str, Field(pattern=r"^[a-z0-9-]{0,20}$")] = "json"
    # A digest of the turns as first imported, so that the source file is still a duplicate after corrections.
    fingerprint: Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")] = ""
    speakers: Annotated[list[SpeakerEntry], Field(max_length=MAX_SPEAKERS)] = []
    turns: Annotated[list[TurnEntry], Field(max_length=MAX_TURNS)] = []
    chat: list[ChatRecord] = []

    @property
    def names(self) -> dict[str, str]:
        """Speaker names by label."""
        return {speaker.label: speaker.name or "" for speaker in self.speakers}


class FolderEntry(StrictEntry):
    path: list[SingleLine]
    description: Annotated[str, Field(max_length=MAX_FOLDER_DESCRIPTION_CHARS), AfterValidator(normalize_line)] = ""
    private: bool = False
    manual: bool = False


class PersonEntry(PersonFields):
    id: OriginId
    private: bool = False


class LibraryExport(LibrarySummaryEntries):
    """The library-level data: folders, standalone tags, people and the like."""

    format: Literal["audinote-library"] = "audinote-library"
    version: FormatVersion = 1
    folders: list[FolderEntry] = []
    tags: list[SingleLine] = []
    # The subset of `tags` that a private meeting has used.
    private_tags: list[SingleLine] = []
    people: list[PersonEntry] = []


Export = MeetingExport | LibraryExport
_export_adapter: TypeAdapter[Export] = TypeAdapter(Annotated[Export, Field(discriminator="format")])


def _format_validation_error(error: Any) -> str:
    location = ".".join(map(str, error["loc"][1:]))
    if error["type"] == "json_invalid":
        return f"This JSON is broken: {error['ctx']['error']}."
    if not location:
        return f"This JSON is not an Audinote export. Audinote reads {SUPPORTED_FORMATS}."
    if location == "version":
        return gettext_noop("This export comes from a newer Audinote. Upgrade, then import it again.")
    return f"This export is not valid at `{normalize_line(location)[:100]}`: {error['msg']}."


def parse_export(text: str | bytes) -> Export:
    """Parse a meeting file or a library file. Raise `invalid_file` for the first validation error."""
    try:
        return _export_adapter.validate_json(text)
    except ValidationError as validation_error:
        errors = validation_error.errors(include_input=False)
        first = next((error for error in errors if error["loc"][1:] == ("version",)), errors[0])
        raise ServiceError("invalid_file", _format_validation_error(first), "file") from None


MANIFEST_FILE = "audinote-manifest.json"


class Manifest(BaseModel):
    """An export's last file. It lists the others, so that an interrupted or partial copy is detected."""

    format: Literal["audinote-manifest"] = "audinote-manifest"
    # Sizes in bytes by relative POSIX path. JSON may be reformatted by an editor, so it has None.
    files: dict[str, int | None] = {}
    # Recordings and documents that the database listed but that could not be read during the export.
    missing_files: list[str] = []


def verify_export(library: LibraryExport, manifest_json: bytes | None, sizes: Mapping[str, int]) -> list[str]:
    """Return one message for each file that the export lacks. Raise `ServiceError` if the export never finished.

    `sizes` has the size of each file that is present, by its POSIX path relative to the library file's directory.
    """
    if library.version == 1:
        return []  # Format 1 has no manifest.
    try:
        manifest = Manifest.model_validate_json(manifest_json or b"")
    except ValidationError:
        message = gettext("This export is incomplete: %(name)s is missing or damaged. Export the library again.")
        raise ServiceError("invalid_file", message % {"name": MANIFEST_FILE}, "file") from None
    # Some file systems and zip tools decompose accented letters.
    present = {normalize("NFC", name): size for name, size in sizes.items()}
    problems = []
    for name, expected_size in (manifest.files | dict.fromkeys(manifest.missing_files)).items():
        size = present.get(normalize("NFC", name))
        # A link or an unreadable file has a size of 0.
        if size is None or (expected_size and not size):
            problems.append(gettext("%(name)s is missing from the export.") % {"name": normalize_line(name)})
        elif expected_size not in (None, size):
            message = gettext("%(name)s has %(size)d bytes, but was exported with %(expected)d.")
            values = {"name": normalize_line(name), "size": size, "expected": expected_size}
            raise ServiceError("invalid_file", message % values, "file")
    return problems
