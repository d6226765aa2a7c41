"""The built-in extractive summary. Every meeting and person here is fictional."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meetings.summaries.backends.extractive import MAX_EXTRACT_CHARS, NO_PASSAGES_TEXT, extract_summary
from meetings.summaries.constants import BUILT_IN_NOTICE
from meetings.transcripts.content import Utterance, format_timestamp

BULLET = re.compile(r"- \[(~?[\d:]+)\](?: (.*?):)? “(.*)”")

BAKERY = [
    "Okay, um, hello everyone.",
    "The delivery van broke down twice in March, so wholesale orders arrived late.",
    "Yeah, yeah.",
    "Leasing a second delivery van costs less than the refunds on wholesale orders.",
    "Thanks Imre. Imre, um, you know, that is it.",
    "The sourdough oven needs a new thermostat before the summer market.",
    "A thermostat for the sourdough oven takes three weeks to arrive, Imre.",
    "Imre can drive both delivery vans.",
]
THAI = [
    "สวัสดีครับ วันนี้เราจะคุยเรื่องระบบชำระเงินของร้านครับ",
    "ค่ะ ระบบชำระเงินล่มสองครั้งเมื่อสัปดาห์ก่อน ลูกค้าจ่ายด้วยบัตรเครดิตไม่ได้ค่ะ",
    "อืม ครับ",
    "ลูกค้าที่ใช้บัตรเครดิตมีประมาณครึ่งหนึ่ง เราต้องเพิ่มงบประมาณสำหรับเซิร์ฟเวอร์สำรองค่ะ",
    "งบประมาณของเซิร์ฟเวอร์สำรองต้องรอฝ่ายบัญชีอนุมัติครับ",
]
JAPANESE = [
    "えーと、はい、よろしくお願いします。",
    "在庫管理のシステムが古くて、倉庫の数字が毎週ずれていると思います。",
    "なるほど。",
    "在庫管理を新しくするには、予算が三百万円ほど必要だと思います。予算は来月の役員会で決まります。",
    "倉庫のスタッフには、移行の前に研修を受けてもらいたいと思います。",
]
CHINESE = [
    "嗯，好的，大家好。",
    "我们的数据库迁移已经推迟了两个星期，因为测试环境不稳定。",
    "测试环境的服务器太旧了，数据库迁移需要新的预算。",
    "那我们下周把预算交给财务部门。",
]
GERMAN = [
    "Ja, also, wir haben die Heizung im Lager noch nicht repariert.",
    "Die Heizung ist alt, und das Angebot für die Wärmepumpe ist schon da.",
    "Wenn wir das Angebot annehmen, ist die Wärmepumpe im Oktober im Lager.",
]
FRENCH = [
    "Alors, euh, la base de données est trop lente pour l'équipe de vente.",
    "Nous avons copié la base de données sur un serveur plus rapide.",
    "Le serveur sera prêt pour l'équipe lundi.",
]
FINNISH = [  # No list of function words.
    "No niin, se on nyt niin että varaston katto vuotaa taas.",
    "Joo, ja se katto on korjattava kun urakoitsija on vapaa.",
    "Se urakoitsija on vapaa ensi viikolla, ja se on hyvä.",
]


def build_turns(lines, speakers=("Imre Vantongeren", "Oyelaran Whitlock")):
    return [Utterance(speakers[i % len(speakers)], i * 5_000, i * 5_000 + 4_500, line) for i, line in enumerate(lines)]


def unescape(text):
    return re.sub(r"\\(.)", r"\1", text)


def extract_quotes(turns):
    """Return each bullet's time, speaker and quote, unescaped."""
    body = extract_summary(turns).text.removeprefix(f"{BUILT_IN_NOTICE}\n\n")
    lines = [] if body == NO_PASSAGES_TEXT else body.split("\n")
    return [tuple(map(unescape, BULLET.fullmatch(line).groups(""))) for line in lines]


def test_summary_starts_with_the_notice_and_quotes_each_subject():
    first, _, *bullets = extract_summary(build_turns(BAKERY)).text.split("\n")
    assert first.startswith("Extractive summary")
    assert "No decisions or to-dos" in first
    assert len(bullets) == 2
    assert "delivery van" in bullets[0]
    assert "sourdough oven" in bullets[1]


def test_topics_exclude_names_fillers_and_duplicates():
    topics = extract_summary(build_turns(BAKERY)).topics
    assert topics[0] == "delivery van"
    assert {"sourdough oven", "wholesale orders", "thermostat"} <= set(topics)
    assert not re.search(r"imre|yeah|\bum\b|van", " ".join(topics[1:]), re.IGNORECASE)


@pytest.mark.parametrize(
    ("lines", "expected", "excluded_pattern"),
    [
        (THAI, {"ระบบชำระเงิน", "บัตรเครดิต", "งบประมาณ"}, "ครับ|ค่ะ|เรา"),
        (JAPANESE, {"在庫管理", "予算", "倉庫"}, "思い|ます"),
        (CHINESE, {"数据库迁移", "测试环境", "预算"}, "我们|的"),
        (GERMAN, {"Heizung", "Wärmepumpe"}, r"\b(die|das|wir|ist)\b"),
        (FRENCH, {"base de données", "serveur"}, r"\b(pour|la|euh)\b"),
        (FINNISH, {"katto", "urakoitsija"}, r"\b(se|on|niin)\b"),
    ],
    ids=["thai", "japanese", "chinese", "german", "french", "finnish"],
)
def test_topics_and_quotes_are_extracted_in_other_languages(lines, expected, excluded_pattern):
    topics = extract_summary(build_turns(lines)).topics
    assert expected <= set(topics)
    assert not re.search(excluded_pattern, " ".join(topics))
    bullets = extract_quotes(build_turns(lines))
    assert len(bullets) == 2
    assert all(any(quote in line for line in lines) for _, _, quote in bullets)


@st.composite
def transcripts(draw):
    pieces = [*BAKERY, *THAI, *JAPANESE, *"😀𠮷*_<[\\\n,", "kiln glaze", "Mm-hmm.", "釉薬" * 90, "x" * 300]
    text = st.tuples(st.sampled_from(["", " "]), st.lists(st.sampled_from(pieces), max_size=8))
    turn = st.tuples(st.sampled_from(["", "Imre", "*Oyelaran*"]), st.integers(1, 6), text, st.booleans())
    turns, start = [], 0
    for speaker, seconds, (separator, fragments), estimated in draw(st.lists(turn, max_size=12)):
        start += seconds * 1_000
        turns.append(Utterance(speaker, start, start + 1_000, separator.join(fragments), estimated))
    return turns


@settings(derandomize=True, deadline=None, database=None)
@given(transcripts())
def test_every_quote_has_its_turns_speaker_and_time(turns):
    times = [format_timestamp(turn.start_ms, estimated=turn.estimated) for turn in turns]
    indexes = []
    for time, speaker, quote in extract_quotes(turns):
        indexes.append(index := times.index(time))
        assert turns[index].speaker == speaker
        texts = [" ".join(turn.text.split()) for turn in turns[index:] if turn.speaker == speaker]
        assert 0 <= " ".join(filter(None, texts)).find(quote.strip("…")) < len(texts[0])
    assert indexes == sorted(indexes)


def test_sentence_split_over_cues_is_quoted_whole_with_its_first_time():
    cues = [
        "Hello.",
        "Right. The ferry timetable",
        "changes in April because",
        "the harbour is being dredged.",
    ]
    assert extract_quotes(build_turns(cues, [""])) == [
        ("00:05", "", "The ferry timetable changes in April because the harbour is being dredged.")
    ]


def test_backchannel_does_not_split_a_sentence():
    turns = [
        Utterance("Imre", 0, 2_000, "The ferry timetable changes"),
        Utterance("Oyelaran", 2_000, 2_400, "Mm-hmm."),
        Utterance("Imre", 2_400, 4_000, "when the harbour is dredged."),
    ]
    assert extract_quotes(turns) == [("00:00", "Imre", "The ferry timetable changes when the harbour is dredged.")]


def test_unpunctuated_captions_are_split_between_words_with_an_ellipsis():
    words = re.sub(r"[.,]", "", " ".join(BAKERY)).lower().split()
    cues = [" ".join(words[i : i + 6]) for i in range(0, len(words), 6)]
    (_, _, first), (_, _, second) = extract_quotes(build_turns(cues, [""]))
    assert first.endswith("…")
    assert second.startswith("…")
    assert all(f" {quote.strip('…')} " in f" {' '.join(words)} " for quote in (first, second))


@pytest.mark.parametrize("lines", [[], [" "], ["Hello."], ["Um, yeah.", "Okay, so, right."], ["ครับ", "はい。"]])
def test_transcript_without_content_words_gives_no_quotes(lines):
    assert extract_summary(build_turns(lines)) == (f"{BUILT_IN_NOTICE}\n\n{NO_PASSAGES_TEXT}", [])


def test_estimated_time_is_marked():
    turn = Utterance("Imre", 61_000, 63_000, "Invoices go out on Friday.", estimated=True)
    assert extract_quotes([turn]) == [("~01:01", "Imre", turn.text)]


def test_markup_is_escaped():
    markup = "Paste <script>alert</script> and ![logo](logo.png) into\n# the **banner** template"
    text = extract_summary(build_turns([markup], ["[Imre](evil)"])).text
    assert text.split("\n")[2:] == [
        r"- [00:00] \[Imre\](evil): “Paste \<script>alert\</script> and !\[logo\](logo.png) "
        r"into # the \*\*banner\*\* template”"
    ]


def test_repeated_sentence_is_quoted_once():
    assert len(extract_quotes(build_turns([BAKERY[1]] * 50))) == 1


def build_long_turns(speakers):
    return build_turns([f"The crate{i} from depot{i} holds gear{i} for the orchard." for i in range(800)], speakers)


def test_quotes_cover_a_long_meeting():
    crates = [int(re.search(r"\d+", quote)[0]) for _, _, quote in extract_quotes(build_long_turns(["Imre"]))]
    assert {crate // 200 for crate in crates} == {0, 1, 2, 3}


def test_escaped_summary_stays_within_the_length_limit():
    assert MAX_EXTRACT_CHARS / 2 < len(extract_summary(build_long_turns(["*" * 200])).text) <= MAX_EXTRACT_CHARS
