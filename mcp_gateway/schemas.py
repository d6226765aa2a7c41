"""Argument models, field types and result parts that several tools share. Results are typed dicts, for speed."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any, NotRequired, Self, TypedDict
from zoneinfo import ZoneInfo

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, to_json

from audinote_common.dates import validate_year
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_TAG_CHARS, MAX_TITLE_CHARS
from meetings.text import normalize_if_string, truncate_text

DATE_FORMAT = "YYYY-MM-DD"


class FlatJsonSchemaGenerator(GenerateJsonSchema):
    """A schema generator that omits references and unions, which some clients reject, and titles, which cost tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().default_schema(schema)
        return {key: value for key, value in generated.items() if (key, value) != ("default", None)}

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        generated = super().generate(schema, mode)
        definitions = generated.pop("$defs", {})

        def inline_references(node: Any) -> Any:
            if isinstance(node, dict):
                node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
                return {key: inline_references(value) for key, value in node.items()}
            return node

        return dict(inline_references(generated))

    def model_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().model_schema(schema)
        return {key: value for key, value in generated.items() if key not in ("title", "description")}


class ToolArguments(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalize_json_values(cls, data: Any) -> Any:
        """Drop known arguments that are null, and convert 5.0 to 5, since JSON Schema counts it as an integer."""
        if not isinstance(data, dict):
            return data
        known_names = {field.alias or name for name, field in cls.model_fields.items()}
        return {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in data.items()
            if value is not None or name not in known_names
        }

    @pydantic.field_validator("*")
    @classmethod
    def _reject_nul(cls, value: object) -> object:
        if isinstance(value, str) and "\x00" in value:
            raise ValueError("Text can't contain a NUL character")
        return value

    @classmethod
    def parse(cls, arguments: object) -> Self:
        try:
            return cls.model_validate(arguments)
        except pydantic.ValidationError as error:
            schema = cls.model_json_schema(schema_generator=FlatJsonSchemaGenerator)
            raise _build_argument_error(error.errors()[0], schema) from None


def _build_argument_error(error: ErrorDetails, schema: dict[str, Any]) -> ServiceError:
    """Describe a Pydantic `error`. Quote the value only if the argument's type can't hold a member's content."""
    if not error["loc"]:
        return ServiceError("invalid_arguments", "The arguments must be a JSON object.")
    field = truncate_text(".".join(map(str, error["loc"])), 100)
    for key in error["loc"]:
        properties = schema.get("properties", {})
        schema = schema.get("items", {}) if isinstance(key, int) else properties.get(key, {})
    if error["type"] == "extra_forbidden":
        message = f"Unknown argument `{field}`. Valid arguments: {', '.join(properties) or 'none'}."
    else:
        has_fixed_format = schema.keys() & {"enum", "format"} or schema.get("description") == DATE_FORMAT
        is_quotable = has_fixed_format or schema.get("type") in ("integer", "number", "boolean")
        is_scalar = isinstance(error["input"], str | int | float)
        value = f" ({truncate_text(to_json(error['input']).decode(), 50)})" if is_quotable and is_scalar else ""
        message = f"Invalid `{field}`{value}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
    return ServiceError("invalid_arguments", message, field)


def _validate_year(year: int) -> None:
    try:
        validate_year(year)
    except ServiceError as error:
        raise ValueError(error.message) from None


def _parse_iso_date(value: object) -> date:
    if not isinstance(value, str) or not re.fullmatch(r"\d{4}-\d\d-\d\d", value, re.ASCII):
        raise ValueError(f"Write the date as {DATE_FORMAT}")
    _validate_year(int(value[:4]))
    return date.fromisoformat(value)


def _parse_aware_datetime(value: object) -> datetime:
    message = "Write the time with a Z or an offset, as in 2026-09-30T08:00:00Z"
    try:
        parsed = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(message) from None
    _validate_year(parsed.year)
    if parsed.tzinfo is None:
        raise ValueError(message)
    return parsed


def _require_true(value: bool) -> bool:
    if not value:
        raise ValueError("Must be true, and only once the user has confirmed")
    return value


Id = Annotated[str, Field(min_length=1, max_length=200)]
Title = Annotated[str, Field(min_length=1, max_length=MAX_TITLE_CHARS), BeforeValidator(normalize_if_string)]
IsoDate = Annotated[date, BeforeValidator(_parse_iso_date)]
IsoDatetime = Annotated[datetime, BeforeValidator(_parse_aware_datetime)]
Confirmation = Annotated[bool, AfterValidator(_require_true), Field(json_schema_extra={"const": True})]
FolderReference = Annotated[str, Field(min_length=1, max_length=2000, description="Id, name or path.")]
Cursor = Annotated[str, Field(max_length=500)]


class MeetingFilterArguments(ToolArguments):
    """The filters that list_meetings and search_meetings share."""

    first_day: IsoDate | None = Field(None, alias="from")
    last_day: IsoDate | None = Field(None, alias="to")
    folder: FolderReference | None = None
    tag: Annotated[str, Field(min_length=1, max_length=MAX_TAG_CHARS)] | None = None

    @property
    def filter_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in MeetingFilterArguments.model_fields}


class CursorArguments(ToolArguments):
    cursor: Cursor | None = None


class MeetingArguments(ToolArguments):
    meeting_id: Id


class MeetingCursorArguments(CursorArguments, MeetingArguments):
    pass


class JobProgress(TypedDict):
    kind: str
    state: str
    progressPct: int
    error: NotRequired[str]


def serialize_job(job: Mapping[str, Any]) -> JobProgress:
    progress = JobProgress(kind=job["kind"], state=str(job["state"]), progressPct=job["progress"])
    return {**progress, "error": job["error"]} if job["error"] else progress


def format_local_datetime(value: datetime, zone: ZoneInfo) -> str:
    """Format `value` as ISO 8601 in the member's `zone`, so that its date is the member's local date."""
    return value.astimezone(zone).isoformat(timespec="seconds")


class FolderLabel(TypedDict):
    id: str
    name: str


class TrashFlag(TypedDict):
    """The base of results of a read by id, which also finds a meeting in the trash."""

    trashed: NotRequired[bool]


def add_trash_flag[Result: TrashFlag](result: Result, meeting: Mapping[str, Any] | None) -> Result:
    """Set `trashed` on `result` if `meeting` is in the trash."""
    if meeting and meeting["trashed"]:
        result["trashed"] = True
    return result


def list_result_meeting_ids(result: Mapping[str, Any]) -> list[str]:
    return [meeting["id"] for meeting in result["meetings"]]
