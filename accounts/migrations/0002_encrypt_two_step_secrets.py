from typing import Any

from allauth.mfa.utils import decrypt, encrypt
from django.core import signing
from django.db import migrations

SESSION_SALT = "django.contrib.sessions.SessionStore"
# Every Fernet token starts so, and no base32 secret or hexadecimal seed does.
TOKEN_PREFIX = "gAAAAA"


def convert_secrets(apps: Any, schema_editor: Any, *, to_ciphertext: bool) -> None:
    for authenticator in apps.get_model("mfa", "Authenticator").objects.using(schema_editor.connection.alias):
        for name in authenticator.data.keys() & {"secret", "seed"}:
            value = authenticator.data[name]
            if value.startswith(TOKEN_PREFIX) != to_ciphertext:
                authenticator.data[name] = encrypt(value) if to_ciphertext else decrypt(value)
        authenticator.save(update_fields=["data"])
    # An unconfirmed setup restarts with a new secret.
    for session in apps.get_model("sessions", "Session").objects.using(schema_editor.connection.alias):
        try:
            data = signing.loads(session.session_data, salt=SESSION_SALT)
        except signing.BadSignature:
            continue
        if data.pop("mfa.totp.secret", None):
            session.session_data = signing.dumps(data, salt=SESSION_SALT, compress=True)
            session.save(update_fields=["session_data"])


def encrypt_secrets(apps: Any, schema_editor: Any) -> None:
    convert_secrets(apps, schema_editor, to_ciphertext=True)


def decrypt_secrets(apps: Any, schema_editor: Any) -> None:
    convert_secrets(apps, schema_editor, to_ciphertext=False)


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        ("mfa", "0003_authenticator_type_uniq"),
        ("sessions", "0001_initial"),
    ]

    operations = [migrations.RunPython(encrypt_secrets, decrypt_secrets)]
