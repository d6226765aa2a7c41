"""Random identifiers and secrets."""

import hashlib

from django.utils.crypto import get_random_string


def new_id() -> str:
    """Return a random id: 80 bits in 16 characters, which a language model can repeat in few tokens."""
    return get_random_string(16, "0123456789abcdefghjkmnpqrstvwxyz")


def generate_secret(prefix: str) -> str:
    return prefix + get_random_string(43)


def compute_digest(text: str) -> str:
    """Return the SHA-256 of `text`. It suits our secrets without a salt, because they are long and random."""
    return hashlib.sha256(text.encode()).hexdigest()
