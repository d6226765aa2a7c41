from typing import ClassVar, Self

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils.timezone import now

from accounts.constants import LinkKind, Locale
from accounts.validators import validate_timezone


class Plan(models.Model):
    """A member's entitlements. A member with no plan is unmetered and may use assistants."""

    name = models.CharField(max_length=100, unique=True)
    monthly_minutes = models.PositiveIntegerField(null=True, blank=True, help_text="Empty means unmetered.")
    allows_assistants = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.name


class Member(AbstractBaseUser):
    """The user model. Each member owns one library of meetings."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=200, blank=True)
    timezone = models.CharField(max_length=64, default="UTC", validators=[validate_timezone])
    locale = models.CharField(max_length=10, choices=Locale, default=Locale.ENGLISH)
    # True if `timezone` or `locale` is only a default, which the first sign-in replaces with the browser's value.
    guess_timezone = models.BooleanField(default=False)
    guess_locale = models.BooleanField(default=False)
    plan = models.ForeignKey(Plan, null=True, blank=True, on_delete=models.PROTECT, related_name="members")
    is_admin = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    # True from the start of the member's permanent deletion, so that a periodic task can resume it.
    is_erasing = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=now)

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()

    USERNAME_FIELD = "email"
    EMAIL_FIELD = "email"


class Link(models.Model):
    """A one-time link. Only the digest of its secret is stored."""

    kind = models.CharField(max_length=10, choices=LinkKind)
    digest = models.CharField(max_length=64, unique=True)
    email = models.EmailField(db_index=True)
    # Whether using the link verifies `email`. False if it was shown to an administrator instead of mailed.
    proves_address = models.BooleanField(default=True)
    is_admin = models.BooleanField(default=False)
    plan = models.ForeignKey(Plan, null=True, blank=True, on_delete=models.PROTECT, related_name="+")
    invited_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, blank=True, on_delete=models.CASCADE, related_name="+"
    )
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.email


class Invitation(Link):
    """A proxy for the admin, which shows no other kind of link."""

    class Meta:
        proxy = True


class CreditEntry(models.Model):
    """One entry of the credit ledger. A balance is the sum of a member's entries, and is not stored."""

    class Kind(models.TextChoices):
        GRANT = "grant"
        CHARGE = "charge"
        REFUND = "refund"

    member = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="credits")
    kind = models.CharField(max_length=10, choices=Kind)
    # An idempotency key: the id of the charged work, which its refund shares, or a random id for a grant.
    reference = models.CharField(max_length=64)
    # The month whose allowance `subscription_minutes` counts against.
    month = models.DateField()
    subscription_minutes = models.IntegerField(default=0)
    extra_minutes = models.IntegerField(default=0)
    created_at = models.DateTimeField(default=now)

    class Meta:
        verbose_name_plural = "credit entries"
        constraints = [models.UniqueConstraint(fields=["reference", "kind"], name="credit_entry_once")]

    def __str__(self) -> str:
        return self.member.email


class Activity(models.Model):
    """The audit record of one tool call. It holds ids and error codes, never content."""

    member = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, db_index=False)
    credential = models.CharField(max_length=40)
    # The name of the called tool, such as `get_meeting`.
    tool = models.CharField(max_length=64)
    meeting_ids = models.JSONField(default=list)
    outcome = models.CharField(max_length=32)
    created_at = models.DateTimeField(default=now)

    class Meta:
        indexes = [models.Index(fields=["member", "credential", "created_at"], name="activity_by_credential")]
