"""Forms that edit one meeting. Each `save` calls the services that the tools also use."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, ClassVar

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from accounts.access import Access
from meetings.constants import MAX_NOTES_CHARS, MAX_TITLE_CHARS
from meetings.library.forms.base import ServiceForm, SingleLineField, TodoFieldsForm
from meetings.library.imports.discovery import create_upload_source
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.pipeline import import_files
from meetings.library.selectors import meeting_detail
from meetings.library.selectors.meeting_list import list_tag_names
from meetings.library.services.documents import MAX_DOCUMENT_BYTES, attach_file
from meetings.library.services.edits import SpeakerChange, update_meeting_details, update_speakers
from meetings.people.selectors import list_label_rows, restrict_to_non_private
from meetings.selectors.folders import FolderTree
from meetings.services.meetings import organize_meeting, replace_notes
from meetings.summaries.selectors import get_summary_preference, has_language_model, list_summary_templates
from meetings.summaries.services import request_summary
from meetings.summaries.todos import create_todo
from meetings.text import fold
from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.content import parse_speaker_name
from meetings.transcripts.services import correct_transcript

if TYPE_CHECKING:
    from meetings.models import Meeting
    from meetings.people.models import Person

MAX_CORRECTION_CHARS = 200
MAX_UPLOAD_WARNINGS = 5
SPEAKERS_PAGE_SIZE = 100
NO_FOLDER, NO_PERSON = "/", "-"
# dialog_form.html renders the form's `suggestions` as this `<datalist>`.
SUGGESTION_ATTRS = {"list": "suggestions", "autocomplete": "off"}


class MeetingForm(ServiceForm):
    dialog_template_name: ClassVar[str]
    success_message: Any = _("Saved.")

    def __init__(self, request: HttpRequest, access: Access, meeting: Meeting) -> None:
        is_post = request.method == "POST"
        super().__init__(request.POST.dict() if is_post else None, request.FILES if is_post else None)
        self.request, self.access, self.meeting = request, access, meeting
        self.initial = {"revision": meeting.revision}
        self.configure_fields()

    def configure_fields(self) -> None:
        """Set the choices and initial values that depend on the meeting."""

    def save(self) -> None:
        raise NotImplementedError


class RevisionForm(MeetingForm):
    """A form that submits the meeting revision that it was opened at."""

    revision = forms.IntegerField(widget=forms.HiddenInput)


class DetailsForm(RevisionForm):
    """The title, date and folder. The last two don't change the revision, so only changed fields are written."""

    dialog_template_name = "library/meeting_edits/details.html"
    title = SingleLineField(label=_("Title"), max_length=MAX_TITLE_CHARS, show_hidden_initial=True)
    recorded_at = forms.DateTimeField(
        label=_("Date and time"),
        widget=forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M"),
        show_hidden_initial=True,
    )
    folder = forms.ChoiceField(label=_("Folder"), show_hidden_initial=True)

    def configure_fields(self) -> None:
        tree, meeting = FolderTree.load_visible(self.access), self.meeting
        paths = tree.list_choices()
        self.fields["folder"].choices = [(NO_FOLDER, gettext("No folder")), *paths]  # type: ignore[attr-defined]
        local_time = meeting.recorded_at.astimezone(self.access.zone).replace(second=0, microsecond=0, tzinfo=None)
        self.initial.update(title=meeting.title, recorded_at=local_time, folder=meeting.folder_id or NO_FOLDER)

    def save(self) -> None:
        changes = {name: self.cleaned_data[name] for name in self.changed_data if name != "revision"}
        update_meeting_details(self.access, self.meeting, self.cleaned_data["revision"], **changes)


class AddTagsForm(MeetingForm):
    dialog_template_name = "library/meeting_edits/tags.html"
    add_tags = SingleLineField(
        label=_("Tags"), help_text=_("Put commas between several."), widget=forms.TextInput(SUGGESTION_ATTRS)
    )

    @property
    def suggestions(self) -> list[str]:
        return list_tag_names(self.access)

    def save(self) -> None:
        text = self.cleaned_data["add_tags"]
        names = [text] if text in self.suggestions else [name for name in text.split(",") if name.strip()]
        organize_meeting(self.access, self.meeting.pk, add_tags=names)


class CorrectionForm(RevisionForm):
    dialog_template_name = "library/meeting_edits/corrections.html"
    find = SingleLineField(
        label=_("Misheard words"),
        max_length=MAX_CORRECTION_CHARS,
        help_text=_("Whole words, with the same capitals as in the transcript."),
    )
    replace = SingleLineField(label=_("Replace with"), max_length=MAX_CORRECTION_CHARS, required=False)

    @property
    def corrections(self) -> list[Any]:
        return meeting_detail.list_recent_corrections(self.meeting.pk)

    def save(self) -> None:
        revision, find, replace = (self.cleaned_data[name] for name in ("revision", "find", "replace"))
        count, _revision = correct_transcript(self.access, self.meeting.pk, revision, find, replace)
        if not count:
            self.add_error("find", gettext("Those words are not in the transcript."))
        message = ngettext("Corrected in %(count)d place.", "Corrected in %(count)d places.", count)
        self.success_message = message % {"count": count}


class NotesForm(RevisionForm):
    dialog_template_name = "library/meeting_edits/notes.html"
    text = forms.CharField(
        label=_("Notes"),
        required=False,
        help_text=_("You can use Markdown."),
        widget=forms.Textarea({"rows": 14, "maxlength": MAX_NOTES_CHARS}),
    )

    def configure_fields(self) -> None:
        self.stored_notes = meeting_detail.get_notes_text(self.meeting.pk)
        self.initial.update(text=self.stored_notes)

    def save(self) -> None:
        replace_notes(self.access, self.meeting.pk, self.cleaned_data["revision"], self.cleaned_data["text"])


class MeetingTodoForm(MeetingForm, TodoFieldsForm):
    dialog_template_name = "library/meeting_edits/todo.html"

    @property
    def suggestions(self) -> list[str]:
        return meeting_detail.list_person_names(self.access)

    def configure_fields(self) -> None:
        self.fields["assignee"].widget.attrs |= SUGGESTION_ATTRS

    def save(self) -> None:
        create_todo(self.access, meeting_id=self.meeting.pk, **self.cleaned_data)


class SummaryRequestForm(MeetingForm):
    dialog_template_name = "library/meeting_edits/summary.html"
    success_message = ""
    service_error_messages = {
        ("conflict", "template_id"): _("A summary with another template is under way. Wait for it, then ask again."),
        ("engine_missing", None): _("This server has no language model. Ask your assistant to write the summary."),
        ("transcript_not_ready", None): _("The transcript isn't finished yet."),
    }

    def configure_fields(self) -> None:
        if has_language_model():
            self.templates = list_summary_templates(self.access)
            self.fields["template_id"] = forms.ChoiceField(
                choices=[(template.id, template.name) for template in self.templates],
                initial=get_summary_preference(self.access.owner_id).template_id,
            )

    def save(self) -> None:
        request_summary(self.access, self.meeting.pk, self.cleaned_data.get("template_id"))


def _format_person_choice(person: Person) -> str:
    """Return the name with details that distinguish `person` from others of that name."""
    details = [detail for detail in (person.title, person.company, person.email, person.phone) if detail]
    return " · ".join([person.name, *(details or [f"{person.created_at:%Y-%m-%d}"])])


class SpeakersForm(RevisionForm):
    """A name field for each speaker, and a person field where the name alone doesn't identify a person."""

    dialog_template_name = "library/meeting_edits/speakers.html"
    service_error_messages = {
        ("conflict", "name"): _("Speakers with one name read as one, so they must be one person.")
    }

    def configure_fields(self) -> None:
        speakers = meeting_detail.filter_speakers(self.meeting.pk)
        self.page = Paginator(speakers, SPEAKERS_PAGE_SIZE).get_page(self.request.GET.get("page"))
        self.speakers = {f"speaker_{speaker.pk}": speaker for speaker in self.page}
        name_keys = {key: fold(self.data.get(key, speaker.name)) for key, speaker in self.speakers.items()}
        choices_by_name: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for person in meeting_detail.list_people_named(self.access, name_keys.values()):
            choices_by_name[person.name_key][person.pk] = _format_person_choice(person)
        # Linking a person known only from private meetings would reveal them to assistants, so it needs a choice.
        link_access = self.access if self.meeting.private else restrict_to_non_private(self.access)
        linkable_ids = {person.pk for person in meeting_detail.list_people_named(link_access, name_keys.values())}
        linked_ids = {row.pk: row.person_id for row in list_label_rows(self.meeting.pk)}
        for key, speaker in self.speakers.items():
            self.fields[key] = SingleLineField(
                required=False,
                max_length=MAX_NAME_CHARS,
                initial=speaker.name,
                show_hidden_initial=True,
                widget=forms.TextInput(SUGGESTION_ATTRS),
            )
            choices, linked_id = choices_by_name[name_keys[key]], linked_ids.get(speaker.pk)
            # The speaker is already linked to a person with another name.
            is_alias = name_keys[key] == speaker.name_key and linked_id not in (None, *choices)
            if (len(choices) > 1 or choices.keys() - linkable_ids) and not is_alias:
                self.fields[f"{key}_person"] = self._build_person_field(speaker.label, choices, linked_id)

    @staticmethod
    def _build_person_field(label: str, choices: dict[str, str], linked_id: str | None) -> forms.ChoiceField:
        prompt = gettext("Several of your people have this name. Choose which one spoke.")
        if len(choices) == 1:
            prompt = gettext("This person is known only from private meetings. Linking them shows them to assistants.")
        return forms.ChoiceField(
            choices=choices | {NO_PERSON: gettext("None of them")},
            initial=linked_id or NO_PERSON,
            help_text=prompt if len(choices) == 1 else "",
            error_messages={"required": prompt, "invalid_choice": prompt},
            widget=forms.Select({"aria-label": gettext("Which person is %(label)s") % {"label": label}}),
        )

    @property
    def suggestions(self) -> list[str]:
        return meeting_detail.list_person_names(self.access)

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        """The name field, person field, `Speaker` and color of each speaker."""
        speakers = meeting_detail.list_display_speakers(self.meeting.pk)
        colors = {label: speaker.color for speaker in speakers for label in speaker.labels}
        fields = {field.name: field for field in self}
        return [
            (fields[key], fields.get(f"{key}_person"), speaker, colors[speaker.label])
            for key, speaker in self.speakers.items()
        ]

    def clean(self) -> None:
        for key in self.speakers.keys() & self.changed_data:
            if (name := self.cleaned_data.get(key)) and not parse_speaker_name(name):
                self.add_error(key, gettext("That is a label. Give a name, or leave this empty."))

    def save(self) -> None:
        changes = []
        for key, speaker in self.speakers.items():
            relink, choice = f"{key}_person" in self.changed_data, self.cleaned_data.get(f"{key}_person")
            if relink or key in self.changed_data:
                person_id = None if choice == NO_PERSON else choice
                changes.append(SpeakerChange(speaker.label, self.cleaned_data[key], person_id, relink))
        update_speakers(self.access, self.meeting.pk, self.cleaned_data["revision"], changes)


class DocumentUploadForm(MeetingForm):
    dialog_template_name = "library/meeting_edits/document.html"
    success_message = _("The document is attached.")
    file = forms.FileField(
        label=_("Document"), help_text=_("A PDF, a Word file (.docx), text or Markdown, up to 50 MB.")
    )

    def save(self) -> None:
        source = create_upload_source(self.cleaned_data["file"])
        attach_file(self.access, self.meeting.pk, source.path.name, source.read(MAX_DOCUMENT_BYTES + 1))


class ContentUploadForm(MeetingForm):
    """A transcript or a recording for a draft, or a recording for a meeting that has a transcript."""

    dialog_template_name = "library/meeting_edits/content.html"
    success_message = _("The file is added.")
    file = forms.FileField(label=_("File"))
    language = SingleLineField(
        label=_("Spoken language"),
        required=False,
        help_text=_("For a recording: a code such as en or th. Leave it empty to have it detected."),
    )

    def configure_fields(self) -> None:
        if self.meeting.turn_count:
            del self.fields["language"]

    def save(self) -> None:
        options = ImportOptions(into=self.meeting.pk, language=self.cleaned_data.get("language", ""))
        for report in import_files(self.access, [create_upload_source(self.cleaned_data["file"])], options):
            if report.error:
                raise report.error
            if report.meeting and report.meeting.pk != self.meeting.pk:
                message = gettext("That file is already in your library, as “%(title)s”.")
                self.add_error("file", message % {"title": report.meeting.title})
            elif report.warnings:
                ellipsis = " …" if len(report.warnings) > MAX_UPLOAD_WARNINGS else ""
                messages.warning(self.request, " ".join(report.warnings[:MAX_UPLOAD_WARNINGS]) + ellipsis)
