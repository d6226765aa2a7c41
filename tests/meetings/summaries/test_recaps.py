"""The get_recap tool."""

from datetime import UTC, datetime

from meetings.services.deletion import trash_meeting
from meetings.summaries.models import Todo
from meetings.summaries.todos import create_todo, update_todo
from tests.support.library import add_key, add_meeting, run_jobs
from tests.support.summaries import FORECAST_TASK, PRICING_QUESTION, TRAVEL_DECISION, write_summary


def build_datetime(day, hour=8):
    return datetime(2026, 9, day, hour, tzinfo=UTC)


def test_recap_uses_the_members_time_zone_and_the_folder_scope(connect, access, owner, model):
    # In Bangkok, 18:00 UTC is the next day.
    night = add_meeting(owner, "Night", folder="Shared", recorded_at=build_datetime(17, 18))
    plain = add_meeting(owner, "Plain", folder="Shared")
    hidden = [{"folder": "Board"}, {"private": True}, {"recorded_at": build_datetime(18, 18)}, {}]
    for fields in hidden:
        other = add_meeting(owner, "Zebrafish", **{"folder": "Shared"} | fields)
        write_summary(access, other, "Zebrafish", decisions=[TRAVEL_DECISION], action_items=[FORECAST_TASK])
    trash_meeting(access, other.pk)
    add_meeting(owner, "Zebrafish", folder="Board")
    run_jobs()
    write_summary(
        access,
        night,
        topics=["travel"],
        decisions=[TRAVEL_DECISION],
        open_questions=[PRICING_QUESTION],
        action_items=[FORECAST_TASK, TRAVEL_DECISION],
    )
    update_todo(access, Todo.objects.get(meeting=night, description=TRAVEL_DECISION["text"]).pk, status="dismissed")
    create_todo(access, "Zebrafish")

    result = connect(add_key(owner, folders=["Shared"])).call("get_recap", date="2026-09-18")
    recap = result["recap"]
    assert "Zebrafish" not in str(result)
    assert (result["date"], result["meetings_not_analysed"], model.requests) == ("2026-09-18", 1, [])
    assert recap["headline"].startswith("2 meetings, 1 min: travel, ")
    assert recap["overview"].startswith("Speakers: Ana Ruiz, Ben Cho. Decisions: 1.")
    assert [row["meeting_id"] for row in recap["highlights"]] == [night.pk, plain.pk]
    assert [row["excerpt"][:4] for row in recap["highlights"]] == ["We c", "- [0"]
    evidence = {"quote": TRAVEL_DECISION["quote"], "start_ms": 5000, "speaker": "Ben Cho"}
    assert recap["decisions"] == [{"text": TRAVEL_DECISION["text"], "evidence": evidence, "meeting_id": night.pk}]
    assert [row["description"] for row in recap["action_items"]] == [FORECAST_TASK["text"]]
    assert list(recap["stats"].values()) == [2, 1, 2, 1, 1, 1]


def test_range_is_newest_first_and_an_empty_day_has_a_note(reader, owner):
    for day in (1, 3):
        add_meeting(owner, recorded_at=build_datetime(day))
    add_meeting(owner, lines=[], recorded_at=build_datetime(2))
    result = reader.call("get_recap", **{"from": "2026-09-01", "to": "2026-09-04"})
    assert [recap["date"] for recap in result["recaps"]] == ["2026-09-03", "2026-09-01"]
    assert (result["days_without_recap"], result["meetings_not_analysed"]) == (["2026-09-04", "2026-09-02"], 2)
    assert "truncated" not in result
    for day, expected_note in [("2026-09-02", "too little"), ("2026-09-04", "No meeting")]:
        empty = reader.call("get_recap", date=day)
        assert empty["recap"] is None
        assert expected_note in empty["note"]
    assert len(reader.call("get_recap", **{"from": "2026-10-01", "to": "2026-10-31"})["days_without_recap"]) == 31


def test_either_date_or_a_valid_range_is_required(reader):
    for arguments, field in [
        ({}, "date"),
        ({"date": "2026-09-01", "from": "2026-09-01", "to": "2026-09-02"}, "date"),
        ({"from": "2026-09-01"}, "to"),
        ({"to": "2026-09-01"}, "from"),
        ({"from": "2026-09-02", "to": "2026-09-01"}, "to"),
        ({"from": "2026-09-01", "to": "2026-10-02"}, "to"),
    ]:
        error = reader.get_error("get_recap", **arguments)
        assert (error["code"], error["field"]) == ("invalid_arguments", field)


def test_oversized_result_drops_the_oldest_days_then_truncates_lists(reader, access, owner):
    for day, count in [(1, 200), (2, 25), (3, 25)]:
        write_summary(
            access,
            add_meeting(owner, recorded_at=build_datetime(day)),
            decisions=[TRAVEL_DECISION | {"text": "x" * 500}] * count,
        )
    result = reader.call("get_recap", **{"from": "2026-09-01", "to": "2026-09-03"})
    assert [len(recap["decisions"]) for recap in result["recaps"]] == [25, 25]
    assert (result["truncated"], result["days_not_returned"]) == (True, ["2026-09-01"])
    single_day = reader.call("get_recap", date="2026-09-01")
    day_range = reader.call("get_recap", **{"from": "2026-08-31", "to": "2026-09-01"})
    for response, recap in [(single_day, single_day["recap"]), (day_range, day_range["recaps"][0])]:
        assert response["truncated"] is recap["truncated"] is True
        assert 50 < len(recap["decisions"]) < recap["stats"]["decisions"] == 200
