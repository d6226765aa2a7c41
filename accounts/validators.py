from functools import cache
from zoneinfo import available_timezones

from django.core.exceptions import ValidationError

get_timezone_names = cache(available_timezones)


def validate_timezone(name: str) -> None:
    if name not in get_timezone_names():
        raise ValidationError(f"Unknown time zone {name!r}. Use a name such as Europe/London or Asia/Bangkok.")
