"""Detection of speakers from voice tags, `Name: text` labels and `(Name)` lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.errors import validate_raw_turn_count
from meetings.transcripts.parsers.markup import VOICE_TAG, unescape_entities

# The exporters' label for a turn without a speaker, which would otherwise inherit the previous speaker.
NO_SPEAKER_LABEL = "(no speaker)"
_MAX_ESCAPED_NAME_CHARS = MAX_NAME_CHARS * len("&#65306;")
_LABEL = re.compile(
    rf"^[^\S\n]*+(?:(?:-|>>) )?+((?:[^:：\n]|:(?=\S)){{1,{_MAX_ESCAPED_NAME_CHARS}}})(?::(?!\S)|：)",
    re.MULTILINE,
)
_NON_SPEAKER_LABELS = {"action item", "agenda", "decision", "note", "reminder", "todo", "warning"}
MAX_RARE_NAME_WORDS = 5
# The share of lines from which a property counts as part of the file's layout.
NEARLY_ALL_SHARE = 0.75
# In Google Meet's captions, a line with a dash separates two speakers and `()` means no speaker.
_NAME_LINE = re.compile(rf"^(?:-[^\S\n]*+\n\s{{0,9}}+)?\((.{{0,{MAX_NAME_CHARS}}})\)[^\S\n]*+$", re.MULTILINE)
_SOUND_EFFECT = re.compile(
    r"(?:laugh|applau|music|sigh|cough|inaudible|silence|crosstalk|cheer|whisper)[a-z]*", re.IGNORECASE
)
_NAME_PARTICLES = {"al", "bin", "da", "de", "del", "den", "der", "di", "du", "el", "la", "le", "van", "von"}


def split_speaker_label(text: str) -> tuple[str, str]:
    """Split `Name: text` into the name, still escaped, and the text. The name is empty if there is no label."""
    match = _LABEL.match(text) if ":" in text or "：" in text else None
    name = match[1].strip() if match else ""
    if match and name and name.casefold() not in _NON_SPEAKER_LABELS and len(unescape_entities(name)) <= MAX_NAME_CHARS:
        return name, text[match.end() :]
    return "", text


def is_capitalized_name(name: str) -> bool:
    """Return whether `name` is short and title-cased. This is weak evidence, for names that occur only once."""
    words = name.partition("(")[0].split(maxsplit=MAX_RARE_NAME_WORDS)
    return len(words) <= MAX_RARE_NAME_WORDS and all(word in _NAME_PARTICLES or not word[0].islower() for word in words)


def is_name_list(texts: Sequence[str]) -> bool:
    """Return whether the unlabelled `texts` are speaker names: short, not sentences, and recurring."""
    distinct = set(texts)
    if not all(0 < len(text) <= 80 and text.count(" ") < 8 and text[-1] not in "?!,。" for text in distinct):
        return False
    if sum(text.endswith(".") for text in distinct) * 2 > len(distinct):
        return False
    mostly_capitalized = sum(map(is_capitalized_name, distinct)) * 2 > len(distinct)
    return len(distinct) * 2 <= len(texts) or (mostly_capitalized and len(distinct) < len(texts))


def detect_speaker_labels(texts: Sequence[str]) -> set[str]:
    """Return the labels in `texts` that are speakers, judged by frequency because a name can have any form."""
    labels = [split_speaker_label(text) for text in texts]
    counts = Counter(name for name, rest in labels if name and rest)
    if counts.total() == len(texts):
        return set(counts)
    mostly_labelled = counts.total() * 2 > len(texts)
    names = {name for name, count in counts.items() if count > 1}
    # Otter labels only the first cue of each turn, so the file's first cue has a label and labels recur.
    first_label = labels[0][0]
    labels_recur = first_label in names or len(names) > 1 or counts.total() >= len(texts) / 4
    labelled_per_turn = first_label and counts.total() > 1 and labels_recur
    if not (mostly_labelled or labelled_per_turn):
        return set()
    # A label that occurs once may be ordinary words before a colon, especially in mid-sentence.
    nearly_all_labelled = counts.total() >= NEARLY_ALL_SHARE * len(texts)
    for previous_text, (name, _) in zip([".", *texts], labels, strict=False):
        starts_turn = nearly_all_labelled or has_sentence_end(previous_text)
        if name in counts and len(name.split()) <= MAX_RARE_NAME_WORDS and starts_turn:
            names.add(name)
    return names


def convert_cues_to_turns(cues: list[Utterance], *, inherit_speaker: bool) -> list[Utterance]:
    """Convert `cues`, emptying that list to halve peak memory.

    With `inherit_speaker`, a cue without a label has the previous cue's speaker.
    """
    has_voice_tags = any(VOICE_TAG.search(cue.text) for cue in cues)
    has_name_lines = not has_voice_tags and _has_name_lines(cues)
    names = set() if has_voice_tags or has_name_lines else detect_speaker_labels([cue.text for cue in cues])
    turns: list[Utterance] = []
    speaker, unescape_name = "", cache(unescape_entities)
    cues.reverse()
    while cues:
        cue = cues.pop()
        markers: Iterable[re.Match[str]] = VOICE_TAG.finditer(cue.text)
        if has_name_lines:
            markers = (match for match in _NAME_LINE.finditer(cue.text) if not _SOUND_EFFECT.fullmatch(match[1]))
        elif names:
            markers = (match for match in _LABEL.finditer(cue.text) if match[1].strip() in names)
        for name, text in _split_at_speakers(cue.text, markers):
            if name is not None or has_voice_tags or not (inherit_speaker or has_name_lines):
                speaker = "" if not name or (names and name == NO_SPEAKER_LABEL) else unescape_name(name)
            turns.append(Utterance(speaker, cue.start_ms, cue.end_ms, unescape_entities(text), cue.estimated))
            validate_raw_turn_count(len(turns))
    return turns


def _has_name_lines(cues: Sequence[Utterance]) -> bool:
    matches = [match for cue in cues if (match := _NAME_LINE.match(cue.text)) and match.end() < len(cue.text)]
    names = [match[1] for match in matches if not _SOUND_EFFECT.fullmatch(match[1])]
    names_recur = len(set(names)) < len(names)
    named_per_turn = names_recur and bool(_NAME_LINE.match(cues[0].text)) and all(map(is_capitalized_name, names))
    return named_per_turn or len(names) * 2 > len(cues)


def has_sentence_end(text: str) -> bool:
    return not text[-1:].isalnum() and not text.endswith(",")


def _split_at_speakers(text: str, markers: Iterable[re.Match[str]]) -> Iterator[tuple[str | None, str]]:
    """Split `text` at `markers`, whose first group is a name. The text before the first marker has the name None."""
    name, start = None, 0
    for marker in markers:
        if marker.start():
            yield name, text[start : marker.start()]
        name, start = marker[1].strip(), marker.end()
    yield name, text[start:]
