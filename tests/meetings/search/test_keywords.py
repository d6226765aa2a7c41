"""Keyword matching: tokenization, stemming, typos, phrases and highlights, in any script."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meetings.search import analysis
from meetings.search.passages import MAX_LINE_CHARS, MAX_PASSAGE_CHARS, SourceRow, split_passages
from meetings.search.services import SearchRequest, search_meetings
from tests.support.library import add_meeting

TEXTS = {
    "travel": "The travel budget follows the forecast, said Kowalski at the café.",
    "code": "We don't write C++ for release 3.5 because Will prefers Rust.",
    "grade": "She will get a C for release 3 or 5.",
    "tokyo": "来週は東京都庁で補正予算について話します。",
    "china": "我们明天讨论市场预算和招聘计划。",
    "thai": "คุณสมชายบอกว่างบประมาณปีหน้าจะเพิ่มขึ้นตามแผน",
    "rice": "วันนี้เรากินข้าวที่โรงอาหาร",
    "news": "ฉันอ่านข่าวเรื่องเสื้อสีขาว",
    "korea": "우리는 예산을 검토했습니다.",
    "german": "Wir haben die Rechnungen für die Straße noch nicht bezahlt, und das ist ein Problem.",
    "french": "Nous avons parlé de l'équipe et des chevaux avec le directeur.",
    "russia": "Мы уже обсудили это с нашими клиентами, и она ещё не видела ёлку.",
    "hindi": "हमने बजट पर किताब लिखी।",
}


def create_library(owner):
    """Add a meeting for each of `TEXTS`. Its title is a number, so that no query matches the title."""
    for number, (name, text) in enumerate(TEXTS.items()):
        add_meeting(owner, f"{number}", [("Siobhan Adeyemi" if name == "travel" else "Kai", text)])


def get_text_names(titles):
    return {list(TEXTS)[int(title)] for title in titles}


def test_words_match_across_inflection_order_and_script(owner, searcher):
    create_library(owner)
    for query, expected in {
        "budget travel": "travel",
        "forecasts": "travel",
        "cafe": "travel",
        "CAFÉ": "travel",
        "ｂｕｄｇｅｔ": "travel",
        "Kowalski's": "travel",
        "adeyemi": "travel",
        "budget AND travel": "travel",
        "don't": "code",
        "don’t": "code",
        "C++": "code",
        "3.5": "code",
        "Will": "code",
        "予算": "tokyo",
        "東京都": "tokyo",
        "预算": "china",
        "งบประมาณ": "thai",
        "สมชาย": "thai",
        "ข้าว": "rice",
        "ข่าว": "news",
        "예산": "korea",
        "Rechnung": "german",
        "strasse": "german",
        "equipe": "french",
        "клиент": "russia",
        "елку": "russia",
        "किताब": "hindi",
    }.items():
        assert (
            get_text_names(searcher.search_titles(query)) == get_text_names(searcher.list_titles(query)) == {expected}
        ), query


def test_special_characters_neither_fail_nor_match_everything(owner, searcher):
    create_library(owner)
    for query in ["%", "_", "*", '"', '""', "AND", "a:b", "title:*", "(", "\\", "😀", "ตา", "कातिब", "zeppelin"]:
        assert searcher.list_titles(query) == [], query
        assert len(searcher.search_titles(query)) <= (query == "a:b"), query
        assert searcher.search(query)["searched"]["meetings"] == len(TEXTS)


def test_one_typo_is_tolerated_in_a_name_or_long_word(owner, searcher):
    create_library(owner)
    for query in ["Kovalski", "kowlaski", "Shiobhan", "Adeyem", "forcast"]:
        assert get_text_names(searcher.search_titles(query)) == {"travel"}, query
    for query in ['"Kovalski"', "Kovalsko", "gravel", "cave"]:
        assert searcher.search_titles(query) == [], query
    add_meeting(owner, "exact", [("Kai", "Ask Kovalski.")])
    assert searcher.search_titles("Kovalski") == ["exact"]


def test_quoted_phrase_requires_an_exact_match(owner, searcher):
    add_meeting(owner, "one", [("Ana", "We cut the Travel"), ("Ana", "budget, and hired.")])
    add_meeting(owner, "two", [("Ana", "The budget for travel, and the travel budgets.")])
    add_meeting(owner, "three", [("Ana", "Then comes travel"), ("Ben", "Budget first!")])
    assert searcher.search_titles('"travel budget"') == searcher.search_titles("“travel budget” zeppelin") == ["one"]
    assert searcher.list_titles('"travel budget"') == searcher.search_titles('"cut the" "hired"') == ["one"]
    assert searcher.search_titles('"budgets"') == ["two"]
    assert searcher.search_titles('"travel budget" "first"') == []


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("forecasts cafe", "😀 The Forecast is at the café.", ["Forecast", "café"]),
        ('"travel budget"', "Travel is in the travel budget.", ["travel", "budget"]),
        ("งบประมาณ", "เรื่องงบประมาณปีหน้า", ["งบประมาณ"]),
        ("東京都", "東京都庁で", ["東京都"]),
        ("travel bud", "The travel budget.", ["travel", "budget"]),
    ],
)
def test_highlights_cover_matched_words_and_a_final_prefix(owner, access, query, text, expected):
    add_meeting(owner, "one", [("Ana", text)])
    (meeting,) = search_meetings(access, SearchRequest(query, prefix=True, highlight=True)).meetings
    (match,) = meeting.matches
    assert [match.text[start:end] for start, end in match.highlights] == expected


mixed_script_text = st.text(
    st.sampled_from([*"ab Z9'’\".+#:\n", *"éßİﷺ½ｶﾞ予の한กำ้่เ", "\u0301", "\u064b", "😀"]), max_size=40
)


@settings(max_examples=80)
@given(query=mixed_script_text | st.text(max_size=20).filter(lambda text: "\x00" not in text))
def test_arbitrary_query_returns_a_result(meeting, searcher, query):
    assert searcher.search(query)["searched"]["meetings"] == 1
    assert len(searcher.list_titles(query)) <= 1


@settings(max_examples=40)
@given(text=mixed_script_text.filter(lambda text: '"' not in text and analysis.tokenize(text)))
def test_any_indexed_text_matches_itself_as_a_phrase(owner, searcher, text):
    meeting = add_meeting(owner, "one", [("Ana", text)])
    assert searcher.search_titles(f'"{text}"', meeting_id=meeting.pk) == ["one"]


@settings(max_examples=60)
@given(texts=st.lists(st.tuples(mixed_script_text, st.integers(1, 90)), max_size=8))
def test_passages_partition_the_text_within_size_limits(texts):
    rows = [SourceRow("transcript", row, text * repeat_count) for row, (text, repeat_count) in enumerate(texts)]
    passages = list(split_passages(rows))
    lines = [line.text for passage in passages for line in passage]
    assert "".join(lines) == "".join(row.text for row in rows)
    assert all(0 < len(line) <= MAX_LINE_CHARS for line in lines)
    assert all(sum(len(line.text) for line in passage) <= MAX_PASSAGE_CHARS for passage in passages)
    assert all(
        analysis.tokenize(line) == [token for token, _, _ in analysis.tokenize_with_offsets(line)] for line in lines
    )
