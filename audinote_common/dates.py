"""Parsing and validation of dates that users enter."""

from contextlib import suppress
from datetime import UTC, date, datetime

from django.utils.translation import gettext, gettext_noop

from audinote_common.exceptions import ServiceError

MIN_DATETIME, MAX_DATETIME = datetime(1900, 1, 1, tzinfo=UTC), datetime(2400, 1, 1, tzinfo=UTC)
BUDDHIST_ERA_OFFSET_YEARS = 543


def validate_year(year: int, field: str | None = None) -> None:
    if MIN_DATETIME.year <= year < MAX_DATETIME.year:
        return
    if MIN_DATETIME.year <= year - BUDDHIST_ERA_OFFSET_YEARS < MAX_DATETIME.year:
        message = gettext("%(year)d looks like a Buddhist-era year. Use %(common)d.")
        values = {"year": year, "common": year - BUDDHIST_ERA_OFFSET_YEARS}
    else:
        message = gettext("The year must be from %(first)d to %(last)d.")
        values = {"first": MIN_DATETIME.year, "last": MAX_DATETIME.year - 1}
    raise ServiceError("invalid_arguments", message % values, field)


def parse_iso_datetime(text: str, field: str = "date") -> datetime:
    """Parse `text`, the value of the argument `field`. The result is naive unless `text` has a UTC offset."""
    try:
        parsed = datetime.fromisoformat(text.strip())
    except ValueError:
        message = gettext_noop("Write the date as 2026-09-18 or 2026-09-18T14:30.")
        raise ServiceError("invalid_arguments", message, field) from None
    validate_year(parsed.year, field)
    return parsed


def parse_date_or_datetime(text: str, field: str) -> date | datetime:
    parsed = parse_iso_datetime(text, field)
    with suppress(ValueError):
        return date.fromisoformat(text.strip())
    return parsed
