"""Word and sentence segmentation, and language detection."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meetings.transcripts.stopwords import detect_languages
from meetings.transcripts.tokenization import fold_word, split_segments, split_sentences, split_words


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"aZ9 .?'\n\0😀𠮷。の予ก", "Dr. ", "ครับ "])).map("".join))
def test_segments_and_sentences_concatenate_to_the_input(text):
    assert "".join(split_segments(text)) == text
    assert "".join(split_sentences(text)) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("😀 It’s 3.5 km, Zoë!", ["it's", "3.5", "km", "zoë"]),
        ("ระบบชำระเงิน", ["ระบบ", "ชำระ", "เงิน"]),
        ("来週の予算", ["来週", "の", "予算"]),
        ("我们讨论预算。", ["我们", "讨论", "预算"]),
        ("… __ —", []),
        ("half\ud83d pair", ["half", "pair"]),
    ],
)
def test_split_words_returns_folded_words_in_any_script(text, expected):
    assert split_words(text) == expected


@pytest.mark.parametrize(("first", "second"), [("Straße", "STRASSE"), ("ＡＰＩ", "api"), ("e\u0301", "é")])
def test_fold_word_normalizes_case_width_and_composition(first, second):
    assert fold_word(first) == fold_word(second)


@pytest.mark.parametrize(
    "expected",
    [
        ["Ask Dr. Okafor. ", "She knows."],
        ["Open shop.example/find?Page=2 now! ", "It loads."],
        ["予算を見直します。", "次は来週です。"],
        ["ระบบพร้อมแล้วครับ ", "เริ่มได้เลยค่ะ"],
    ],
)
def test_split_sentences_handles_abbreviations_urls_and_unspaced_scripts(expected):
    assert split_sentences("".join(expected)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "The seedlings will die if we leave them in the van over the weekend, and so will the ferns",
            ["en"],
        ),
        ("Wir haben die Lieferung noch nicht bekommen", ["de"]),
        ("Nous avons reçu la facture et elle est dans le dossier. We will pay it", ["fr", "en"]),
        ("Varaston katto vuotaa taas", []),
        ("", []),
    ],
)
def test_detect_languages_returns_languages_by_share(text, expected):
    assert detect_languages(Counter(split_words(text))) == expected
