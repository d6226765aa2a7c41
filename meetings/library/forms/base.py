"""Fields and base classes for the library's forms. Services enforce the rules, and forms repeat only the limits."""

from collections.abc import Mapping
from datetime import date
from typing import Any, ClassVar

from django import forms
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from audinote_common.dates import validate_year
from audinote_common.exceptions import ServiceError
from meetings.services.changes import RevisionConflictError
from meetings.summaries.constants import MAX_FINDING_CHARS
from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_NAME_CHARS


def format_error(error: ServiceError) -> str:
    """Return translated text for a member, replacing the messages that tell an assistant which tool to call."""
    if isinstance(error, RevisionConflictError):
        return _("The meeting has changed since you opened it. Look it over, then try again.")
    if error.code == "not_found":
        return _("That is no longer there.")
    return _(error.message)


class SingleLineField(forms.CharField):
    def to_python(self, value: Any) -> str:
        return normalize_line(super().to_python(value) or "")


class MultilineField(forms.CharField):
    def to_python(self, value: Any) -> str:
        # A browser counts a line break as one character for `maxlength`, but sends CRLF.
        return (super().to_python(value) or "").replace("\r\n", "\n")


class IsoDateField(forms.DateField):
    widget = forms.DateInput({"type": "date"}, format="%Y-%m-%d")

    def to_python(self, value: Any) -> date | None:
        # A date input sends ISO 8601 in every locale, so the locale's formats don't apply.
        try:
            day = date.fromisoformat(value.strip()) if value else None
            if day:
                validate_year(day.year)
        except ValueError:
            raise forms.ValidationError(self.error_messages["invalid"]) from None
        except ServiceError as error:
            raise forms.ValidationError(format_error(error)) from None
        return day


class ServiceForm(forms.Form):
    """A form that can show a `ServiceError`."""

    # Member-facing replacements for service messages, by error code and field.
    service_error_messages: ClassVar[Mapping[tuple[str, str | None], Any]] = {}

    def add_service_error(self, error: ServiceError) -> None:
        """Add `error` to its field, or as a non-field error if the form has no such field."""
        message = self.service_error_messages.get((error.code, error.field)) or format_error(error)
        self.add_error(error.field if error.field in self.fields else None, message)


class TodoFieldsForm(ServiceForm):
    service_error_messages = {
        ("conflict", "description"): gettext_lazy("This meeting already has a to-do with that wording.")
    }
    description = SingleLineField(label=gettext_lazy("What needs doing"), max_length=MAX_FINDING_CHARS)
    assignee = SingleLineField(label=gettext_lazy("Who"), max_length=MAX_NAME_CHARS, required=False)
    due_on = IsoDateField(label=gettext_lazy("Due"), required=False)
