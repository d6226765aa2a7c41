"""Queries on members, one-time links, linked providers and activity, and the sign-up policy."""

from typing import Any

from allauth.account.models import EmailAddress
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.models import SocialAccount
from allauth.usersessions.models import UserSession
from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from accounts.constants import LinkKind
from accounts.ids import compute_digest
from accounts.models import Activity, Link, Member
from audinote_common.exceptions import ServiceError


def get_member(member_id: int) -> Member:
    return Member.objects.get(pk=member_id)


def get_member_by_email(email: str) -> Member:
    if member := Member.objects.filter(email=email.strip().lower()).first():
        return member
    raise ServiceError("not_found", f"No member has the address {email!r}. See `audinote member list`.", "email")


def has_members() -> bool:
    return Member.objects.exists()


def has_verified_email(member: Member) -> bool:
    return bool(EmailAddress.objects.filter(user=member, email=member.email, verified=True).exists())


def is_verified_admin(member: Member) -> bool:
    return member.is_active and member.is_admin and has_verified_email(member)


def filter_activity(member_id: int, credential: str) -> QuerySet[Activity]:
    return Activity.objects.filter(member_id=member_id, credential=credential).order_by("-created_at", "-pk")


def filter_unexpired_links() -> QuerySet[Link]:
    return Link.objects.filter(expires_at__gt=timezone.now())


def find_link(secret: str) -> Link | None:
    return filter_unexpired_links().filter(digest=compute_digest(secret)).first()


def get_signup_domain() -> str:
    return "" if settings.AUDINOTE_SIGNUP in ("closed", "open") else settings.AUDINOTE_SIGNUP


def can_sign_up(email: str, *, verified: bool) -> bool:
    """Return whether AUDINOTE_SIGNUP admits `email`. The first member can only use the first-run link."""
    if not has_members():
        return False
    if domain := get_signup_domain():
        return verified and email.endswith(f"@{domain}")
    return settings.AUDINOTE_SIGNUP == "open"


def is_signup_form_open() -> bool:
    """Return whether anyone can sign up by form. A domain restriction needs mail to verify addresses."""
    return can_sign_up(f"anyone@{get_signup_domain()}", verified=settings.AUDINOTE_SENDS_MAIL)


def find_invitation(email: str) -> Link | None:
    return filter_unexpired_links().filter(kind=LinkKind.INVITATION, email=email).first()


def filter_sessions(member: Member) -> Any:
    return UserSession.objects.filter(user=member)


def filter_social_accounts(member: Any) -> Any:
    return SocialAccount.objects.filter(user=member).order_by("pk")


def list_provider_accounts(request: HttpRequest) -> list[tuple[Any, list[SocialAccount]]]:
    """Return each configured sign-in provider, with the signed-in member's linked accounts."""
    linked = filter_social_accounts(request.user)
    return [
        (provider, [account for account in linked if account.provider == provider.sub_id])
        for provider in get_adapter().list_providers(request)
    ]
