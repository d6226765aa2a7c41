"""Member lifecycle: creation, profile, password, browser sessions, deactivation and erasure."""

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from allauth.usersessions.models import UserSession
from django.contrib.admin.models import LogEntry
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils.timezone import now
from django.utils.translation import gettext as _

from accounts import signals
from accounts.constants import LinkKind, Locale
from accounts.models import Link, Member, Plan
from accounts.validators import get_timezone_names
from audinote_common.db.prepared import Prepared, int_param, prepared
from audinote_common.db.write_buffer import WriteBuffer
from audinote_common.exceptions import ServiceError

# Allauth's session key for the id of a member whose sign-in is incomplete, as before the two-step code.
PENDING_USER_SESSION_KEY = "account_authentication_methods_user"


@prepared
def _prepare_lock_query() -> Prepared:
    return Prepared(Member.objects.select_for_update(no_key=True).filter(pk=int_param("member")).values_list("pk"))


def lock_member(member_id: int) -> None:
    """Lock the member's row, which serializes changes to their library and balance until the transaction ends."""
    # SQLite has no row locks, so Django would not report this mistake there.
    if not transaction.get_connection().in_atomic_block:
        raise transaction.TransactionManagementError("lock_member requires an atomic block.")
    _prepare_lock_query().fetch_rows(member=member_id)


@transaction.atomic
def create_member(
    email: str,
    *,
    name: str = "",
    is_admin: bool = False,
    timezone: str | None = None,
    locale: str | None = None,
    password: str | None = None,
    plan: Plan | None = None,
    verified: bool = True,
    default_timezone: str = "UTC",
) -> Member:
    """Create a member. `verified` means that `email` was confirmed by mail, by a provider or by the operator."""
    member = Member(email=email.strip().lower(), name=name, is_admin=is_admin, plan=plan)
    member.timezone, member.guess_timezone = timezone or default_timezone, not timezone
    member.locale, member.guess_locale = locale or Locale.ENGLISH, not locale
    member.set_password(password)
    try:
        member.full_clean()
        if password is not None:
            validate_password(password, member)
        member.save()
    except ValidationError as error:
        raise ServiceError("invalid_arguments", " ".join(error.messages)) from None
    except IntegrityError:
        raise ServiceError("conflict", _("A member already has that address.")) from None
    EmailAddress.objects.create(user=member, email=member.email, primary=True, verified=verified)
    Link.objects.filter(Q(email=member.email) | Q(kind=LinkKind.FIRST_RUN)).delete()
    return member


def update_profile(member: Member, *, name: str, timezone: str, locale: str) -> None:
    Member.objects.filter(pk=member.pk).update(
        name=name, timezone=timezone, locale=locale, guess_timezone=False, guess_locale=False
    )


def apply_browser_preferences(member: Member, timezone: str, locale: str) -> None:
    """At the first sign-in, adopt the browser's `timezone` and `locale`, except for a value that was chosen."""
    if member.guess_timezone or member.guess_locale:
        timezone = timezone if member.guess_timezone and timezone in get_timezone_names() else member.timezone
        locale = locale if member.guess_locale and locale in Locale.values else member.locale
        update_profile(member, name=member.name, timezone=timezone, locale=locale)


@transaction.atomic
def sign_out_everywhere(member: Member, current_session_key: str | None = None) -> None:
    delete_member_sessions(member, current_session_key)
    signals.member_signed_out_everywhere.send(Member, member=member)


@transaction.atomic
def handle_password_change(member: Member, current_session_key: str | None = None) -> None:
    Link.objects.filter(email=member.email).delete()
    sign_out_everywhere(member, current_session_key)


@transaction.atomic
def change_password(
    member: Member, password: str, *, revoke_keys: bool, current_session_key: str | None = None
) -> None:
    member.set_password(password)
    member.save(update_fields=["password"])
    handle_password_change(member, current_session_key)
    if revoke_keys:
        signals.key_revocation_requested.send(Member, member=member)


def delete_social_account(account: SocialAccount) -> None:
    account.delete()


def delete_authenticators(member: Member) -> None:
    """Turn off two-step sign-in, for a member who has lost both their authenticator and their recovery codes."""
    Authenticator.objects.filter(user=member).delete()


@transaction.atomic
def deactivate_member(member: Member) -> None:
    """Revoke the member's sessions, links, keys and connections. Their library is unchanged."""
    member.is_active = False
    member.save(update_fields=["is_active"])
    delete_member_sessions(member)
    Link.objects.filter(Q(email=member.email) | Q(invited_by=member)).delete()
    signals.member_deactivated.send(Member, member=member)


def activate_member(member: Member) -> None:
    """Allow the member to sign in again. Revoked keys and connections stay revoked."""
    if not Member.objects.filter(pk=member.pk, is_erasing=False).update(is_active=True):
        raise ServiceError("conflict", f"{member.email} is being erased, and can't be activated.")


@transaction.atomic
def begin_erasure(member: Member) -> None:
    """Deactivate the member and mark them for erasure, so that the periodic task completes an interrupted one."""
    deactivate_member(member)
    Member.objects.filter(pk=member.pk).update(is_erasing=True)


def erase_member(member: Member) -> None:
    """Permanently delete the member and all their data."""
    begin_erasure(member)
    signals.member_erasure_started.send(Member, member=member)
    with transaction.atomic():
        # The admin log identifies a member, their invitation and their credit entries by email address.
        LogEntry.objects.filter(object_repr=member.email[:200]).delete()
        Member.objects.filter(pk=member.pk).delete()
        signals.member_erased.send(Member)


def _update_last_seen(session_keys: list[str]) -> None:
    UserSession.objects.filter(session_key__in=set(session_keys)).update(last_seen_at=now())


last_seen_buffer = WriteBuffer(_update_last_seen)


def delete_member_sessions(member: Member, except_key: str | None = None) -> None:
    """Delete the member's sessions except `except_key`. Decode every session, as incomplete sign-ins have no index."""
    session_keys = []
    for session in Session.objects.exclude(pk=except_key or "").iterator():
        data = session.get_decoded()
        if str(member.pk) in (data.get(SESSION_KEY), data.get(PENDING_USER_SESSION_KEY)):
            session_keys.append(session.pk)
    Session.objects.filter(pk__in=session_keys).delete()
    UserSession.objects.filter(user=member).exclude(session_key=except_key or "").delete()


def purge_and_list_sessions(member: Member) -> list[UserSession]:
    """Delete the member's expired browser sessions, and return the others with the current one first."""
    sessions = UserSession.objects.purge_and_list(member)
    return sorted(sessions, key=lambda session: (session.is_current(), session.last_seen_at), reverse=True)


def update_session_key(old_key: str | None, new_key: str | None) -> None:
    UserSession.objects.filter(session_key=old_key).update(session_key=new_key)


def delete_expired_sessions() -> None:
    Session.objects.filter(expire_date__lt=now()).delete()
    UserSession.objects.exclude(session_key__in=Session.objects.values("pk")).delete()
