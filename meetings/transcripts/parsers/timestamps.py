"""Parsing of dates, times and durations as file names, people and spreadsheets write them."""

import re
import unicodedata
from datetime import UTC, datetime

from audinote_common.dates import BUDDHIST_ERA_OFFSET_YEARS
from meetings.transcripts.constants import HOUR_MS

_DATE = re.compile(
    r"""
    (?P<gmt>GMT)?
    (?<!\d)(?P<year>(?:19|2[056])\d\d)(?P<separator>[-_./ ]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)
    (?:
        (?:[-_T ]|,\ |\ at\ |\ -\ )?
        (?!(?<=\ )\d{4}(?!\d))  # four digits after a space may be a year
        (?P<hour>[01]\d|2[0-3]|\d(?=[:.]))(?P<colon>[-_.:h]?)(?P<minute>[0-5]\d)
        (?:(?P=colon)(?P<second>[0-5]\d)(?:\.\d{1,9})?)?
        (?:\s?(?P<meridiem>[AP]M)(?![a-z]))?
        (?:
            \ ?(?P<utc>Z|UTC|GMT)(?![a-z]|[+-]\d)
          | (?:\ ?(?:UTC|GMT)|(?<=:\d\d:\d\d)|(?=\+))
            (?P<offset>[+-](?:1[0-4]|0?\d))(?:[:_]?(?P<offset_minutes>[0-5]\d))?
        )?
    )?
    (?!\d)
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_PATTERN = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
_DATE_WITH_MONTH_NAME = re.compile(
    rf"(?<![a-z\d])(?:({_MONTH_PATTERN})\.? (\d\d?)(?:st|nd|rd|th)?"
    rf"|(\d\d?)(?:st|nd|rd|th|\.)?[ -]({_MONTH_PATTERN})\.?),?[ -](\d{{4}})(?!\d)",
    re.IGNORECASE | re.ASCII,
)
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? ", re.IGNORECASE)
_DATE_SUFFIX = re.compile(r"[\W\d]*+(?:[A-Z]{2,4}\W*+)?")
_MAX_DATE_SEARCH_CHARS = 1000

# Permissive, so that a mistyped time produces a warning and is not parsed as speech.
TIME_PATTERN = r"~?\d\w{0,2}+:\w\w(?::\w\w)?+(?:[.,:]\d{1,9})?+(?: ?[AaPp][Mm]\b)?+"
_CLOCK_TIME = re.compile(
    r"(?:(\d{1,4})[:;])?(\d{1,4})[:;]([0-5]?\d)(?:[.,](\d{1,9})|[:;](\d{2,3}))?(?:\s?([AP])\.?M\.?)?", re.IGNORECASE
)
_NUMBER_PATTERN = r"(\d{1,15}(?:[.,]\d{1,20})?)"
_DURATION_WITH_UNITS = re.compile(
    rf"(?:PT)?(?:{_NUMBER_PATTERN} ?h[a-z]* ?)?(?:{_NUMBER_PATTERN} ?m(?:in[a-z]*)? ?)?"
    rf"(?:{_NUMBER_PATTERN} ?s[a-z]* ?)?(?:{_NUMBER_PATTERN} ?ms)?",
    re.IGNORECASE,
)
_PLAIN_NUMBER = re.compile(_NUMBER_PATTERN + r"(?:[Ee][+-]?0?\d)?")
_GROUPED_NUMBER = re.compile(r"\d{1,3}([,.' ])\d{3}(?:(?:\1\d{3})+|(?:\1\d{3})*(?!\1)[.,]\d+|(?<![.,]\d{3}))")
_DATE_PREFIX = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4},?[ T]")
_FRAME_MS = 33
_MAX_TIME_CHARS = 50


def is_unambiguous_date(text: str) -> bool:
    """Return whether all of `text` is a date line, such as `Thu, Mar 21, 2024 10:02AM • 45:12`."""
    if len(text) > 60:
        return False
    weekday = _WEEKDAY.match(text)
    text = _rewrite_month_names(text[weekday.end() if weekday else 0 :])
    match = _DATE.match(text)
    return bool(match and _DATE_SUFFIX.fullmatch(text, match.end()))


def _rewrite_month_names(text: str) -> str:
    """Rewrite each date that names its month, such as `4 March 2026`, as `2026-03-04`."""

    def format_iso_date(match: re.Match[str]) -> str:
        month = _MONTHS.index((match[1] or match[4])[:3].lower()) + 1
        return f"{match[5]}-{month:02}-{int(match[2] or match[3]):02}"

    return _DATE_WITH_MONTH_NAME.sub(format_iso_date, text.replace("\u202f", " "))


def find_datetime(text: str) -> datetime | None:
    """Return the first date in `text` that starts with the year or names the month. Naive unless it has a zone."""
    for match in _DATE.finditer(_rewrite_month_names(text[:_MAX_DATE_SEARCH_CHARS])):
        year, hour = int(match["year"]), int(match["hour"] or 0)
        if year >= 2500:
            year -= BUDDHIST_ERA_OFFSET_YEARS
        if match["meridiem"]:
            hour = hour % 12 + (12 if match["meridiem"].upper() == "PM" else 0)
        zone = "Z" if match["gmt"] or match["utc"] else ""
        if match["offset"]:
            zone = f"{match['offset'].zfill(3)}:{match['offset_minutes'] or '00'}"
        time = f"{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}"
        try:
            return datetime.fromisoformat(f"{year}-{match['month']}-{match['day']}T{time}{zone}")
        except ValueError:
            continue
    return None


def parse_number(text: str) -> float | None:
    """Parse a number with either decimal separator. `1,234` is 1.234, because times often have three decimals."""
    if len(text) > _MAX_TIME_CHARS:
        return None
    text = unicodedata.normalize("NFKC", text)
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return parse_number(text.replace(grouped[1], "")) if (grouped := _GROUPED_NUMBER.fullmatch(text)) else None


def parse_time_ms(text: str, unit_ms: int = 1000) -> int | None:
    """Parse `1:02`, `0:01:02.5`, `2:05 PM`, `1m 2s`, a datetime or a count of `unit_ms`. Return None otherwise."""
    text = text.strip("[]()~ ")
    if not text or len(text) > _MAX_TIME_CHARS:
        return None
    text = unicodedata.normalize("NFKC", text)
    if clock := _CLOCK_TIME.fullmatch(text):
        return _convert_clock_to_ms(clock)
    if (amount := parse_number(text)) is not None:
        return round(amount * unit_ms)
    if (units := _DURATION_WITH_UNITS.fullmatch(text)) and units.lastindex:
        amounts = [float(part.replace(",", ".")) for part in units.groups("0")]
        return round(sum(part * ms for part, ms in zip(amounts, (HOUR_MS, 60_000, 1000, 1), strict=True)))
    return _parse_datetime_ms(_rewrite_month_names(text))


def _convert_clock_to_ms(clock: re.Match[str]) -> int | None:
    hours, minutes, seconds = int(clock[1] or 0), int(clock[2]), int(clock[3])
    fraction, frames, meridiem = clock.group(4, 5, 6)
    if meridiem:
        if not clock[1]:
            hours, minutes, seconds = minutes, seconds, 0
        hours = hours % 12 + (12 if meridiem in "Pp" else 0)
    if clock[1] and minutes > 59:
        return None
    ms = int(f"{fraction or ''}000"[:3])
    if frames:
        ms = int(frames) if len(frames) == 3 else min(int(frames) * _FRAME_MS, 999)
    return ((hours * 60 + minutes) * 60 + seconds) * 1000 + ms


def _parse_datetime_ms(text: str) -> int | None:
    if not (date_prefix := _DATE_PREFIX.match(text)):
        return None
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        # The order of day and month is unknown, but the time of day is sufficient.
        time = text[date_prefix.end() :].strip()
        clock = _CLOCK_TIME.fullmatch(f"{time}:00" if time.count(":") == 1 and time[-1].isdigit() else time)
        return _convert_clock_to_ms(clock) if clock else None
    return round(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() * 1000)
