"""Normalization of names, titles and other single-line text."""

import re
import unicodedata

# Characters that file systems reject, and the bidirectional controls that can disguise an extension.
_UNSAFE_FILE_NAME_CHARS = re.compile(r'[<>:"/\\|?*\u202a-\u202e\u2066-\u2069]')
_LINE_TRANSLATION: dict[int, str | None] = {
    **dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0xFEFF]),
    **dict.fromkeys(range(0xD800, 0xE000), "\ufffd"),
    **{code: " " for code in range(0x3001) if chr(code).isspace()},
}


def normalize_line(text: str) -> str:
    """Remove control characters, and collapse whitespace to single spaces."""
    # Not `split()`, whose list of words takes twenty times the memory of a huge line.
    if not text.isprintable():
        text = text.translate(_LINE_TRANSLATION)
    while "  " in text:
        text = text.replace("  ", " ")
    return text.strip()


def normalize_if_string(value: object) -> object:
    """Apply `normalize_line` in a validator that runs before the type of `value` is checked."""
    return normalize_line(value) if isinstance(value, str) else value


def fold(text: str) -> str:
    """Return a comparison key that ignores case, whitespace differences and Unicode normalization form."""
    return normalize_line(unicodedata.normalize("NFKC", text)).casefold()


def truncate_text(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def sanitize_file_name(text: str, max_bytes: int = 150) -> str:
    """Return `text` as a single path component that is valid on all common file systems."""
    return _UNSAFE_FILE_NAME_CHARS.sub("_", text).encode()[:max_bytes].decode(errors="ignore").strip(" .") or "_"
