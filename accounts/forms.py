from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib.auth import get_user_model
from django.contrib.auth.password_validation import validate_password
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from accounts.constants import Locale
from accounts.validators import get_timezone_names

if TYPE_CHECKING:
    from accounts.models import Member


def _build_password_field(label: Any, autocomplete: str, help_text: Any = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, help_text=help_text, strip=False, max_length=1000, widget=widget)


PASSWORD_HELP = _("At least 10 characters. A few unrelated words work well.")


class EmailForm(forms.Form):
    email = forms.EmailField(label=_("Email"), max_length=254, widget=forms.EmailInput({"autocomplete": "email"}))

    def clean_email(self) -> str:
        return str(self.cleaned_data["email"]).lower()


class CreateAccountForm(EmailForm):
    """The account form. If `email` is given, that field is read-only."""

    name = forms.CharField(
        label=_("Name"), max_length=200, required=False, widget=forms.TextInput({"autocomplete": "name"})
    )
    password = _build_password_field(_("Password"), "new-password", PASSWORD_HELP)

    def __init__(self, data: Any, email: str = "") -> None:
        super().__init__(data, initial={"email": email})
        self.fields["email"].disabled = bool(email)

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        validate_password(password, get_user_model()(email=self.cleaned_data.get("email", "")))
        return password


class NewPasswordForm(forms.Form):
    current = _build_password_field(_("Current password"), "current-password")
    password = _build_password_field(_("New password"), "new-password", PASSWORD_HELP)
    again = _build_password_field(_("New password again"), "new-password")
    revoke_keys = forms.BooleanField(
        label=_("Also revoke my API keys"),
        help_text=_("Do this if someone else may have been in your account."),
        required=False,
    )

    def __init__(self, data: Any, member: Member, *, ask_current: bool) -> None:
        super().__init__(data)
        self.member = member
        if not ask_current:
            del self.fields["current"]

    def clean_current(self) -> None:
        if not self.member.check_password(self.cleaned_data["current"]):
            raise forms.ValidationError(_("That isn't your current password."))

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        validate_password(password, self.member)
        return password

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.data.get("password"):
            raise forms.ValidationError(_("The two passwords differ."))


class FastSelect(forms.Select):
    """A select without templates. Django renders two for each option, and there are 600 time zones."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices: Any = self.choices
        options = ((key, " selected" if key == value else "", label) for key, label in choices)
        html = format_html_join("", '<option value="{}"{}>{}</option>', options)
        return format_html('<select name="{}"{}>{}</select>', name, flatatt(self.build_attrs(self.attrs, attrs)), html)


class ProfileForm(forms.Form):
    name = forms.CharField(label=_("Name"), help_text=_("Assistants see this."), max_length=200, required=False)
    timezone = forms.ChoiceField(
        label=_("Time zone"),
        help_text=_("Dates follow it, here and for your assistants."),
        choices=lambda: [(name, name.replace("_", " ")) for name in sorted(get_timezone_names())],
        widget=FastSelect,
    )
    locale = forms.ChoiceField(label=_("Language"), choices=Locale.choices)
