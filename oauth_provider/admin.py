"""The admin pages of Actions clients. Members' connections and tokens are not registered with the admin site."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext_lazy as _

from accounts.access import Level
from accounts.admin_site import AllowlistMixin
from accounts.selectors import is_verified_admin
from audinote_common.exceptions import ServiceError
from meetings.grants.forms import LEVEL_LABELS
from oauth_provider.constants import MAX_CLIENT_NAME_CHARS, AuthMethod
from oauth_provider.models import Client, RegistrationSource
from oauth_provider.services.clients import register_actions_client, validate_actions_client


class ActionsClientForm(forms.ModelForm):  # type: ignore[type-arg]
    name = forms.CharField(max_length=MAX_CLIENT_NAME_CHARS, help_text=_("Members see it on the consent page."))
    redirect_uris = forms.CharField(
        label=_("Callbacks"),
        widget=forms.Textarea({"rows": 2, "cols": 70}),
        help_text=_("One a line, exactly as the GPT shows it: https://chatgpt.com/aip/g-ID/oauth/callback"),
    )
    max_level = forms.TypedChoiceField(
        label=_("Highest level"), choices=[(level.value, name) for level, name in LEVEL_LABELS.items()], coerce=int
    )
    auth_method = forms.ChoiceField(
        label=_("Token exchange method"),
        choices=[(AuthMethod.POST.value, _("POST request")), (AuthMethod.BASIC.value, _("Basic authorization header"))],
    )

    def clean(self) -> None:
        try:
            if not self.errors:
                validate_actions_client(self.cleaned_data["name"], self.cleaned_data["redirect_uris"].split())
        except ServiceError as error:
            self.add_error("name" if error.field == "name" else "redirect_uris", error.message)


@admin.register(Client)
class ActionsClientAdmin(AllowlistMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    form = ActionsClientForm
    list_display = ("name", "client_id", "format_max_level", "created")
    view_on_site = False

    @admin.display(description=_("highest level"))
    def format_max_level(self, client: Client) -> object:
        return LEVEL_LABELS[Level(client.max_level)]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Client]:
        return super().get_queryset(request).filter(registration_source=RegistrationSource.MANUAL)

    def get_fields(self, request: HttpRequest, obj: Client | None = None) -> Any:
        if obj:
            return ("name", "client_id", "redirect_uris", "format_max_level", "auth_method", "created")
        return ("name", "redirect_uris", "max_level", "auth_method")

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"max_level": Level.READ.value}

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(settings.MCP_ENABLED) and request.user.is_authenticated and is_verified_admin(request.user)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Forbid edits, because a changed redirect URI would send codes to a host that members did not approve."""
        return False

    def save_model(self, request: Any, obj: Client, form: Any, change: bool) -> None:
        client, request.client_secret = register_actions_client(
            request.user, obj.name, obj.redirect_uris.split(), Level(obj.max_level), form.cleaned_data["auth_method"]
        )
        obj.pk = client.pk
        obj.refresh_from_db()

    def response_add(self, request: Any, obj: Client, post_url_continue: str | None = None) -> HttpResponse:
        """Show the secret without a redirect, which would require storing it until the next request."""
        context = {
            "client": obj,
            "secret": request.client_secret,
            "scope": " ".join(Level(obj.max_level).scopes),
            "origin": settings.AUDINOTE_URL,
        }
        return render(request, "oauth_provider/client_created.html", context)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Describe the deletion without listing the connections that cascade, which are private to their members."""
        names = [_("%(name)s, and every connection to it") % {"name": client.name} for client in objs]
        return names, {Client._meta.verbose_name_plural: len(names)}, set(), []
