"""Forms for people, to-dos, summary templates, the recap and account deletion."""

from collections.abc import Callable, Mapping
from typing import Any

import pydantic
from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from accounts.access import Access
from accounts.ids import compute_digest
from accounts.views.helpers import get_post_data
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_TAG_CHARS
from meetings.library.forms.base import IsoDateField, MultilineField, ServiceForm, TodoFieldsForm
from meetings.library.services.edits import call_with_library_lock
from meetings.people.services import MAX_PERSON_NOTES_CHARS, MAX_PERSON_TAGS, PersonFields
from meetings.summaries import constants
from meetings.transcripts.constants import MAX_NAME_CHARS


class RecordForm(ServiceForm):
    """A form that creates a record or, given `load_record`, edits one with optimistic locking."""

    # A digest of the values that the form was opened with.
    revision = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, request: HttpRequest, load_record: Callable[[], Mapping[str, Any]] | None = None, **kwargs: Any):
        super().__init__(get_post_data(request), **kwargs)
        self._load_record = load_record
        # After a conflict: the label and stored value of each field that a second submission would overwrite.
        self.conflicts: list[tuple[Any, Any]] = []
        if load_record:
            self.record = load_record()
            self.initial = self._build_initial(self.record)

    def get_field_values(self, record: Mapping[str, Any]) -> dict[str, Any]:
        return {name: record[name] for name in self.fields if name != "revision"}

    def _build_initial(self, record: Mapping[str, Any]) -> dict[str, Any]:
        values = self.get_field_values(record)
        return values | {"revision": compute_digest(repr(values))}

    @property
    def values(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name != "revision"}

    def save[T](self, access: Access, write: Callable[[], T]) -> T | None:
        """Return `write()`, or None if the form has errors or `conflicts`. A `not_found` error propagates."""
        if not self.is_valid():
            return None
        try:
            return call_with_library_lock(access, lambda: None if self._detect_conflicts() else write())
        except ServiceError as error:
            if error.code == "not_found":
                raise
            self.add_service_error(error)
            return None

    def _detect_conflicts(self) -> bool:
        """If the record has changed, set `conflicts` and adopt its revision. Return whether any field conflicts."""
        stored = self._build_initial(self._load_record()) if self._load_record else None
        if stored is None or stored["revision"] == self.cleaned_data["revision"]:
            return False
        self.conflicts = [
            (field.label, stored[field.name])
            for field in self.visible_fields()
            if str(stored[field.name] or "") != str(field.data or "").replace("\r\n", "\n").strip()
        ]
        self.data = {**dict(self.data.items()), "revision": stored["revision"]}
        return bool(self.conflicts)


class PersonForm(RecordForm):
    name = forms.CharField(label=_("Name"), max_length=MAX_NAME_CHARS)
    title = forms.CharField(label=_("Job title"), max_length=MAX_NAME_CHARS, required=False)
    company = forms.CharField(label=_("Company"), max_length=MAX_NAME_CHARS, required=False)
    email = forms.CharField(label=_("Email"), required=False, widget=forms.TextInput({"inputmode": "email"}))
    phone = forms.CharField(label=_("Phone"), required=False, widget=forms.TextInput({"type": "tel"}))
    tags = forms.CharField(label=_("Tags"), required=False, help_text=_("Separate them with commas."))
    notes = MultilineField(
        label=_("Notes"), max_length=MAX_PERSON_NOTES_CHARS, required=False, widget=forms.Textarea({"rows": 5})
    )

    def get_field_values(self, record: Mapping[str, Any]) -> dict[str, Any]:
        return super().get_field_values(record) | {"tags": ", ".join(record["tags"])}

    def clean_tags(self) -> list[str]:
        text = self.cleaned_data["tags"]
        # Don't split an unchanged value, because a tool can store a tag that contains a comma.
        if text and text == self.initial.get("tags"):
            return list(self.record["tags"])
        return [tag for tag in text.split(",") if tag.strip()]

    def clean(self) -> None:
        messages: dict[str, Any] = {
            "name": _("Enter a name."),
            "email": _("Enter a valid email address."),
            "tags": _("A person can have %(count)d tags, of up to %(length)d characters each.")
            % {"count": MAX_PERSON_TAGS, "length": MAX_TAG_CHARS},
        }
        try:
            self.person_fields = PersonFields(**self.values)
        except pydantic.ValidationError as error:
            for name in {str(detail["loc"][0]) for detail in error.errors()} - set(self.errors):
                self.add_error(name, messages.get(name, _("This is too long.")))


class TodoForm(RecordForm, TodoFieldsForm):
    pass


class TemplateForm(RecordForm):
    name = forms.CharField(label=_("Name"), max_length=constants.MAX_TEMPLATE_NAME_CHARS)
    description = forms.CharField(
        label=_("Description"),
        max_length=constants.MAX_TEMPLATE_DESCRIPTION_CHARS,
        required=False,
        help_text=_("Your assistants see this and the name, and choose by them."),
    )
    instructions = MultilineField(
        label=_("Instructions"),
        max_length=constants.MAX_INSTRUCTIONS_CHARS,
        help_text=_("Say which headings to use, what matters and what to leave out."),
        widget=forms.Textarea({"rows": 9}),
    )


class RecapDayForm(forms.Form):
    day = IsoDateField(required=False)


class DeleteAccountForm(forms.Form):
    email = forms.CharField(
        label=_("Type your email address to confirm"),
        widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}),
    )

    def __init__(self, request: HttpRequest, expected_email: str) -> None:
        super().__init__(get_post_data(request))
        self.expected_email = expected_email

    def clean_email(self) -> None:
        if self.cleaned_data["email"].lower() != self.expected_email:
            raise forms.ValidationError(_("That isn't this account's address."))
