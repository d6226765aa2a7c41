"""Removal of caption tags, HTML entities and inline Markdown."""

import html
import re
from collections.abc import Callable
from functools import lru_cache

# Only the tags that caption tools write count as markup, so `a < 5 and b > 3 {ok}` remains text.
_TAG = re.compile(
    r"""
      </?(?:[biucv]|ruby|rt|em|strong)(?:\.[^\s<>]*+)?>
    | </?(?:lang|font|span)(?:[.\s][^<>]*+)?>
    | <\d{1,9}:[\d:]{2,5}\.\d{3}>
    | \{\\[a-z][^{}\n]*+\}
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LINE_BREAK_TAG = re.compile(r"<br ?/?>", re.IGNORECASE)
# The semicolon is required, or `&copy=1` in a URL would be decoded as an entity.
_ENTITY = re.compile(r"&#?\w{1,32};", re.ASCII)
# Matches the first character of anything that could be parsed as an entity or a tag.
MARKUP_START_PATTERN = rf"(?={_ENTITY.pattern})&|<(?=[^\W\d]|/|\d++:)|\{{(?=\\)"
VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*+)?\s([^<>]*+)>")
_SLICE_CHARS = 100_000
_decode_entity = lru_cache(maxsize=256)(html.unescape)

_TRAILING_TIME = re.compile(r" \d{1,2}:\d\d")
_INLINE_MARKDOWN = re.compile(
    r"""
    (?=[\\!\[*_`{&])
    (?: \\(?P<escaped>[!-/:-@\[-`{-~])
      | !?\[(?P<link>[^\[\]]{0,500}+)\]\((?:[a-z]{3,6}:|[\#?./]|media/)[^()\s]*+\)
      | (?<![A-Za-z0-9*])\*{2,3}+(?=\S)(?P<bold>(?:[^*\\]|\\.|\*(?!\*)){1,500}+)\*{2,3}
      | (?<![\w*])\*(?P<starred>[^\s*][^*]{0,500}+)(?<!\\)\*(?!\w)
      | (?<!\w)__?(?P<underscored>[^\s_][^_]{0,500}+)(?<!\\)__?(?!\w)
      | ` | \{\#[^{}\s]{1,100}+\}
      | (?P<entity>&\#?\w{1,32};)
    )
    """,
    re.VERBOSE,
)


def replace_in_slices(
    pattern: re.Pattern[str], replacement: str | Callable[[re.Match[str]], str], text: str, boundary: str
) -> str:
    """Apply `pattern.sub` to slices that start at `boundary`, because one call can use 20 times the text's memory."""
    if len(text) <= _SLICE_CHARS:
        return pattern.sub(replacement, text)
    slices, start = [], 0
    while start < len(text):
        end = text.find(boundary, start + _SLICE_CHARS, start + 2 * _SLICE_CHARS)
        end = start + 2 * _SLICE_CHARS if end < 0 else end
        slices.append(pattern.sub(replacement, text[start:end]))
        start = end
    return "".join(slices)


def strip_cue_tags(text: str) -> str:
    """Remove caption tags from `text`, except voice tags that name a speaker."""
    if ">" not in text and "}" not in text:
        return text
    text = text.replace("- <v ", "<v ")  # The dash only marks a change of speaker.
    if _LINE_BREAK_TAG.search(text):
        text = replace_in_slices(_LINE_BREAK_TAG, "\n", text, "<")
    return replace_in_slices(_TAG, "", text, "<")


def unescape_entities(text: str) -> str:
    return replace_in_slices(_ENTITY, lambda match: _decode_entity(match[0]), text, "&") if "&" in text else text


def format_entity(character: str) -> str:
    return {"&": "&amp;", "<": "&lt;", ">": "&gt;"}.get(character) or f"&#{ord(character)};"


def strip_markdown(text: str) -> str:
    """Remove inline Markdown with a regex, because a full Markdown parser takes superlinear time."""
    return replace_in_slices(_INLINE_MARKDOWN, _replace_inline_markdown, text, " ")


def _replace_inline_markdown(match: re.Match[str]) -> str:
    match match.lastgroup:
        case None:
            return ""
        case "bold" if _TRAILING_TIME.match(match.string, match.end()):
            # Replace the bold with a second space, so that `Name  0:04` is still detected as a turn header.
            return _INLINE_MARKDOWN.sub(_replace_inline_markdown, match["bold"]) + " "
        case "escaped":
            return match["escaped"]
        case "entity":
            return unescape_entities(match[0])
        case group:
            return _INLINE_MARKDOWN.sub(_replace_inline_markdown, match[group])
