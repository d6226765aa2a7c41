"""Iteration over a text file's non-blank lines, and the samples that format detection uses."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from meetings.transcripts.parsers.errors import ParseWarnings, build_limit_error
from meetings.transcripts.parsers.markup import strip_markdown

MAX_LINES = 2_000_000
SAMPLE_CHARS = 50_000
_SAMPLE_LINES = 400
_NONBLANK_LINE = re.compile(r"\S.*")
_MARKDOWN_HINT = re.compile(r"^(?:#{1,6} +\S|[^*\n]{0,60}+\*\*[^\s*][^*\n]{0,200}+\*\*)", re.MULTILINE)
_HORIZONTAL_RULE = re.compile(r"[-=*_]{3}[-=*_ ]*+")
_HEADING_MARKER = re.compile(r"#{1,6}(?: ++|\Z)")
_LIST_MARKER = re.compile(r"[-*+>] ++")


class Line(NamedTuple):
    number: int
    text: str
    follows_blank: bool = False
    is_heading: bool = False


def iter_raw_lines(text: str, start_offset: int = 0) -> Iterator[Line]:
    line_number, offset = 1, 0
    for index, match in enumerate(_NONBLANK_LINE.finditer(text, start_offset)):
        if index == MAX_LINES:
            raise build_limit_error(f"{MAX_LINES:,} lines")
        newline_count = text.count("\n", offset, match.start())
        line_number, offset = line_number + newline_count, match.end()
        yield Line(line_number, match[0].rstrip(), newline_count != 1)


def get_sample_text(text: str) -> str:
    return text.lstrip()[:SAMPLE_CHARS]


def is_markdown(text: str) -> bool:
    return _MARKDOWN_HINT.search(get_sample_text(text)) is not None


def iter_plain_lines(text: str) -> Iterator[Line]:
    """Yield the non-blank lines, without horizontal rules and, if `text` is Markdown, without its markup."""
    has_markdown = is_markdown(text)
    for line in iter_raw_lines(text):
        if _HORIZONTAL_RULE.fullmatch(line.text):
            continue
        if has_markdown:
            heading = _HEADING_MARKER.match(line.text)
            marker = heading or _LIST_MARKER.match(line.text)
            plain_text = strip_markdown(line.text[marker.end() if marker else 0 :]).strip()
            line = Line(line.number, plain_text, line.follows_blank or bool(marker), bool(heading))
        if line.text:
            yield line


def list_sample_lines(text: str) -> list[Line]:
    return list(islice(iter_plain_lines(get_sample_text(text)), _SAMPLE_LINES))


def list_lines_without_notices(text: str, is_notice: Callable[[str], object], warnings: ParseWarnings) -> list[Line]:
    """List the plain lines, except the notices that the exporting tool inserted, which are added to `warnings`."""
    lines = []
    for line in iter_plain_lines(text):
        if is_notice(line.text):
            warnings.add(line.number, "The tool's own notice was left out.")
        else:
            lines.append(line)
    return lines
