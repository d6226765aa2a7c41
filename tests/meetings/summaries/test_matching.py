"""Matching a new summary's action items to existing to-dos."""

import pytest

from meetings.summaries.todos import build_todo
from meetings.summaries.versions import list_unmatched_todos

QUOTE = "I can send the revised forecast and the pricing draft"


def make_todo(description, quote=QUOTE, start_ms=15_000, assignee=""):
    return build_todo(1, "m", description, assignee, quote=quote, start_ms=start_ms)


@pytest.mark.parametrize(
    "reworded",
    [
        make_todo("send the REVISED forecast.", "elsewhere", 900_000),
        make_todo("Send revised forecast", "elsewhere", 900_000),
        make_todo("Circulate the new numbers", "send the revised forecast"),
        make_todo("Circulate the new numbers", f"ready on Friday. {QUOTE}", 10_000),
        make_todo("Circulate the new numbers", "send the revised outlook and the pricing draft"),
        make_todo("ส่งประมาณการฉบับแก้ไข"),
    ],
)
def test_reworded_task_matches_the_existing_todo(reworded):
    assert list_unmatched_todos([make_todo("Send the revised forecast")], [reworded]) == []


@pytest.mark.parametrize(
    "other",
    [
        make_todo("Book the room", "and I will book the room"),
        make_todo("Send the signed contract", "I can send the signed contract", 20_000),
        make_todo("Send revised forecast", "I will do mine too", 90_000, "Ben"),
    ],
)
def test_different_task_is_unmatched(other):
    assert list_unmatched_todos([make_todo("Send the revised forecast", assignee="Ana")], [other]) == [other]


def test_two_tasks_can_share_a_quote():
    pricing, forecast = make_todo("Send the pricing draft"), make_todo("Mail the forecast")
    assert list_unmatched_todos([], [pricing, forecast, make_todo("Mail the forecast!")]) == [pricing, forecast]
    assert list_unmatched_todos([make_todo("Send the revised forecast")], [pricing, forecast]) == [pricing]


def test_same_task_for_another_assignee_is_unmatched():
    both = [make_todo("Send feedback", assignee=name) for name in ("Ana", "Ben")]
    assert list_unmatched_todos([], both) == both
    assert list_unmatched_todos([make_todo("Send feedback", assignee="Ben")], both) == both[:1]
