"""Locating a quote in a transcript with `QuoteIndex`."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from meetings.summaries import content
from meetings.summaries.constants import MAX_QUOTE_CHARS
from meetings.summaries.content import Evidence, QuoteIndex, normalize_quote
from meetings.transcripts import tokenization
from meetings.transcripts.content import Utterance
from tests.support.library import LINES, build_turns


def build_index(*texts):
    return QuoteIndex(build_turns([("Ana", text) for text in texts]))


@pytest.mark.parametrize(
    ("text", "quote", "stored"),
    [
        ("Well, we ship on Friday.", "WE  SHIP,\non friday", "we ship on Friday"),
        ("Well, we ship on Friday.", "we ship on Friday.", "we ship on Friday."),
        ("¿Vamos mañana? Sí.", "¿Vamos mañana?", "¿Vamos mañana?"),
        ("I don’t e-mail them", '"dont email them"', "don’t e-mail them"),
        ("🎉 the café on Straße", unicodedata.normalize("NFD", "café on STRASSE"), "café on Straße"),
        ("Yarın İzmir için", "izmir için", "İzmir için"),
        ("เราจะลดงบประมาณการเดินทางครับ", "ลด งบประมาณ", "ลดงบประมาณ"),
        ("来週、予算を見直します。", "来週予算を", "来週、予算を"),
        ("我们决定下周发布新版本", "下周发布", "下周发布"),
    ],
)
def test_match_ignores_case_spacing_and_punctuation_and_keeps_the_original(text, quote, stored):
    assert build_index("First.", text).find(quote) == [Evidence(stored, 5000, "Ana", False)]


@pytest.mark.parametrize(
    ("text", "quote"),
    [
        ("we can't ship", "we can"),
        ("that is unapproved", "approved"),
        ("it costs 150", "costs 15"),
        ("it costs 1.5 million", "5 million"),
        ("it costs €15", "costs $15"),
        ("we will not ship", "we will ship"),
        ("we will not ship", "we will … ship"),
        ("a résumé", "a resume"),
        ("ผมกินข้าวแล้ว", "กินข่าว"),
        ("ผมกินข้าวแล้ว", "กินข้า"),
        ("Yes... no?", "..."),
        ("Yes", ""),
    ],
)
def test_different_or_partial_words_do_not_match(text, quote):
    assert build_index(text).find(quote) == build_index(text).find(quote, 0) == []


def test_quote_spanning_turns_has_the_first_turns_time():
    turns = [
        Utterance("A", 10, 20, "So we ship", True),
        Utterance("B", 20, 30, "…"),
        Utterance("B", 30, 40, "on May 1."),
    ]
    assert QuoteIndex(turns).find("we ship on may") == [Evidence("we ship … on May", 10, "A", True)]


def test_partial_word_match_does_not_hide_a_whole_word_match():
    assert [match.start_ms for match in build_index("a recap now", "a cap now", "a handicap now").find("cap now")] == [
        5000
    ]


@pytest.mark.parametrize(
    ("near_ms", "start_ms"),
    [(0, 0), (3000, 0), (5000, 5400), (5400, 5400), (12_000, 5400), (19_000, 20_000), (10**12, 20_000)],
)
def test_near_ms_selects_the_nearest_occurrence(near_ms, start_ms):
    spans = [(0, 5400), (5400, 9000), (20_000, 21_000)]
    index = QuoteIndex([Utterance("Ana", start, end, "Agreed, then.") for start, end in spans])
    assert len(index.find("agreed")) == 2
    assert [match.start_ms for match in index.find("agreed", near_ms)] == [start_ms]


def test_stored_quote_is_truncated():
    assert len(build_index("one" + " -" * 5000 + " two").find("one two")[0].quote) <= MAX_QUOTE_CHARS


WORDS = " ".join(text for _, text in LINES).split()


@given(st.data(), st.sampled_from([str.upper, str.lower, str.title]), st.sampled_from([" ", "", ", ", "\n—"]))
def test_any_consecutive_words_match_in_any_case_and_spacing(data, change_case, separator):
    start = data.draw(st.integers(0, len(WORDS) - 1))
    words = WORDS[start : data.draw(st.integers(start + 1, len(WORDS)))]
    matches = QuoteIndex(build_turns(LINES)).find(change_case(separator.join(words)), data.draw(st.integers(0, 30_000)))
    assert [normalize_quote(evidence.quote) for evidence in matches] == [normalize_quote("".join(words))]


@given(st.lists(st.text(max_size=12), max_size=4), st.text(max_size=3), st.none() | st.integers(0, 20_000))
def test_every_match_is_in_the_transcript(texts, quote, near_ms):
    for candidate in (quote, *texts):
        for evidence in build_index(*texts).find(candidate, near_ms):
            assert normalize_quote(evidence.quote) == normalize_quote(candidate)
            assert evidence.quote in " ".join(texts)
    assert all(build_index(*texts).find(text) for text in texts if normalize_quote(text))


def test_only_turns_with_a_match_are_split_into_words(monkeypatch):
    split_texts = []
    monkeypatch.setattr(
        content,
        "split_segments",
        lambda text, original=tokenization.split_segments: split_texts.append(text) or original(text),
    )
    index = build_index(*(f"banana bandana item {number} is agreed" for number in range(20_000)))
    assert all(len(index.find(f"item {number} is agreed")) == 1 for number in range(0, 20_000, 100))
    assert len(split_texts) == 200
    assert index.find("ana") == index.find("ana", 50_000_000) == []
    assert len(split_texts) < 200 + 3 * content.MAX_PARTIAL_WORD_MATCHES
