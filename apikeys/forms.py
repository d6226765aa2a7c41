from django import forms
from django.utils.translation import gettext_lazy as _

from apikeys.constants import MAX_KEY_NAME_CHARS
from meetings.grants.forms import GrantForm


class KeyForm(GrantForm):
    name = forms.CharField(
        label=_("Name"), max_length=MAX_KEY_NAME_CHARS, required=False, help_text=_("A reminder of what it is for.")
    )
    can_upload = forms.BooleanField(
        label=_("May upload meetings"),
        required=False,
        help_text=_("Adds transcripts and recordings, at any level. A recording spends your minutes."),
    )
