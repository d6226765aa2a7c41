"""Template filters for the library's pages: `{% load library %}`."""

from math import ceil

import nh3
from django import template
from django.utils.html import linebreaks
from django.utils.safestring import SafeString
from django.utils.translation import gettext
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from meetings.transcripts import content

register = template.Library()

MAX_NESTING = 20
# The numbers of block tokens and of blockquote lines are each limited to this plus the length of the source.
BASE_COMPLEXITY_LIMIT = 2000
# Percent-encoding turns one character into up to 12.
MAX_URL_EXPANSION = 12


class MarkdownTooComplexError(Exception):
    """Rendering would take time or space out of proportion to the source."""


def _check_block_budget(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    """Raise if over budget. This block rule never matches, but runs before each block and each table row."""
    if not silent and state.tokens and state.tokens[-1].type == "blockquote_open":
        # Every quote scans to `end_line`, so nested and consecutive quotes rescan the same lines.
        state.env["quoted_lines"] += end_line - start_line
    if state.level >= MAX_NESTING or max(len(state.tokens), state.env["quoted_lines"]) > state.env["budget"]:
        raise MarkdownTooComplexError
    return False


def _parse_markdown(text: str) -> list[Token]:
    budget = BASE_COMPLEXITY_LIMIT + len(text)
    tokens = _parser.parse(text, {"budget": budget, "quoted_lines": 0})
    children = [child for token in tokens for child in token.children or ()]
    # Each use of a reference link repeats the definition's URL and title.
    attribute_chars = sum(len(str(value)) for child in children for value in child.attrs.values())
    if attribute_chars > MAX_URL_EXPANSION * budget or any(child.level > MAX_NESTING for child in children):
        raise MarkdownTooComplexError
    return tokens


# Without the image rule, an image is rendered as a link, so the browser fetches nothing automatically.
# The parser drops content at `maxNesting`, so our limit must come first. A list adds two levels at once.
_parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": MAX_NESTING + 2}).disable("image")
_parser.block.ruler.before("table", "budget", _check_block_budget, {"alt": ["blockquote"]})
_BLOCK_TAGS = {"p", "br", "hr", "h3", "h4", "h5", "h6", "ul", "ol", "li", "blockquote", "pre"}
_TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}
_cleaner = nh3.Cleaner(
    tags=_BLOCK_TAGS | _TABLE_TAGS | {"a", "em", "strong", "s", "code"},
    attributes={"a": {"href"}, "ol": {"start"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
)


@register.filter
def render_markdown(text: str | None) -> SafeString:
    """Render `text` without raw HTML or images, with headings from `h3` down. Text over budget stays unformatted."""
    text = text or ""
    try:
        tokens = _parse_markdown(text)
    except MarkdownTooComplexError:
        return SafeString(linebreaks(text, autoescape=True))
    headings = [token for token in tokens if token.type in ("heading_open", "heading_close")]
    top_level = min((int(token.tag[1]) for token in headings), default=0)
    for token in headings:
        token.tag = f"h{min(int(token.tag[1]) - top_level + 3, 6)}"
    return SafeString(_cleaner.clean(_parser.renderer.render(tokens, _parser.options, {})))


@register.filter
def format_timestamp(ms: int, estimated: bool = False) -> str:
    """Format `ms` as `12:34`, or as `~12:34` if `estimated`."""
    return content.format_timestamp(ms, estimated=estimated)


@register.filter
def format_seconds(ms: int) -> str:
    """Format `ms` for `?t=`. The fraction distinguishes turns that start in the same second."""
    seconds, milliseconds = divmod(ms, 1000)
    return f"{seconds}.{f'{milliseconds:03}'.rstrip('0') or 0}"


@register.filter
def format_duration(ms: int) -> str:
    """Format `ms` as `1 h 5 min`, rounded up to the minute."""
    hours, minutes = divmod(ceil(ms / 60_000), 60)
    template_string = gettext("%(hours)d h %(minutes)d min") if hours else gettext("%(minutes)d min")
    return template_string % {"hours": hours, "minutes": minutes}
