"""Forms of the meeting list: its filters, and its folders and tags."""

from typing import Any
from urllib.parse import urlencode

from django import forms
from django.utils.translation import gettext_lazy as _

from accounts.access import Access
from meetings.constants import MAX_FOLDER_DESCRIPTION_CHARS, MAX_FOLDER_NAME_CHARS, MAX_TAG_CHARS, Status
from meetings.library.forms.base import IsoDateField
from meetings.search.services import SearchRequest
from meetings.selectors.meetings import build_meeting_filter
from meetings.transcripts.constants import MAX_NAME_CHARS

MAX_QUERY_CHARS = 500
# The fields behind the "Filters" button.
ADVANCED_FILTERS = ("since", "until", "speaker", "status", "sort")
_NAME_INPUT = forms.TextInput({"autocomplete": "off"})


def build_url(path: str, **filters: object) -> str:
    query = urlencode({name: value for name, value in filters.items() if value})
    return f"{path}?{query}" if query else path


class MeetingFilterForm(forms.Form):
    # Not stripped, because a trailing space turns off prefix matching of the last word.
    q = forms.CharField(label=_("Search"), max_length=MAX_QUERY_CHARS, required=False, strip=False)
    folder = forms.CharField(label=_("Folder"), required=False)
    tag = forms.CharField(label=_("Tag"), max_length=MAX_TAG_CHARS, required=False)
    since = IsoDateField(label=_("From"), required=False)
    until = IsoDateField(label=_("Until"), required=False)
    speaker = forms.CharField(label=_("Speaker"), max_length=MAX_NAME_CHARS, required=False)
    status = forms.ChoiceField(
        label=_("Status"),
        required=False,
        choices=[
            ("", _("Any")),
            (Status.READY, _("Ready")),
            (Status.DRAFT, _("Draft")),
            (Status.PROCESSING, _("Processing")),
            (Status.FAILED, _("Failed")),
        ],
    )
    sort = forms.ChoiceField(
        label=_("Order of results"), required=False, choices=[("", _("Best match")), ("newest", _("Newest first"))]
    )

    def clean_q(self) -> str:
        return str(self.cleaned_data["q"]).lstrip()

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("The last day can’t be before the first."))

    @property
    def active(self) -> dict[str, Any]:
        """The valid filters that have a value."""
        return {name: value for name, value in self.cleaned_data.items() if value}

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ADVANCED_FILTERS]

    @property
    def has_advanced_filters(self) -> bool:
        return any(self.data.get(name) for name in ADVANCED_FILTERS)

    def build_url(self, path: str, **overrides: str | None) -> str:
        return build_url(path, **self.active | overrides)

    def build_search(self, access: Access, is_archive: bool) -> SearchRequest:
        """Build the request. Outside the archive, archived meetings are included only if there is a query."""
        data = self.cleaned_data
        meeting_filter = build_meeting_filter(
            access,
            status=data["status"] or None,
            first_day=data["since"],
            last_day=data["until"],
            folder=data["folder"],
            tag=data["tag"] or None,
            archived=None if data["q"] and not is_archive else is_archive,
        )
        query, speaker, newest = data["q"], data["speaker"] or None, bool(data["sort"])
        return SearchRequest(query, meeting_filter, speaker=speaker, newest_first=newest, prefix=True, highlight=True)


class FolderForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=MAX_FOLDER_NAME_CHARS, widget=_NAME_INPUT)
    parent = forms.ChoiceField(
        label=_("Inside"),
        required=False,
        help_text=_("An assistant that may read a folder may also read the folders inside it."),
    )
    description = forms.CharField(
        label=_("Description"),
        max_length=MAX_FOLDER_DESCRIPTION_CHARS,
        required=False,
        help_text=_("Optional. It tells assistants what belongs here."),
    )

    def __init__(self, *args: Any, parents: list[tuple[str, str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["parent"].choices = [("", _("No folder")), *parents]  # type: ignore[attr-defined]


class TagForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=MAX_TAG_CHARS, widget=_NAME_INPUT)
