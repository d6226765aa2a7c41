"""Format detection, and the behaviour that all formats share."""

import json
import os
import subprocess
import sys

import pytest

from audinote_common.exceptions import ServiceError
from meetings.transcripts.constants import MAX_FILE_BYTES
from meetings.transcripts.parsers import errors, json_formats, lines, tables
from meetings.transcripts.parsers.audinote import is_audinote_json
from meetings.transcripts.parsers.dispatch import parse_transcript, parse_transcript_file
from tests.meetings.transcripts.samples import FILES, TURNS, build_word_file, parse_speaker_texts

ENCODERS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252", "ignore"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n")).encode(),
    "no blank lines": lambda text: text.replace("\n\n", "\n").strip().encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "from a terminal": lambda text: f"\x1b[32m{text}\x1b[0m".encode(),
    "from a chat": lambda text: f"```text\n{text}\n```\n".encode(),
    "trailing spaces": lambda text: text.replace("\n", " \n").encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_parses_identically_in_every_encoding_and_whitespace_variant(name):
    expected = parse_transcript(FILES[name])
    assert expected.format == name.split()[0]
    assert [(turn.speaker, turn.start_ms, turn.text) for turn in expected.turns] == [
        (speaker, start_seconds * 1000, text) for speaker, start_seconds, text in TURNS
    ]
    assert {turn.estimated for turn in expected.turns} == {name == "meet"}
    assert (expected.title, expected.documents) == (None, [])
    warning_lines = [warning.split(":")[0] for warning in expected.warnings if "own notice" not in warning]
    assert warning_lines == (["Line 1"] if name == "csv unknown header" else [])
    for variant, encode in ENCODERS.items():
        assert parse_transcript_file(encode(FILES[name])).turns == expected.turns, variant


@pytest.mark.parametrize("name", [name for name in FILES if name not in ("whisper", "fireflies")])
@pytest.mark.parametrize("preamble", ["Budget review\n", "Budget review\n\n"])
def test_line_above_the_first_turn_is_the_title(name, preamble):
    titled = parse_transcript(preamble + FILES[name])
    assert (titled.title, titled.turns) == ("Budget review", parse_transcript(FILES[name]).turns)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"%PDF-1.7\n1 0 obj\n",
        b"\x89PNG\r\n\x1a\n" + bytes(50),
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        b"{\\rtf1\\ansi Hello there}",
        b"import os\n\n\ndef main():\n    print(os.getcwd())\n",
        b"const total = 1;\nif (total) {\n  run();\n}\n",
        b"<!DOCTYPE html>\n<title>Hello</title>\n<p>Welcome to the site.",
        b'<div class="a">\n<p>Ana: Hello</p>\n</div>',
        b"2026-03-04 09:30:00,120 INFO Server started\n2026-03-04 09:30:01,500 ERROR Disk is full\n",
        b"16:02:22 INFO Server started\n16:02:23 WARN Disk is full\n",
        b"Mar  4 09:30:00 host cron[12]: Job started\nMar  4 09:30:05 host cron[12]: Job ended\n",
        b'192.0.2.1 - - [04/Mar/2026:09:30:00 +0000] "GET / HTTP/1.1" 200 512\n',
        b"time,level,message\n09:30:00,info,Server started\n09:30:01,error,Disk is full\n",
        b"1,2,3\n4,5,6\n7,8,9\n",
        b"year;sales\n2024;1,5\n2025;2,5\n",
        b"time,value\n00:00:01,17.5\n00:00:02,18.5\n",
        b"name,city,age\nAna,Lima,31\nBen,Oslo,45\n",
        b"name: app\nversion: 2\nservices:\n  web:\n    image: nginx\n",
        b"paths:\n  users:\n    summary: Lists the users.\n    description: All of them, in order.\n",
        b"a{color:red;margin:0}b{color:blue;padding:0}i{color:green;border:none}",
        b"[server]\nhost = localhost\nport = 80\n",
        b'{"name": "app", "version": "1.0"}',
        b'{"segments": []}',
        b'{"segments": [{"text": "Hello"',
        b'[{"id": 1, "text": "Buy milk"}]',
        b"[1, 2, 3]",
        b"[" * 100_000,
        b"QUJD" * 500,
    ],
    ids=lambda data: repr(data[:30]),
)
def test_non_transcript_is_rejected_with_the_list_of_supported_formats(data):
    with pytest.raises(ServiceError, match=r"Audinote reads WebVTT, SRT.*Teams.*CSV") as error_info:
        parse_transcript_file(data)
    assert error_info.value.code == "invalid_file"


@pytest.mark.parametrize(
    "text",
    [
        "Hello",
        "Note: we ship Friday",
        "a < 5 and b > 3 {ok}",
        "We met at 10:30 and talked.\n10:45 was the break.\nBudget: still open.\nSee you at 11:00",
        "Well, I think so.\nYes, so do I.\nGood, then we agree.\nRight, next item.",
        "We import fruit; they export grain.\nThe error (a big one) cost 5,000.",
        "วันนี้เราจะคุยเรื่องงบประมาณ",
        "[Music]\nWelcome back.\n[1] is the first source.",
    ],
)
def test_prose_becomes_turns_without_speakers_and_with_estimated_times(text):
    turns = parse_transcript(text).turns
    assert " ".join(turn.text for turn in turns) == " ".join(text.split())
    assert {(turn.speaker, turn.estimated) for turn in turns} == {("", True)}


def test_word_file_layout_is_detected_from_its_text():
    transcript = parse_transcript_file(
        build_word_file("Budget", table=[("Time", "Speaker", "Text"), ("0:04", "Ana", "One.\nTwo.")])
    )
    assert (transcript.format, transcript.title) == ("docx", "Budget")
    assert " ".join(turn.text for turn in transcript.turns) == "One. Two."
    assert transcript.turns[0][:2] == ("Ana", 4000)


def test_word_file_over_the_size_limit_is_rejected_before_opening():
    with pytest.raises(ServiceError, match="50 MB"):
        parse_transcript_file(b"PK\x03\x04" + bytes(MAX_FILE_BYTES))


@pytest.mark.parametrize("name", FILES)
def test_each_parser_stops_at_twice_the_turn_limit(name, monkeypatch):
    monkeypatch.setattr(errors, "MAX_TURNS", 1)
    with pytest.raises(ServiceError, match="1 turns"):
        parse_transcript(FILES[name])


@pytest.mark.parametrize(
    ("module", "limit", "name", "unit"),
    [
        (lines, "MAX_LINES", "txt", "lines"),
        (tables, "MAX_LINES", "csv", "lines"),
        (tables, "_MAX_SEPARATORS", "csv", "cells"),
        (json_formats, "MAX_JSON_OBJECTS", "whisper", "JSON objects"),
    ],
)
def test_line_cell_and_object_limits_are_enforced(module, limit, name, unit, monkeypatch):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(ServiceError, match=f"limit of 3 {unit}"):
        parse_transcript(FILES[name])


def test_audinote_json_is_distinguished_from_other_json():
    assert is_audinote_json(json.dumps({"title": "x", "format": "audinote-meeting"}))
    assert not is_audinote_json(json.dumps({"text": '"format": "audinote-meeting"'}))
    assert not is_audinote_json('Ana: "format": "audinote-meeting"')


def test_markup_is_removed_from_every_slice_of_a_long_cue():
    words = [text for _, text in parse_speaker_texts("00:00:01,000 --> 00:59:00,000\n" + "<i>R&amp;D</i> " * 40_000)]
    assert " ".join(words).split() == ["R&D"] * 40_000


def test_parsers_and_exporters_import_without_django_settings():
    code = "from meetings.transcripts import exporters; from meetings.transcripts.parsers import chat, dispatch"
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | {"DJANGO_SETTINGS_MODULE": ""}, check=False)
    assert result.returncode == 0
