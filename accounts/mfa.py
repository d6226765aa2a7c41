"""Encryption of TOTP secrets and recovery code seeds, with a key derived from `SECRET_KEY`."""

import logging
from base64 import urlsafe_b64encode
from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import SECRET_SESSION_KEY
from cryptography.fernet import Fernet, InvalidToken
from django.core.exceptions import ValidationError
from django.core.signing import JSONSerializer
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

logger = logging.getLogger(__name__)


def _create_cipher() -> Fernet:
    # Stored secrets depend on this salt and algorithm.
    return Fernet(urlsafe_b64encode(salted_hmac("audinote.two-step", "key", algorithm="sha256").digest()))


class MFAAdapter(DefaultMFAAdapter):  # type: ignore[misc]
    def encrypt(self, text: str) -> str:
        return _create_cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        """Raise `ValidationError`, which the code form shows, if `SECRET_KEY` has changed. No code is then accepted."""
        try:
            return _create_cipher().decrypt(encrypted_text).decode()
        except InvalidToken:
            logger.error("A two-step secret can't be decrypted with the current secret key. Run `audinote doctor`.")
            message = _(
                "Your code can't be checked, because the server's secret key has changed. "
                "Ask the operator to restore the key, or to reset your two-step sign-in."
            )
            raise ValidationError(message, code="undecryptable") from None


class SessionSerializer(JSONSerializer):
    """Encrypts the TOTP secret that allauth keeps in the session, and so in the database, until setup is confirmed."""

    def dumps(self, obj: dict[str, Any]) -> bytes:
        if secret := obj.get(SECRET_SESSION_KEY):
            obj = obj | {SECRET_SESSION_KEY: MFAAdapter().encrypt(secret)}
        return super().dumps(obj)

    def loads(self, data: bytes) -> dict[str, Any]:
        session: dict[str, Any] = super().loads(data)
        if token := session.get(SECRET_SESSION_KEY):
            session[SECRET_SESSION_KEY] = MFAAdapter().decrypt(token)
        return session


def list_undecryptable_emails() -> list[str]:
    """Return the email addresses of members whose TOTP secret was encrypted with another `SECRET_KEY`."""
    cipher, emails = _create_cipher(), []
    for email, data in Authenticator.objects.filter(type=Authenticator.Type.TOTP).values_list("user__email", "data"):
        try:
            cipher.decrypt(data["secret"])
        except InvalidToken:
            emails.append(email)
    return sorted(emails)
