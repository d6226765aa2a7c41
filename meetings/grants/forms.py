"""The level and folder scope fields of the API key form and the OAuth consent form."""

from typing import Any

from django import forms
from django.utils.html import format_html_join
from django.utils.translation import gettext_lazy as _

from accounts.access import Level
from meetings.grants.selectors import get_folder_paths

LEVEL_LABELS = {Level.READ: _("Read only"), Level.APPEND: _("Read and add"), Level.WRITE: _("Read and write")}
_LEVEL_DESCRIPTIONS = {
    Level.READ: _("Search and read transcripts, summaries, notes, documents, to-dos and people. It changes nothing."),
    Level.APPEND: _(
        "Also add to-dos and notes, fill in people, name unnamed speakers and write a first summary. "
        "It never overwrites or removes anything."
    ),
    Level.WRITE: _(
        "Also rename, file and correct meetings, spend your minutes on summaries, and delete meetings permanently."
    ),
}


class GrantForm(forms.Form):
    level = forms.TypedChoiceField(coerce=lambda name: Level[name.upper()], initial="read", widget=forms.RadioSelect)
    folder_scope = forms.ChoiceField(
        choices=[("all", _("All meetings")), ("folders", _("Only chosen folders"))],
        initial="all",
        widget=forms.RadioSelect,
    )
    folders = forms.MultipleChoiceField(
        required=False,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"invalid_choice": _("One of those folders no longer exists. Choose again.")},
    )

    def __init__(self, *args: Any, member_id: int, max_level: int = Level.WRITE, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._levels = [level for level in Level if level <= max_level]
        self.set_choices("level", {level.name.lower(): LEVEL_LABELS[level] for level in self._levels})
        self.folder_paths = get_folder_paths(member_id)
        self.set_choices("folders", self.folder_paths)

    def set_choices(self, field_name: str, choices: dict[str, Any]) -> None:
        field: Any = self.fields[field_name]
        field.choices = choices

    def list_level_options(self) -> list[tuple[object, object]]:
        """Return each level's radio button with its description."""
        return [(option, _LEVEL_DESCRIPTIONS[level]) for option, level in zip(self["level"], self._levels, strict=True)]

    def render_folder_options(self) -> str:
        """Render the checkboxes. Django's widget uses a template for each, which takes 0.4 s for 2,000 folders."""
        checked_ids = set(self["folders"].value() or ())
        return format_html_join(
            "\n",
            '<label class="check"><input type="checkbox" name="folders" value="{}"{}><span>{}</span></label>',
            ((pk, " checked" if pk in checked_ids else "", path) for pk, path in self.folder_paths.items()),
        )

    def clean_folders(self) -> list[str] | None:
        """Return the selected folder IDs, or None for all meetings."""
        folders, folder_scope = self.cleaned_data["folders"], self.cleaned_data.get("folder_scope")
        if folder_scope == "folders" and not folders:
            raise forms.ValidationError(_("Tick at least one folder."))
        # Ignoring the selected folders could grant more than the member intended.
        if folder_scope == "all" and folders:
            raise forms.ValidationError(_("Choose “Only chosen folders”, or untick these to allow all meetings."))
        return folders or None
