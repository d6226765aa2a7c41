"""The admin pages. None of them exposes a member's meetings, password or sign-in links."""

from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext_lazy as _

from accounts import credits, selectors
from accounts.admin_site import AllowlistMixin
from accounts.constants import LinkKind
from accounts.models import CreditEntry, Invitation, Link, Member, Plan
from accounts.services import links, members
from accounts.views.helpers import get_signed_in_member
from audinote_common.exceptions import ServiceError

MAX_GRANT_MINUTES = 10_000_000


@admin.register(Member)
class MemberAdmin(AllowlistMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    fields = ("email", "verified", "name", "is_admin", "is_active", "plan", "minutes_left", "created_at", "last_login")
    list_display = ("email", "name", "plan", "is_admin", "is_active", "last_login")
    list_filter = ("is_admin", "is_active", "plan")
    list_select_related = ("plan",)
    search_fields = ("email", "name")
    ordering = ("email",)
    actions = None

    @admin.display(description=_("Address verified"), boolean=True)
    def verified(self, member: Member) -> bool:
        return selectors.has_verified_email(member)

    @admin.display(description=_("Minutes left"))
    def minutes_left(self, member: Member) -> Any:
        balance = credits.get_balance(member.pk)
        return _("Unmetered") if balance is None else balance.total

    def get_queryset(self, request: HttpRequest) -> QuerySet[Member]:
        return Member.objects.filter(is_erasing=False).order_by("email")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        # An administrator can't demote or deactivate their own account, so one always remains.
        own_account_fields = ("is_admin", "is_active") if obj == request.user else ()
        return ("email", "verified", "minutes_left", "created_at", "last_login", *own_account_fields)

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request) and obj != request.user

    def save_model(self, request: HttpRequest, obj: Member, form: Any, change: bool) -> None:
        obj.save(update_fields=set(form.changed_data) - {"is_active"})
        if "is_active" in form.changed_data:
            apply_state = members.activate_member if obj.is_active else members.deactivate_member
            apply_state(obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Replace Django's list of related objects, which would name each meeting."""
        return [_("Their account and their whole library, for good")], {_("members"): len(objs)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Member) -> None:
        members.begin_erasure(obj)
        # After the admin's transaction, which would otherwise block every other writer during the erasure.
        transaction.on_commit(partial(members.erase_member, obj))


class InvitationForm(forms.ModelForm):  # type: ignore[type-arg]
    def clean_email(self) -> str:
        try:
            return links.clean_invitation_email(self.cleaned_data["email"])
        except ServiceError as error:
            raise forms.ValidationError(error.message) from None


class AddOnlyMixin(AllowlistMixin):
    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Invitation)
class InvitationAdmin(AddOnlyMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    form = InvitationForm
    fields = ("email", "is_admin", "plan")
    list_display = ("email", "is_admin", "plan", "invited_by", "expires_at")
    search_fields = ("email",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Invitation]:
        return Invitation.objects.filter(kind=LinkKind.INVITATION).select_related("plan", "invited_by")

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        admin_member = get_signed_in_member(request)
        obj.issued = links.invite_member(obj.email, is_admin=obj.is_admin, plan=obj.plan, invited_by=admin_member)
        obj.pk = obj.issued.link.pk

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        context = {**self.admin_site.each_context(request), "title": _("Invitation"), "opts": self.opts, "link": obj}
        response = TemplateResponse(request, "admin/invitation.html", context)

        def send_invitation() -> None:
            if not links.send_mail(links.build_link_mail(*obj.issued)):
                Link.objects.filter(pk=obj.pk).update(proves_address=False)
                context.update(url=obj.issued.url, mail_failed=settings.AUDINOTE_SENDS_MAIL)

        # A slow mail server must not hold the transaction open. The TemplateResponse is rendered after the commit.
        transaction.on_commit(send_invitation)
        return response


@admin.register(Plan)
class PlanAdmin(AllowlistMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ("name", "monthly_minutes", "allows_assistants")
    ordering = ("name",)


class CreditForm(forms.ModelForm):  # type: ignore[type-arg]
    extra_minutes = forms.IntegerField(
        label=_("Extra minutes"), help_text=_("They don't expire."), min_value=1, max_value=MAX_GRANT_MINUTES
    )


@admin.register(CreditEntry)
class CreditEntryAdmin(AddOnlyMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    """The append-only credit ledger."""

    form = CreditForm
    list_display = ("created_at", "member", "kind", "subscription_minutes", "extra_minutes")
    list_filter = ("kind",)
    list_select_related = ("member",)
    search_fields = ("member__email",)
    ordering = ("-created_at",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else ("member", "extra_minutes")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: CreditEntry, form: Any, change: bool) -> None:
        obj.pk = credits.grant_minutes(obj.member_id, obj.extra_minutes).pk
