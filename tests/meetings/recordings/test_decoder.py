import tracemalloc
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audinote_common.exceptions import ServiceError
from meetings.recordings import decoder
from meetings.recordings.formats import detect_recording_format
from tests.support.fake_speech import SAMPLE_RATE, encode_media, encode_wav, generate_tone


@pytest.mark.parametrize(
    ("container", "codec", "video", "extension"),
    [
        ("wav", "pcm_s16le", None, "wav"),
        ("mp3", "mp3", None, "mp3"),
        ("adts", "aac", None, "aac"),
        ("flac", "flac", None, "flac"),
        ("ogg", "libopus", None, "ogg"),
        ("ipod", "aac", None, "m4a"),
        ("mp4", "aac", "mpeg4", "mp4"),
        ("mov", "aac", "mpeg4", "mov"),
        ("webm", "libopus", None, "webm"),
        ("matroska", "flac", "mpeg4", "mkv"),
        ("avi", "pcm_s16le", "mpeg4", "avi"),
        ("aiff", "pcm_s16be", None, "aiff"),
        ("caf", "pcm_s16le", None, "caf"),
    ],
)
def test_each_format_is_detected_and_decoded(container, codec, video, extension):
    data = encode_media(container, codec, video=video, rate=48_000)
    assert detect_recording_format(data) == extension
    assert decoder.probe_audio(BytesIO(data), True) == {
        "duration_ms": pytest.approx(2000, abs=100),
        "has_video": bool(video),
    }
    assert [window.end_ms for window in decoder.decode_windows(BytesIO(data), 5000)] == [pytest.approx(2000, abs=100)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["WEBVTT", "ID3 tags", "The ftyp box", "OggS and ham", "RIFF: on a theme"])
def test_text_is_not_detected_as_a_recording(text, encoding):
    assert detect_recording_format(text.encode(encoding)) is None


@settings(max_examples=25)
@given(st.integers(1, 12 * SAMPLE_RATE), st.integers(1000, 5000), st.integers(0, 3000))
def test_windows_partition_the_samples(sample_count, window_ms, start_ms):
    samples = np.random.default_rng(sample_count).integers(-9000, 9000, sample_count, np.int16)
    windows = list(decoder.decode_windows(BytesIO(encode_wav(samples)), window_ms, start_ms))
    assert (
        b"".join(window.samples.tobytes() for window in windows)
        == samples[start_ms * decoder.SAMPLES_PER_MS :].tobytes()
    )
    assert [window.start_ms for window in windows] == [start_ms, *(window.end_ms for window in windows)][:-1]
    assert all(window.length_ms <= window_ms for window in windows)


def test_windows_end_in_pauses():
    word_and_pause = np.concatenate([generate_tone(1.3), generate_tone(0.35) // 100])
    windows = list(decoder.decode_windows(BytesIO(encode_wav(np.tile(word_and_pause, 30))), 7000))
    assert len(windows) > 6
    assert all(1300 < window.end_ms % 1650 < 1650 for window in windows[:-1])


def test_peak_memory_is_bounded_by_the_window():
    file = BytesIO(encode_wav(np.tile(generate_tone(1), 600)))
    tracemalloc.start()
    assert max(window.end_ms for window in decoder.decode_windows(file, 10_000)) == 600_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(file.getvalue()) / 5


def test_sample_rate_change_midway_is_decoded():
    concatenated = encode_media("adts", "aac") + encode_media("adts", "aac", rate=44_100)
    assert [window.end_ms for window in decoder.decode_windows(BytesIO(concatenated), 9000)] == [
        pytest.approx(4000, abs=250)
    ]


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"],
)
def test_playlist_references_are_not_followed(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(encode_media("mp3", "mp3"))
    # An empty ID3 tag gives the playlist an MP3 signature.
    data = b"ID3\x04" + bytes(6) + playlist.format("other.mp3").encode()
    assert detect_recording_format(data) == "mp3"
    with pytest.raises(ServiceError, match="damaged"):
        decoder.probe_audio(BytesIO(data), True)
