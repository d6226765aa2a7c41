"""correct_transcript, and its undo."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.transcripts.models import Correction, Turn
from meetings.transcripts.services import undo_correction
from meetings.transcripts.tokenization import replace_words
from tests.support.library import add_meeting, run_jobs


@pytest.mark.parametrize(
    ("text", "find", "expected"),
    [
        ("Jon met Jonathan, jon and Jon's dog. Jon.", "Jon", "X met Jonathan, jon and X's dog. X."),
        ("I don't know don", "don", "I don't know X"),
        ("C++ and C+ and a.b axb", "C++", "X and C+ and a.b axb"),
        ("a.b axb", "a.b", "X axb"),
        ("fern way to the fern ways", "fern way", "X to the fern ways"),
        ("l'Émile et Émilie 🙂 Émile", "Émile", "l'X et Émilie 🙂 X"),
        ("คุณสมชายบอกว่าสมชายจะมา", "สมชาย", "คุณXบอกว่าXจะมา"),
        ("กินข้าวกับข้าวโพด", "ข้าว", "กินXกับข้าวโพด"),
        ("เราใช้Zoomประชุม", "Zoom", "เราใช้Xประชุม"),
        ("田中さんの予算です", "田中", "Xさんの予算です"),
    ],
)
def test_only_whole_words_are_replaced(text, find, expected):
    assert replace_words(text, find, "X") == (expected, expected.count("X"))


@given(
    words=st.lists(st.sampled_from(["ab", "abc", "b", "cab"]), min_size=1),
    replacement=st.sampled_from([r"\1", "ab ab"]),
)
def test_replacement_matches_a_split_on_spaces(words, replacement):
    expected = " ".join(replacement if word == "ab" else word for word in words)
    assert replace_words(" ".join(words), "ab", replacement) == (expected, words.count("ab"))


def call_correct(assistant, meeting, find, replace, revision=None):
    revision = Meeting.objects.get(pk=meeting.pk).revision if revision is None else revision
    return assistant.try_call(
        "correct_transcript", meeting_id=meeting.pk, expected_revision=revision, find=find, replace=replace
    )


def count_search_hits(assistant, query):
    return len(assistant.call("search_meetings", query=query)["meetings"])


def test_search_summary_and_snippet_reflect_a_correction_and_its_undo(writer, access, meeting):
    run_jobs()
    before = list(Turn.objects.order_by("pk").values())
    assert call_correct(writer, meeting, "travel", "zebrafish") == {"replaced": 2, "revision": 1}
    run_jobs()
    assert (count_search_hits(writer, "zebrafish"), count_search_hits(writer, "travel")) == (1, 0)
    assert "zebrafish" in writer.call("list_meetings")["meetings"][0]["snippet"]
    assert "travel" not in writer.call("get_summary", meeting_id=meeting.pk)["summary"]
    undo_correction(access, meeting.pk, Correction.objects.get().pk)
    assert (count_search_hits(writer, "zebrafish"), count_search_hits(writer, "travel")) == (0, 1)
    assert (list(Turn.objects.order_by("pk").values()), Meeting.objects.get().revision) == (before, 2)


def test_undo_is_rejected_while_a_later_correction_exists(writer, access, meeting):
    call_correct(writer, meeting, "travel", "hotel"), call_correct(writer, meeting, "twelve", "ten")
    first, second = Correction.objects.order_by("pk").values_list("pk", flat=True)
    with pytest.raises(ServiceError, match="later correction"):
        undo_correction(access, meeting.pk, first)
    undo_correction(access, meeting.pk, second), undo_correction(access, meeting.pk, first)
    assert count_search_hits(writer, '"travel budget at twelve"') == 1


def test_stale_unmatched_or_invalid_correction_changes_nothing(writer, owner):
    meeting = add_meeting(owner, lines=[("Kai", "Yes indeed"), ("Kai", "Yes")])
    assert call_correct(writer, meeting, "Yes", "No", revision=3)["error"]["code"] == "conflict"
    assert call_correct(writer, meeting, "yes", "No") == {"replaced": 0, "revision": 0}
    assert {
        call_correct(writer, meeting, *pair)["error"]["code"] for pair in [("Yes", ""), (" ", "a"), ("Yes", "Yes")]
    } == {"invalid_arguments"}
    assert (Turn.objects.filter(text__startswith="Yes").count(), Correction.objects.count()) == (2, 0)
