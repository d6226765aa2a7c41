"""Parser for Zoom's chat files: cloud chats, with recording offsets, and local chats, with wall-clock times."""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import StringIO
from itertools import islice
from typing import NamedTuple

from django.utils.translation import gettext_noop
from pydantic_core import to_json

from audinote_common.exceptions import ServiceError
from meetings.text import normalize_line, truncate_text
from meetings.transcripts.constants import DAY_MS, MAX_NAME_CHARS
from meetings.transcripts.parsers.errors import ParseWarnings
from meetings.transcripts.parsers.normalization import normalize_transcript_text
from meetings.transcripts.parsers.timestamps import parse_time_ms

MAX_MESSAGES = 50_000
# Twice Zoom's own limit. Longer text is split, so that any one message fits a tool result.
MAX_MESSAGE_CHARS = 8_192
MAX_QUOTE_CHARS = 100
_DETECTION_CHARS = 10_000

_TIME = r"(?P<time>\d{1,2}:[0-5]\d:[0-5]\d(?: ?[AP]M)?)"
_CLOUD_HEADER = re.compile(rf" *+{_TIME}\t(?P<names>[^\t]{{0,600}}):(?:\t| *$)")
# The word for "From" in each language, and its words for "to". Chinese may omit the former.
_PREPOSITIONS = {
    "from": "to",
    "von": "an",
    "de": "à|a|para",
    "da": "a",
    "van": "aan|naar",
    "開始": "に",
    "从": "对",
    "": "对",
}
_LOCAL_HEADER = re.compile(
    rf"(?P<indent>\s*+)(?:\d{{4}}-\d\d-\d\d )?{_TIME}(?P<gap>\s++)"
    rf"(?P<from>(?:{'|'.join(filter(None, _PREPOSITIONS))})(?=\s)|(?=.{{1,200}} 对 ))\s*+"
    r"(?P<names>.{1,600}?)(?: : |\s?:\s*+$|(?<=Everyone): |(?<=\)): (?!.*:\s*$))",
    re.IGNORECASE,
)
_LINE_START = rf"^(?:\d{{4}}-\d\d-\d\d )?{_TIME}"
# The structure of a local header in any language: three or more words above tab-indented text, or the inline
# layout, with four or more words or a tab and a space after the time.
_ANY_LOCAL_HEADER = re.compile(
    _LINE_START + r"(?:[ \t]++(?P<block>(?:\S++ ++){2}[^\t\n]{1,600})[:\uff1a] *\n\t"
    r"|(?:\t +| ++(?=(?:[^\s:]++ ++){4}))(?P<inline>[^\t\n]{1,600}?) [:\uff1a] )",
    re.MULTILINE,
)
_PUBLIC_RECIPIENTS = (
    r"everyone(?: in (?:the )?meeting)?|all(?: panelists and attendees| participants)?"
    r"|alle|tout le monde|todos|tutti|iedereen|全員|所有人"
)
_DIRECT_MARKER = re.compile(r"\((?:direct message|privately)\) ?:", re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")

# Each sender's client writes reactions and replies in its own language, so one file mixes them.
_EMOJI = r"(?:[#*\d]\ufe0f?\u20e3|[©®\u200d\u203c-\u2bff\u3030\u303d\u3297\u3299\ufe0f\U0001f000-\U000e007f]){1,20}"
_REACTION = re.compile(
    "|".join(
        template.format(emoji=f'"?(?:{_EMOJI}|:[\\w-]{{1,50}}:)"?')
        for template in (
            "Reacted to .* with {emoji}",
            'Removed an? {emoji} (?:reaction )?from ".*"',
            'Heeft gereageerd op ".*" met {emoji}',
            'Hat auf ".*" mit {emoji} reagiert',
            'A réagi à ".*" avec {emoji}',
            'Se ha reaccionado a ".*" con {emoji}',
            'Reagiu a ".*" com {emoji}',
            'Ha reagito a ".*" con {emoji}',
            '已使用{emoji}回应".*"',
        )
    ),
    re.DOTALL,
)
_REPLY_START = re.compile(
    r'(?:Replying to|Antwoord verzenden naar|Antwort(?:en)? auf|Répondre à|Respondiendo a|Respondendo a) "'
)
_QUOTE_END = re.compile(r'" *+\n(?:[ \t]*+\n)*+(?: (?! ))?')
_QUOTE_KEY_CHARS = 10


class ParsedMessage(NamedTuple):
    # From the recording's start or, in a wall-clock chat, from the midnight before the first message.
    time_ms: int
    author: str
    text: str
    reply_to_text: str = ""
    reply_to_author: str = ""


@dataclass
class ParsedChat:
    wall_clock: bool
    messages: list[ParsedMessage] = field(default_factory=list)
    reaction_count: int = 0
    direct_message_count: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        """A digest of the messages, whatever the file's name or encoding. Empty if there are none."""
        rows = [(message.time_ms, message.author, message.text) for message in self.messages]
        return hashlib.sha256(to_json(["chat", rows])).hexdigest() if rows else ""


class _Header(NamedTuple):
    time_ms: int
    author: str
    is_direct: bool
    # The text after the header on the same line.
    text: str
    # The prefix to remove from the following lines.
    indent: str = ""


def _parse_cloud_header(line: str) -> _Header | None:
    if not (match := _CLOUD_HEADER.match(line)):
        return None
    is_direct = bool(_DIRECT_MARKER.search(match[0]))
    return _Header(parse_time_ms(match["time"]) or 0, match["names"], is_direct, line[match.end() :])


def _parse_local_header(line: str) -> _Header | None:
    """Parse a local header. The message is direct unless its recipient is known to mean everyone."""
    if not (match := _LOCAL_HEADER.match(line)):
        return None
    names, text = normalize_line(match["names"]), line[match.end() :]
    preposition = f" (?:{_PREPOSITIONS[match['from'].casefold()]}) "
    public = re.fullmatch(f"(.+){preposition}(?:{_PUBLIC_RECIPIENTS})", names, re.IGNORECASE)
    # Only the inline layout, `From Ana : text`, may omit the recipient.
    has_recipient = not match[0].endswith(" : ") or bool(re.search(preposition, names, re.IGNORECASE))
    is_direct = not public and (has_recipient or bool(_DIRECT_MARKER.search(line)))
    indent = "" if text else match["indent"] + "\t"
    return _Header(parse_time_ms(match["time"]) or 0, public[1] if public else names, is_direct, text, indent)


def _normalize_chat(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("", normalize_transcript_text(text).replace("\u2028", "\n"))


def _detect_wall_clock(text: str) -> bool | None:
    """Return True if normalized `text` is a local chat, False if it is a cloud chat, and None otherwise."""
    for line in islice(filter(str.strip, text[:_DETECTION_CHARS].split("\n")), 3):
        # A cloud chat's first author may be "Van Dam", whose name starts like a local header.
        if (cloud := _CLOUD_HEADER.match(line)) and cloud[0].endswith("\t") and " : " not in cloud[0]:
            return False
        if (match := _LOCAL_HEADER.match(line)) and (header := _parse_local_header(line)):
            # A caption such as "10:00:02 From my side:" has no tab, public recipient or direct-message marker.
            has_public_recipient = header.author != normalize_line(match["names"])
            has_direct_layout = header.is_direct and (match["names"].endswith(")") or f"{line}\n\t" in text)
            if "\t" in match["gap"] or has_public_recipient or has_direct_layout:
                return True
        if cloud:
            return False
        if re.match(r"\W*\d+:\d\d", line):
            break
    return None


def _has_local_structure(text: str) -> bool:
    """Return whether most timed lines of normalized `text` are local headers that share a word, such as "From"."""
    head = text[:_DETECTION_CHARS]
    word_sets = [set((match["block"] or match["inline"]).split()) for match in _ANY_LOCAL_HEADER.finditer(head)]
    timed_line_count = len(re.findall(_LINE_START, head, re.MULTILINE))
    return 2 * len(word_sets) > timed_line_count and bool(set.intersection(*word_sets))


def is_chat(text: str) -> bool:
    """Return whether `text` starts like a Zoom chat. A title of up to two lines may precede the first message."""
    head = _normalize_chat(text[:_DETECTION_CHARS])
    return _detect_wall_clock(head) is not None or _has_local_structure(head)


def _split_messages(text: str, wall_clock: bool, warnings: ParseWarnings) -> Iterator[tuple[_Header, str]]:
    """Yield each header with its text, which runs up to the next header."""
    parse_header = _parse_local_header if wall_clock else _parse_cloud_header
    header: _Header | None = None
    body = StringIO()
    for line_number, line in enumerate(StringIO(text), 1):
        line = line.rstrip("\n")
        next_header = parse_header(line)
        if not next_header and header and header.indent and _ANY_LOCAL_HEADER.match(f"{line}\n\t"):
            # A message's own lines are indented, so this is a header whose recipient is unknown.
            next_header = header._replace(is_direct=True)
        if next_header:
            if header:
                yield header, body.getvalue()
            header, body = next_header, StringIO()
            body.write(header.text.rstrip())
        elif header:
            body.write("\n" + line.removeprefix(header.indent).rstrip())
        elif line.strip():
            warnings.add(line_number, "The text before the first chat message was left out.")
    if header:
        yield header, body.getvalue()


def _trim_blank_lines(text: str) -> str:
    """Keep the first line's indentation only if more lines follow, as in pasted code."""
    text = text.rstrip()
    text = text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]
    return text if "\n" in text else text.lstrip()


class _ReplyResolver:
    """Finds the author of the message that a reply quotes, either whole or truncated with an ellipsis."""

    def __init__(self) -> None:
        # Bounded, so that a chat of similar messages is still parsed in linear time.
        self._messages: defaultdict[str, deque[tuple[str, str]]] = defaultdict(lambda: deque(maxlen=50))

    def add_message(self, author: str, text: str) -> None:
        text = normalize_line(text)
        self._messages[text[:_QUOTE_KEY_CHARS]].appendleft((author, text))

    def find_author(self, quote: str) -> str:
        prefix = quote.removesuffix("...").removesuffix("…").rstrip()
        for author, text in self._messages.get(quote[:_QUOTE_KEY_CHARS], ()):
            if text == quote or (prefix != quote and text.startswith(prefix)):
                return author
        return ""

    def split_reply(self, text: str) -> tuple[str, str, str]:
        """Return the message's own text, the quoted text and the quoted author."""
        start = _REPLY_START.match(text)
        # The quoted text may itself have a line that ends in a quotation mark.
        ends = list(islice(_QUOTE_END.finditer(text, start.end()), 5)) if start else []
        if not start or not ends:
            return text, "", ""
        splits = [(text[end.end() :], normalize_line(text[start.end() : end.start()])) for end in ends]
        own_text, quote = next((split for split in splits if self.find_author(split[1])), splits[0])
        return _trim_blank_lines(own_text), truncate_text(quote, MAX_QUOTE_CHARS), self.find_author(quote)


def validate_chat_message_count(message_count: int) -> None:
    if message_count > MAX_MESSAGES:
        raise ServiceError("invalid_file", f"The chat is over the limit of {MAX_MESSAGES:,} messages.")


def parse_chat(text: str) -> ParsedChat:
    """Parse the public messages, and count the reactions and direct messages, which are left out.

    Raise `ServiceError` if `text` is not a chat, is in an unknown language or has over `MAX_MESSAGES` messages.
    """
    text = _normalize_chat(text)
    wall_clock = _detect_wall_clock(text)
    if not wall_clock and _has_local_structure(text):
        message = gettext_noop("This Zoom chat was left out, because its direct messages can't be identified.")
        raise ServiceError("invalid_file", message, "file")
    if wall_clock is None:
        raise ServiceError("invalid_file", "The file is not a Zoom chat.")
    chat, warnings, replies = ParsedChat(wall_clock), ParseWarnings(), _ReplyResolver()
    previous_ms = 0
    for header, body in _split_messages(text, wall_clock, warnings):
        body = _trim_blank_lines(body)
        if header.is_direct:
            chat.direct_message_count += 1
        elif _REACTION.fullmatch(body):
            chat.reaction_count += 1
        elif body:
            time_ms = header.time_ms
            if wall_clock and time_ms < previous_ms - DAY_MS // 2:
                time_ms += DAY_MS  # The call ran past midnight.
            previous_ms = time_ms
            author = truncate_text(normalize_line(header.author), MAX_NAME_CHARS)
            body, quote, quoted_author = replies.split_reply(body)
            replies.add_message(author, body)
            chat.messages += (
                ParsedMessage(time_ms, author, body[offset : offset + MAX_MESSAGE_CHARS], quote, quoted_author)
                for offset in range(0, len(body), MAX_MESSAGE_CHARS)
            )
            validate_chat_message_count(len(chat.messages))
    chat.warnings = warnings.format_messages()
    return chat
