"""The Thai catalog is complete and current, pages use it, and tools and the API still answer in English."""

import ast
import html
import re
import shutil
import subprocess
import sys
from gettext import GNUTranslations
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import translation

from accounts.models import Member
from meetings.transcripts.parsers.errors import build_unreadable_error
from tests.support.clients import create_http_client
from tests.support.library import add_key
from tests.support.programs import require_program

ROOT = Path(__file__).parents[1]
PO, MO = (Path("locale/th/LC_MESSAGES") / name for name in ("django.po", "django.mo"))
THAI = re.compile("[ก-๛]")
# Placeholders, markup, commands and setting names.
UNTRANSLATED_PARTS = re.compile(r"%(?:\(\w+\))?[sd%]|\{\w*\}|<code>.*?</code>|<[^>]+>|`[^`]+`|AUDINOTE_\w+")
# Field labels in ChatGPT's own settings.
LEFT_IN_ENGLISH = {"Authorization URL", "Client ID", "Client secret", "Scope", "Token URL"}


def load_catalog(root):
    """Return the compiled catalog under `root`, without its header entry."""
    with (root / MO).open("rb") as file:
        return {key: text for key, text in GNUTranslations(file)._catalog.items() if key}


def list_translations():
    return [(key if isinstance(key, str) else key[0], text) for key, text in load_catalog(ROOT).items()]


def get_text(response):
    return html.unescape(response.text)


@pytest.fixture
def thai_client(owner):
    Member.objects.filter(pk=owner.pk).update(locale="th", guess_locale=False)
    client = Client()
    client.force_login(owner)
    return client


def test_make_messages_would_change_nothing(tmp_path):
    require_program("xgettext")
    copy = tmp_path / "checkout"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "node_modules", "static", "tests")
    shutil.copytree(ROOT, copy, ignore=ignored)
    make = [require_program("make"), "--assume-old=.venv/.installed", "messages", f"BIN={Path(sys.executable).parent}"]
    # Without settings, makemessages can't write to the real checkout through LOCALE_PATHS.
    subprocess.run([*make, "DJANGO_SETTINGS_MODULE="], cwd=copy, check=True)

    assert (copy / PO).read_text() == (ROOT / PO).read_text(), "Run `make messages`, and translate what is new."
    assert load_catalog(copy) == load_catalog(ROOT), "Run `make messages`."


@pytest.mark.parametrize("unfinished", ["--untranslated", "--only-fuzzy", "--only-obsolete"])
def test_every_message_is_translated(unfinished):
    assert subprocess.check_output([require_program("msgattrib"), unfinished, ROOT / PO], text=True) == ""


def test_translations_are_thai_and_keep_placeholders_markup_and_commands():
    assert [
        pair
        for pair in list_translations()
        if sorted(UNTRANSLATED_PARTS.findall(pair[0])) != sorted(UNTRANSLATED_PARTS.findall(pair[1]))
    ] == []
    assert {english for english, text in list_translations() if not THAI.search(text)} == LEFT_IN_ENGLISH


def test_every_constant_parser_error_is_translated():
    """makemessages doesn't extract these messages, so they are maintained in locale/th/readers.po."""
    reasons = [
        node.args[0].value
        for module in (ROOT / "meetings/transcripts/parsers").glob("*.py")
        for node in ast.walk(ast.parse(module.read_text()))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "build_unreadable_error"
        and isinstance(node.args[0], ast.Constant)
    ]
    assert reasons
    with translation.override("th"):
        assert [
            reason for reason in reasons if not THAI.search(translation.gettext(build_unreadable_error(reason).message))
        ] == []


def test_a_thai_member_gets_thai_pages(thai_client, meeting):
    pages = {
        "/": "การประชุม 1 รายการ",
        f"/meetings/{meeting.pk}": "ค้นหาคำในบทถอดเสียง",
        "/todos": "ไม่มีสิ่งที่ต้องทำค้างอยู่",
        "/account/api": "อ่านอย่างเดียว",
    }
    for path, expected in pages.items():
        text = get_text(thai_client.get(path, follow=True))
        assert '<html lang="th"' in text
        assert expected in text


def test_a_visitor_gets_the_language_of_their_browser(owner):
    assert "ลืมรหัสผ่าน" in get_text(Client().get("/", headers={"Accept-Language": "th-TH,th"}, follow=True))
    assert "Forgot your password?" in get_text(Client().get("/", headers={"Accept-Language": "de"}, follow=True))


def test_service_errors_on_a_page_are_thai(thai_client):
    thai_client.post("/folders/new", {"name": "ลูกค้า"})
    assert "มีโฟลเดอร์ชื่อนี้อยู่ที่นั่นแล้ว" in get_text(thai_client.post("/folders/new", {"name": "ลูกค้า"}))
    assert "ต้องยาวไม่เกิน" in get_text(thai_client.post("/folders/new", {"name": "ก" * 500}))

    upload = {"file": SimpleUploadedFile("a.txt", b"Mina: Hello."), "date": "2569-01-31"}
    assert "2569 น่าจะเป็นปี พ.ศ. โปรดใช้ปี ค.ศ. 2026" in get_text(thai_client.post("/upload/meetings", upload))


def test_key_limit_error_is_thai_on_the_page_and_english_in_the_api(thai_client, owner):
    for _ in range(10):
        add_key(owner)
    assert "มีคีย์ได้ไม่เกิน 10" in get_text(thai_client.post("/account/api", {"level": "read", "folder_scope": "all"}))
    assert (
        "at most 10 keys"
        in thai_client.post("/api/keys", {}, content_type="application/json").json()["error"]["message"]
    )


def test_import_report_errors_are_thai(thai_client):
    files = {"a.txt": b" ", "b.pdf": b"%PDF-1.7", "c.txt": b"\x89PNG", "d.vtt": b"WEBVTT\n", "e.zip": b"PK\x03\x04.."}
    upload = {"file": [SimpleUploadedFile(*file) for file in files.items()]}
    report = thai_client.post("/upload/meetings", upload, headers={"HX-Request": "true"})
    reasons = re.findall(r'<p class="error-message">(.*?)</p>', report.text)
    assert len(reasons) == len(files)
    assert [reason for reason in reasons if not THAI.search(reason)] == []


def test_tools_and_the_api_answer_a_thai_member_in_english(thai_client, owner, meeting, writer, server):
    error = writer.get_error("organize_meeting", meeting_id=meeting.pk, add_tags=[" "])
    assert error["message"].startswith("A tag has 1 to")

    headers = {"Authorization": f"Bearer {add_key(owner, can_upload=True)}", "Accept-Language": "th"}
    with create_http_client() as http_client:
        response = http_client.post(f"{server}/api/meetings", files={"file": ("a.txt", b" ")}, headers=headers)
        date_response = http_client.post(
            f"{server}/api/meetings", data={"date": "2569-01-01"}, files={"file": b"a"}, headers=headers
        )
    assert response.json()["error"]["message"].startswith("The file is empty.")
    assert "Buddhist-era" in date_response.json()["error"]["message"]

    response = thai_client.post("/api/keys", "[]", content_type="application/json")
    assert response.json()["error"]["message"] == "The request body must be one JSON object."
