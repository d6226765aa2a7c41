from contextlib import suppress
from datetime import timedelta
from functools import partial

import pytest
from django.utils import timezone

from accounts import credits
from accounts.models import CreditEntry
from audinote_common.exceptions import ServiceError
from tests.support.concurrency import run_concurrently
from tests.support.library import assign_plan


@pytest.fixture
def metered_id(owner):
    assign_plan(owner, monthly_minutes=10)
    credits.grant_minutes(owner.pk, 5)
    return owner.pk


def test_unmetered_member_is_never_charged(owner):
    credits.charge_minutes(owner.pk, 1000, "a")
    assert credits.get_balance(owner.pk) is None
    assert not CreditEntry.objects.exists()


def test_subscription_minutes_are_charged_first_and_once_per_reference(metered_id, outsider):
    assign_plan(outsider, monthly_minutes=10)
    for _ in range(2):
        credits.charge_minutes(metered_id, 12, "a")
    assert credits.get_balance(metered_id) == (0, 3)
    for _ in range(2):
        credits.refund_minutes("a")
    assert (credits.get_balance(metered_id), credits.get_balance(outsider.pk)) == ((10, 5), (10, 0))


def test_new_month_renews_the_subscription_and_keeps_extra_minutes(metered_id, monkeypatch):
    credits.charge_minutes(metered_id, 12, "a")
    later = timezone.now() + timedelta(days=32)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert credits.get_balance(metered_id) == (10, 3)
    credits.refund_minutes("a")
    assert credits.get_balance(metered_id) == (10, 5)


def test_smaller_plan_does_not_make_the_balance_negative(owner, metered_id):
    credits.charge_minutes(metered_id, 8, "a")
    assign_plan(owner, monthly_minutes=2)
    assert credits.get_balance(metered_id) == (0, 5)


def test_concurrent_charges_do_not_exceed_the_balance(metered_id):
    def try_charge(reference):
        with suppress(ServiceError):
            credits.charge_minutes(metered_id, 4, reference)

    run_concurrently(*[partial(try_charge, str(number)) for number in range(8)])
    assert credits.get_balance(metered_id).total == 3
