"""The credit ledger, in minutes: a plan's monthly allowance, then extra minutes. Renewal needs no job."""

from datetime import date
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, Sum
from django.utils import timezone
from django.utils.translation import gettext

from accounts.ids import new_id
from accounts.models import CreditEntry, Member
from accounts.services.members import lock_member
from audinote_common.db.prepared import Prepared, date_param, int_param, prepared
from audinote_common.exceptions import ServiceError


class Balance(NamedTuple):
    subscription: int
    extra: int

    @property
    def total(self) -> int:
        return self.subscription + self.extra


def get_current_month() -> date:
    """Return the first day of the month in UTC, so that a change of time zone can't advance a renewal."""
    return timezone.now().date().replace(day=1)


@prepared
def _prepare_balance_query() -> Prepared:
    members = Member.objects.filter(pk=int_param("member")).values("plan__monthly_minutes")
    sums = members.annotate(
        spent=Sum("credits__subscription_minutes", filter=Q(credits__month=date_param("month")), default=0),
        extra=Sum("credits__extra_minutes", default=0),
    )
    return Prepared(sums.values_list("plan__monthly_minutes", "spent", "extra"))


def get_balance(member_id: int, month: date | None = None) -> Balance | None:
    """Return the minutes left in `month` (default: the current one), or None if the member is unmetered."""
    month = month or get_current_month()
    allowance, spent, extra = _prepare_balance_query().fetch_rows(member=member_id, month=month)[0]
    return None if allowance is None else Balance(max(0, allowance + spent), extra)


def grant_minutes(member_id: int, minutes: int) -> CreditEntry:
    kind, month = CreditEntry.Kind.GRANT, get_current_month()
    return CreditEntry.objects.create(
        member_id=member_id, kind=kind, reference=new_id(), month=month, extra_minutes=minutes
    )


@transaction.atomic
def charge_minutes(member_id: int, minutes: int, reference: str) -> None:
    """Charge `minutes` once per `reference`. Raise `insufficient_credits` if the balance is too low."""
    lock_member(member_id)
    month = get_current_month()
    balance = get_balance(member_id, month)
    if balance is None or CreditEntry.objects.filter(reference=reference).exists():
        return
    if minutes > balance.total:
        raise ServiceError(
            "insufficient_credits",
            gettext(
                "This costs %(cost)d min and %(left)d min are left. "
                "Minutes renew each month, and an administrator can add more."
            )
            % {"cost": minutes, "left": balance.total},
        )
    from_subscription = min(minutes, balance.subscription)
    CreditEntry.objects.create(
        member_id=member_id,
        kind=CreditEntry.Kind.CHARGE,
        reference=reference,
        month=month,
        subscription_minutes=-from_subscription,
        extra_minutes=from_subscription - minutes,
    )


def refund_minutes(reference: str) -> None:
    """Reverse the charge with `reference`, at most once. Do nothing if there is none."""
    if charge := CreditEntry.objects.filter(reference=reference, kind=CreditEntry.Kind.CHARGE).first():
        CreditEntry.objects.get_or_create(
            reference=reference,
            kind=CreditEntry.Kind.REFUND,
            defaults={
                "member_id": charge.member_id,
                "month": charge.month,
                "subscription_minutes": -charge.subscription_minutes,
                "extra_minutes": -charge.extra_minutes,
            },
        )
