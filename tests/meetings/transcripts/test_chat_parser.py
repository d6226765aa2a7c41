"""Parsing Zoom's chat files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audinote_common.exceptions import ServiceError
from meetings.transcripts.content import format_timestamp
from meetings.transcripts.parsers import chat
from meetings.transcripts.parsers.chat import MAX_MESSAGE_CHARS, ParsedMessage, is_chat, parse_chat
from meetings.transcripts.parsers.dispatch import parse_transcript
from tests.meetings.transcripts.samples import FILES

CODE = "services:\n  - name: kiosk\n\n\timage: kiosk:2"
# The format of a public message, a direct message and a line break, by layout.
LAYOUTS = {
    "cloud": ("{time}\t{author}:\t{text}\r\n", "{time}\t{author}(Direct Message):\t{text}\r\n", "\n"),
    "local": (
        "{time} From {author} to Everyone:\n\t{text}\n",
        "{time} From {author} to Ben(Direct Message):\n\t{text}\n",
        "\n\t",
    ),
    "local with date": (
        "2026-05-14 {time} From {author} To Everyone:\r\n\t{text}\r\n\r\n",
        "2026-05-14 {time} From {author} To Ben:\r\n\t{text}\r\n\r\n",
        "\r\n\t",
    ),
    "local inline": (
        "{time} From  {author}  to  Everyone : {text}\n",
        "{time} From  {author}  to  Ben(Direct Message) : {text}\n",
        "\n",
    ),
    "local without recipient": (
        "{time}\t From {author} : {text}\n",
        "{time}\t From {author}  To  Ben(privately) : {text}\n",
        "\n",
    ),
    "local in German": (
        "{time} Von {author} an Alle:\n\t{text}\n",
        "{time} Von {author} an Ben(Direktnachricht):\n\t{text}\n",
        "\n\t",
    ),
    "local in Chinese": (
        "{time}  {author} 对 所有人:\n\t{text}\n",
        "{time}  {author} 对 Ben(私信):\n\t{text}\n",
        "\n\t",
    ),
    "local in French": (
        "{time} De {author} à Tout le monde :\n\t{text}\n",
        "{time} De {author} à Ben(Message direct) :\n\t{text}\n",
        "\n\t",
    ),
}


def format_chat(layout, rows):
    """`rows` are `(seconds, author, text, is_direct)`."""
    public, direct, line_break = LAYOUTS[layout]
    return "".join(
        (direct if is_direct else public).format(
            time=f"{seconds // 3600:02}:{format_timestamp(seconds % 3600 * 1000)}",
            author=author,
            text=text.replace("\n", line_break),
        )
        for seconds, author, text, is_direct in rows
    )


def parse_texts(*texts):
    return parse_chat(
        format_chat("cloud", [(index, f"Guest {index}", text, False) for index, text in enumerate(texts)])
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_keeps_code_and_replies_and_counts_omitted_messages(layout):
    rows = [
        (36_000, "Ben Cho", "My salary is secret.\nKeep it so.", True),
        (36_001, "Ana | Kiosk (she/her)", CODE, False),
        (36_002, "Ben Cho", 'Reacted to "services:\n  - name: ..." with 👍🏽', False),
        (36_003, "Ben Cho", 'Replying to "services:\n  - name: ..."\n\nShip it: today', False),
    ]
    chat = parse_chat(format_chat(layout, rows))
    assert chat.messages == [
        ParsedMessage(36_001_000, "Ana | Kiosk (she/her)", CODE),
        ParsedMessage(36_003_000, "Ben Cho", "Ship it: today", "services: - name: ...", "Ana | Kiosk (she/her)"),
    ]
    assert (chat.reaction_count, chat.direct_message_count, chat.warnings) == (1, 1, [])
    assert chat.wall_clock == (layout != "cloud")


WORDS = st.text("abcxyzéก字<>&\"':()#*🙂", min_size=1, max_size=8)
LINES = st.builds(
    lambda indent, words: indent + " ".join(words),
    st.sampled_from(["", "  ", "\t"]),
    st.lists(WORDS, min_size=1, max_size=4),
)
TEXTS = st.builds(lambda first, rest: "\n".join([first, *rest]), WORDS, st.lists(LINES, max_size=3))
AUTHORS = st.sampled_from(["Ana", "Ben Cho", "มาลี", "kai | Ops (he/him)", "Ops: Dana", "Van Dam", "42"])


@given(st.sampled_from([*LAYOUTS]), st.lists(st.tuples(AUTHORS, TEXTS, st.booleans()), min_size=1, max_size=8))
def test_public_messages_round_trip_and_direct_messages_never_appear(layout, generated):
    rows = [(36_000 + index, *row) for index, row in enumerate(generated)]
    chat = parse_chat(format_chat(layout, rows))
    expected = [
        ParsedMessage(seconds * 1000, author, text) for seconds, author, text, is_direct in rows if not is_direct
    ]
    assert chat.messages == expected
    assert chat.direct_message_count == len(rows) - len(expected)


@given(st.sampled_from([*LAYOUTS]), st.text(st.characters()))
def test_any_text_after_a_header_parses_to_storable_messages(layout, text):
    for message in parse_chat(format_chat(layout, [(1, "Ana", "Hello", False), (2, "Ana", text, False)])).messages:
        assert message.text.strip()
        assert b"\x00" not in message.text.encode()


@pytest.mark.parametrize(
    "text",
    [
        'Reacted to "Ship it" with 2️⃣',
        'Reacted to Ship it... with "🐻‍❄️"',
        'Removed a 👍 reaction from "Ship it"',
        'Heeft gereageerd op "Ship it" met ➕',
        'Hat auf "Ship it" mit 🎉 reagiert',
        'A réagi à "Ship it" avec 😅',
        'Se ha reaccionado a "Ship it" con ☝️',
        '已使用👍🏼回应"Ship it"',
    ],
)
def test_reactions_are_counted_in_each_language(text):
    chat = parse_texts(text)
    assert (chat.messages, chat.reaction_count, chat.fingerprint) == ([], 1, "")


@pytest.mark.parametrize("text", ['Reacted to "the plan" with surprise', 'Replying to "the plan" is hard', "👍"])
def test_a_message_that_resembles_a_reaction_or_reply_is_kept(text):
    assert [message.text for message in parse_texts(text).messages] == [text]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Antwoord verzenden naar "The kiosk opens on..."\n\nYes', ("The kiosk opens on...", "Guest 0")),
        ('Répondre à "The kiosk opens on…" \n\n Yes', ("The kiosk opens on…", "Guest 0")),
        ('Replying to "Call it "Kiosk"\nor not"\n\nYes', ('Call it "Kiosk" or not', "Guest 1")),
        ('Respondiendo a "photo.jpg"\n\nYes', ("photo.jpg", "")),
    ],
)
def test_a_reply_names_the_quoted_author_if_that_message_is_in_the_chat(reply, expected):
    message = parse_texts("The kiosk opens on Monday", 'Call it "Kiosk"\nor not', reply).messages[-1]
    assert (message.text, message.reply_to_text, message.reply_to_author) == ("Yes", *expected)


@pytest.mark.parametrize(
    "header",
    [
        "10:00:02 From Ana to Hosts and panelists:",
        "10:00:02 From Ana to Everyone Else Ltd:",
        "10:00:02 From Ops : Ana to Ben(Direct Message):",
        "10:00:02 From Ana to Everyone to Ben (privately):",
        "10:00:02 From Ana > Ben:",
        "10:00:02 จาก มาลี ถึง Ben:",
        "10:00:02 Fr\x00om Ana to Ben(Direct Message):",
        "\t2026-05-14 10:00:02 From Ana to Ben (direct message):",
    ],
)
def test_a_message_to_anyone_but_everyone_is_direct(header):
    chat = parse_chat(f"10:00:01 From Go to Market to Everyone:\n\tHello\n{header}\n\tA secret\n")
    assert chat.messages == [ParsedMessage(36_001_000, "Go to Market", "Hello")]
    assert chat.direct_message_count == 1


def test_a_cloud_author_may_start_like_a_local_header():
    assert parse_chat("00:00:01\tVan Dam:\tThe agenda:\n").messages == [ParsedMessage(1000, "Van Dam", "The agenda:")]


@pytest.mark.parametrize(
    "header",
    [
        "Van Ana aan Iedereen",
        "Da Ana a Tutti",
        "開始 Ana に 全員",
        "De Ana para Todos",
        "De Ana a Todos",
        "从 Ana 对 所有人",
    ],
)
def test_local_headers_are_read_in_each_language(header):
    assert parse_chat(f"00:00:01 {header}:\n\tHello\n").messages == [ParsedMessage(1000, "Ana", "Hello")]


@pytest.mark.parametrize(
    "layout",
    [
        "{time} จาก {author} ถึง {recipient}:\n\t{text}\n",
        "2026-05-14 {time} От {author} кому {recipient}:\r\n\t{text}\r\n\r\n",
        "{time}\t Od {author} do {recipient}:\n\t{text}\n",
        "{time} {author} 對 {recipient}\uff1a\n\t{text}\n",
        "{time} Från  {author}  till  {recipient} : {text}\n",
        "{time}\t 발신자 {author} : {text}\n",
    ],
)
def test_a_local_chat_in_an_unknown_language_is_detected_and_rejected(layout):
    text = "".join(
        layout.format(time=f"10:00:0{index}", author=author, recipient=recipient, text="A secret")
        for index, (author, recipient) in enumerate([("Ana", "Alla"), ("Ben Cho", "Ana(privat)")])
    )
    assert is_chat(text)
    with pytest.raises(ServiceError, match="direct messages can't be identified"):
        parse_chat(text)


@pytest.mark.parametrize(
    "text",
    [
        "10:00:02 Ana Maria Lopez:\n\tHello.\n10:00:05 Ben van Cho:\n\tHi.\n",
        "10:00:02 Ana Lopez : Voici le plan : rien.\n10:00:05 Ben Lopez : Oui.\n",
        "10:00:02 voici donc notre plan : rien\n10:00:05 et ensuite\n10:00:09 on verra\n",
    ],
)
def test_a_transcript_with_similar_punctuation_is_not_a_chat(text):
    assert not is_chat(text)


def test_wall_clock_times_continue_past_midnight():
    chat = parse_chat("11:59:58 PM From Ana to Everyone:\n\tLate\n12:00:03 AM From Ana to Everyone:\n\tLater\n")
    assert [message.time_ms for message in chat.messages] == [86_398_000, 86_403_000]


def test_a_title_is_reported_and_the_fingerprint_ignores_how_the_file_was_saved():
    text = format_chat("cloud", [(1, "Ana", CODE, False)])
    titled = parse_chat("\ufeffKiosk chat\n\n" + text.replace("\r\n", "\n").replace("\n", " \n"))
    assert titled.warnings == ["Line 1: The text before the first chat message was left out."]
    assert titled.fingerprint == parse_chat(text).fingerprint != parse_texts("Other").fingerprint


@pytest.mark.parametrize(
    "text", [*FILES.values(), "", "10:00:02 From my side: nothing\n", "10:00:02 From here to Friday:\nwe test\n"]
)
def test_a_transcript_is_not_a_chat(text):
    assert not is_chat(text)
    with pytest.raises(ServiceError, match="not a Zoom chat"):
        parse_chat(text)


def test_long_text_is_split_and_too_many_messages_are_an_error(monkeypatch):
    text = "x" * (2 * MAX_MESSAGE_CHARS + 1)
    assert [len(message.text) for message in parse_texts(text).messages] == [MAX_MESSAGE_CHARS, MAX_MESSAGE_CHARS, 1]
    monkeypatch.setattr(chat, "MAX_MESSAGES", 2)
    with pytest.raises(ServiceError, match="limit of 2 messages"):
        parse_texts(text)


def test_saved_captions_give_the_time_of_day_of_their_first_turn():
    assert str(parse_transcript("[Ana] 10:00:05\nGood morning.\n\n[Ben] 10:00:09\nHello.\n").start_time) == "10:00:05"
