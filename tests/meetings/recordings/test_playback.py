import pytest
from django.conf import settings
from django.urls import reverse

from accounts.access import Level
from meetings.models import Meeting
from tests.support.browser import sign_in
from tests.support.clients import build_auth_headers, http
from tests.support.fake_speech import encode_wav, generate_tone
from tests.support.imports import build_session_headers, import_one_file
from tests.support.library import add_key

AUDIO = encode_wav(generate_tone(20))
SIZE = len(AUDIO)


@pytest.fixture
def playback_url(server, access, meeting):
    report = import_one_file(access, "page.html", AUDIO, into=meeting.pk)
    assert (report.outcome, report.meeting.status, meeting.jobs.filter(kind="transcription").count()) == (
        "imported",
        "ready",
        0,
    )
    return server + reverse("playback", args=[meeting.pk])


def test_only_the_owners_session_can_fetch_the_recording_and_never_as_html(playback_url, owner, outsider):
    Meeting.objects.update(title="งบ", private=True)
    response = http.get(playback_url, headers=build_session_headers(owner))
    assert (response.content, response.headers["content-type"]) == (AUDIO, "audio/wav")
    assert response.headers["x-content-type-options"] == "nosniff"
    assert response.headers["content-disposition"] == "inline; filename*=utf-8''%E0%B8%87%E0%B8%9A.wav"
    assert http.get(playback_url, headers=build_session_headers(outsider)).status_code == 404
    for headers in ({}, build_auth_headers(add_key(owner, Level.WRITE, can_upload=True))):
        assert http.get(playback_url, headers=headers).headers["location"].startswith(reverse(settings.LOGIN_URL))


def test_range_requests_return_the_requested_bytes(playback_url, owner):
    def fetch_range(range_header, **headers):
        response = http.get(playback_url, headers=cookie | {"Range": range_header} | headers)
        return response.status_code, response.headers.get("content-range"), response.content

    cookie = build_session_headers(owner)
    assert fetch_range("bytes=0-0") == (206, f"bytes 0-0/{SIZE}", b"R")
    assert (
        fetch_range("bytes=9-") == fetch_range(f"bytes=9-{SIZE * 2}") == (206, f"bytes 9-{SIZE - 1}/{SIZE}", AUDIO[9:])
    )
    assert fetch_range("bytes=-5") == (206, f"bytes {SIZE - 5}-{SIZE - 1}/{SIZE}", AUDIO[-5:])
    assert fetch_range(f"bytes={SIZE}-") == fetch_range("bytes=-0") == (416, f"bytes */{SIZE}", b"")
    for ignored_header in ("bytes=5-1", "bytes=-", "bytes=0-1,4-5", "lines=1-2", "bytes=0-" + "9" * 5000):
        assert fetch_range(ignored_header) == (200, None, AUDIO)
    assert fetch_range("bytes=0-0", **{"If-Range": '"another"'}) == (200, None, AUDIO)
    assert http.head(playback_url, headers=cookie).headers["content-length"] == str(SIZE)


def test_browser_can_seek(playback_url, owner, page):
    sign_in(page, owner)
    page.goto(reverse("api_keys"))
    seek_script = """source => new Promise((resolve, reject) => {
        const audio = Object.assign(new Audio(source), {onerror: reject});
        audio.onloadedmetadata = () => { audio.currentTime = 15; };
        audio.onseeked = () => resolve([audio.currentTime, audio.duration]);
    })"""
    assert page.evaluate(seek_script, playback_url) == [15, 20]
