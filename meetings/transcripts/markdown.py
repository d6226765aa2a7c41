"""Escaping for Markdown exports: plain text never becomes markup, and nothing loads when the file is viewed."""

import re
from textwrap import dedent

from meetings.text import normalize_line

# Only characters that could start markup are escaped, because assistants and people also read the source.
# Each alternative starts with a literal character, so the regex engine can skip all other characters.
_MARKUP = re.compile(
    r"""
      \\ | ` | \* | \[ | \] | < | \| | ~
    | _(?<![^\W_]_) | _(?![^\W_])    # an underscore inside a word, as in snake_case, is not emphasis
    | &(?=\#?\w{1,32};)              # an entity
    | \#(?<=\ \#)(?=\#*$)            # the closing marks of a heading
    | :(?=//) | \.(?<=(?<![^\W_])[Ww]{3}\.)  # GitHub turns bare URLs into links
    """,
    re.VERBOSE,
)
# Matches up to the marker of a heading, block quote, list or horizontal rule.
_BLOCK_MARKER = re.compile(r"(?=[#>+=-])|\d{1,9}(?=[.)](?: |$))")

# The start of an image, or of raw HTML other than an autolink.
_EMBED = re.compile(r"!(?=\[)|<(?=[A-Za-z/!?])(?!https?://[^\s<>]*+>|[\w.+-]++@[\w.-]++>)")
_ESCAPE_OR_EMBED = re.compile(rf"\\[\\!]|\\?(?P<embed>{_EMBED.pattern})")
_CODE_SPAN = re.compile(r"(?<![`\\])(``?)([^`\n]++)\1(?!`)")
_FENCED_BLOCK = re.compile(
    r"""
    ^[ \t]*+ (?P<fence> (?P<mark>[`~]) (?P=mark){2,}+ ) (?: (?<=~) .*+ | [^`\n]*+ ) \n
    (?P<code> (?: .*+ \n )*? )
    (?: [ \t]*+ (?P=fence) (?P=mark)*+ [ \t]*+ \n | \Z )
    """,
    re.VERBOSE | re.MULTILINE,
)


def escape_markdown(text: str) -> str:
    """Return one line of Markdown that renders as `text`, whether it starts a line or follows other text."""
    text = _MARKUP.sub(lambda match: f"\\{match[0]}", normalize_line(text))
    marker = _BLOCK_MARKER.match(text)
    return f"{marker[0]}\\{text[marker.end() :]}" if marker else text


def disable_embeds(markdown: str) -> str:
    """Return `markdown` with its images as links and its raw HTML as text.

    Renderers disagree about where code begins and ends, so `![` and `<tag` remain only inside a fence at column 0.
    """
    if not _EMBED.search(markdown):
        return markdown
    markdown = re.sub(r"\r\n?", "\n", markdown) + "\n"
    parts, offset = [], 0
    for block in _FENCED_BLOCK.finditer(markdown):
        # The info string is dropped, because some viewers render HTML in a block such as `mermaid`.
        fence, code = block["fence"], dedent(block["code"])
        parts += [_escape_embeds(markdown[offset : block.start()]), f"{fence}\n{code}{fence}\n"]
        offset = block.end()
    return "".join([*parts, _escape_embeds(markdown[offset:])]).removesuffix("\n")


def _escape_embeds(prose: str) -> str:
    # A code span would display the escapes, so one that needs any becomes plain text.
    prose = _CODE_SPAN.sub(lambda span: escape_markdown(span[2]) if _EMBED.search(span[2]) else span[0], prose)
    # Removing those backticks must not turn a line into a fence.
    prose = re.sub(r"^([ \t]*+)```(?=`*+[^`\n]*+$)", r"\1\\```", prose, flags=re.MULTILINE)
    # `<` takes an entity, because on GitHub a preceding bare URL absorbs a backslash.
    return _ESCAPE_OR_EMBED.sub(lambda match: {"!": r"\!", "<": "&lt;"}.get(match["embed"], match[0]), prose)
