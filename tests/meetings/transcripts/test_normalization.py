"""Normalizing turns before storage."""

import pytest

from audinote_common.exceptions import ServiceError
from meetings.transcripts.constants import MAX_NAME_CHARS, MAX_SPEAKERS, MAX_TIME_MS, MAX_TURN_CHARS, MAX_TURNS
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.normalization import normalize_turns


def test_turns_are_cleaned_and_sorted_stably():
    turns = [
        Utterance(" Zoe\n", 5, 1, "one\n\t two\x00\ud800"),
        Utterance("Ana", 5, 9, "three"),
        Utterance("Ana", 1, 2, " \x00 "),
        Utterance("", -3, 2, "first"),
    ]
    assert normalize_turns(turns) == [Utterance("", 0, 2, "first"), Utterance("Zoe", 5, 5, "one two\ufffd"), turns[1]]


@pytest.mark.parametrize(("word", "space"), [("budget", " "), ("予算", "")])
def test_a_long_turn_is_split(word, space):
    text = space.join([word] * (MAX_TURN_CHARS + 1))
    parts = normalize_turns([Utterance("Ana", 1000, 9000, text)])
    assert space.join(part.text for part in parts) == text
    assert all(part.estimated and len(part.text) <= MAX_TURN_CHARS for part in parts)
    assert [part.start_ms for part in parts] + [9000] == [1000] + [part.end_ms for part in parts]
    assert normalize_turns(parts) == parts


@pytest.mark.parametrize(
    ("turns", "limit"),
    [
        ([Utterance("", 0, 0, "a")] * (MAX_TURNS + 1), "200,000 turns"),
        ([Utterance(str(n), 0, 0, "a") for n in range(MAX_SPEAKERS + 1)], "1,000 speakers"),
        ([Utterance("a" * (MAX_NAME_CHARS + 1), 0, 0, "a")], "200 characters"),
        ([Utterance("", MAX_TIME_MS + 1, 0, "a")], "596 hours"),
    ],
)
def test_limit_error_names_the_exceeded_limit(turns, limit):
    with pytest.raises(ServiceError, match=limit):
        normalize_turns(turns)
