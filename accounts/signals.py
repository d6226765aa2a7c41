"""Signals that let higher apps follow a member's lifecycle. Every receiver must be idempotent."""

from django.dispatch import Signal

# Each of these is sent with `member`.
member_deactivated = Signal()
# After a password change or reset, and on "sign out everywhere".
member_signed_out_everywhere = Signal()
# The member chose to revoke their API keys together with a password change.
key_revocation_requested = Signal()
# Before the member's row is deleted, outside any transaction.
member_erasure_started = Signal()

# Sent without arguments, in the transaction that deletes the member's row.
member_erased = Signal()
