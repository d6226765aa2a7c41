"""One-time links (first run, invitation, sign-up, password reset), their mail, and self sign-up."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import NamedTuple

from allauth.account.models import EmailAddress
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.db import transaction
from django.forms import EmailField
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from accounts.constants import LinkKind
from accounts.ids import compute_digest, generate_secret
from accounts.models import Link, Member, Plan
from accounts.selectors import can_sign_up, find_invitation, get_signup_domain, has_members, has_verified_email
from accounts.services import members
from audinote_common.exceptions import ServiceError

logger = logging.getLogger(__name__)

LINK_LIFETIMES = {
    LinkKind.FIRST_RUN: timedelta(days=1),
    LinkKind.INVITATION: timedelta(days=7),
    LinkKind.SIGN_UP: timedelta(days=1),
    LinkKind.RESET: timedelta(hours=3),
}
MAIL_SUBJECTS = {
    LinkKind.INVITATION: gettext_lazy("You are invited to Audinote"),
    LinkKind.SIGN_UP: gettext_lazy("Finish creating your Audinote account"),
    LinkKind.RESET: gettext_lazy("Choose a new Audinote password"),
}
_mail_executor = ThreadPoolExecutor(2, "mail")


class IssuedLink(NamedTuple):
    link: Link
    url: str


def issue_link(kind: LinkKind, email: str, **fields: object) -> IssuedLink:
    secret = generate_secret("")
    expires_at = timezone.now() + LINK_LIFETIMES[kind]
    link = Link.objects.create(kind=kind, email=email, digest=compute_digest(secret), expires_at=expires_at, **fields)
    return IssuedLink(link, settings.AUDINOTE_URL + reverse("account_link", args=[secret]))


def issue_first_run_url() -> str | None:
    """Return the URL of a new link that creates the first administrator, or None if a member exists."""
    return None if has_members() else issue_link(LinkKind.FIRST_RUN, "").url


def clean_invitation_email(email: str) -> str:
    """Return `email` in lower case. Raise `ServiceError` if it is invalid or belongs to a member."""
    try:
        address: str = EmailField(max_length=254).clean(email).lower()
    except ValidationError as error:
        raise ServiceError("invalid_arguments", " ".join(error.messages), "email") from None
    if Member.objects.filter(email=address).exists():
        raise ServiceError("conflict", _("A member already has that address."), "email")
    return address


@transaction.atomic
def invite_member(
    email: str, *, is_admin: bool = False, plan: Plan | None = None, invited_by: Member | None = None
) -> IssuedLink:
    """Issue an invitation that replaces every earlier link to `email`."""
    address = clean_invitation_email(email)
    Link.objects.filter(email=address).delete()
    return issue_link(LinkKind.INVITATION, address, is_admin=is_admin, plan=plan, invited_by=invited_by)


def issue_reset_link(member: Member) -> IssuedLink:
    """Issue a password reset link. Earlier links stay valid, so that a third party's request can't invalidate one."""
    if not member.is_active:
        raise ServiceError("conflict", f"{member.email} is deactivated. Run `audinote member activate` first.")
    return issue_link(LinkKind.RESET, member.email)


def _build_expired_link_error() -> ServiceError:
    return ServiceError("not_found", _("This link has expired or has been used."))


def _consume_link(link: Link) -> None:
    """Delete `link` and every other link to its address. The second of two concurrent calls raises `not_found`."""
    same_email = Link.objects.filter(email=link.email)
    locked = same_email.select_for_update().order_by("pk")
    if not any(other.pk == link.pk and other.expires_at > timezone.now() for other in locked):
        raise _build_expired_link_error()
    same_email.delete()


@transaction.atomic
def create_member_from_link(link: Link, *, name: str, password: str | None, email: str = "") -> Member:
    """Consume `link` and create its member. `email` is used only for a first-run link, which has no address."""
    _consume_link(link)
    is_first_run = link.kind == LinkKind.FIRST_RUN
    if is_first_run and has_members():
        raise _build_expired_link_error()
    return members.create_member(
        link.email or email,
        name=name,
        password=password,
        is_admin=is_first_run or link.is_admin,
        plan=link.plan,
        verified=link.proves_address,
    )


@transaction.atomic
def reset_password_from_link(link: Link, password: str, *, revoke_keys: bool) -> Member:
    member = Member.objects.select_for_update(no_key=True).filter(email=link.email, is_active=True).first()
    if member is None:
        raise _build_expired_link_error()
    _consume_link(link)
    if not has_verified_email(member):
        # The address was unverified until now, so someone other than its owner may have linked these accounts.
        SocialAccount.objects.filter(user=member).delete()
        EmailAddress.objects.update_or_create(user=member, email=member.email, defaults={"verified": True})
    members.change_password(member, password, revoke_keys=revoke_keys)
    return member


def build_link_mail(link: Link, url: str) -> EmailMessage:
    body = render_to_string("accounts/link_mail.txt", {"link": link, "url": url, "site": settings.AUDINOTE_URL})
    return EmailMessage(str(MAIL_SUBJECTS[LinkKind(link.kind)]), body.strip() + "\n", to=[link.email])


def send_mail(message: EmailMessage) -> bool:
    """Send `message`. Return False if mail isn't configured or the mail server rejects it."""
    if not settings.AUDINOTE_SENDS_MAIL:
        return False
    try:
        message.send()
    except (OSError, ValueError) as error:
        # Log only the type, because the mail server's reply quotes the address.
        logger.error("Could not send mail (%s). Check EMAIL_URL.", type(error).__name__)
        return False
    return True


def _mail_link_in_background(issued: IssuedLink) -> None:
    """Send without waiting, so that the response time doesn't reveal whether an address belongs to a member."""
    _mail_executor.submit(send_mail, build_link_mail(*issued))


def request_password_reset(email: str) -> None:
    if member := Member.objects.filter(email=email, is_active=True).first():
        _mail_link_in_background(issue_reset_link(member))


def request_signup_link(email: str) -> None:
    """Mail a link that creates the account. An existing member gets a reset link, with the same response."""
    if Member.objects.filter(email=email).exists():
        request_password_reset(email)
    elif invitation := find_invitation(email):
        # The new link keeps the invitation's plan and role.
        fields = {"is_admin": invitation.is_admin, "plan": invitation.plan, "invited_by": invitation.invited_by}
        _mail_link_in_background(issue_link(LinkKind.INVITATION, email, **fields))
    else:
        _mail_link_in_background(issue_link(LinkKind.SIGN_UP, email))


def sign_up_member(email: str, *, name: str, password: str | None, verified: bool) -> Member:
    if not can_sign_up(email, verified=verified):
        if domain := get_signup_domain():
            raise ServiceError("forbidden", _("Only a verified address at %(domain)s may join.") % {"domain": domain})
        raise ServiceError("forbidden", _("There is no account for this address. Ask an administrator to invite you."))
    if find_invitation(email):
        raise ServiceError("conflict", _("This address has been invited. Use the link in the invitation."))
    return members.create_member(email, name=name, password=password, verified=verified)


@transaction.atomic
def get_or_create_social_member(addresses: Sequence[EmailAddress], name: str) -> Member:
    """Return the member for a provider account's first sign-in. Only a verified address matches an existing one."""
    verification = {address.email.lower(): bool(address.verified) for address in addresses}
    if not verification:
        raise ServiceError("forbidden", _("The provider gave no email address, and an account needs one."))
    members_by_email = {member.email: member for member in Member.objects.filter(email__in=verification)}
    verified_emails = [email for email, is_verified in verification.items() if is_verified]
    for email in verified_emails:
        member = members_by_email.get(email)
        if member and member.is_active and has_verified_email(member):
            return member
    if members_by_email:
        raise ServiceError(
            "forbidden", _("This address already has an account. Sign in to it, then link the provider under Password.")
        )
    for email in verified_emails:
        if invitation := find_invitation(email):
            invitation.proves_address = True
            return create_member_from_link(invitation, name=name, password=None)
    # Prefer an admitted address, then a verified one, then the provider's primary address, which comes first.
    email = max(verification, key=lambda email: (can_sign_up(email, verified=verification[email]), verification[email]))
    return sign_up_member(email, name=name, password=None, verified=verification[email])
