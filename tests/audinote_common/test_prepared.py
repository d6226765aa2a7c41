"""`Prepared` uses ORM internals, so each kind of query is compared with the ORM's own result."""

from datetime import UTC, date, datetime, timedelta

import pytest
from django.db.models import Count, Exists, OuterRef

from accounts.models import Activity, CreditEntry, Member
from audinote_common.db import prepared
from audinote_common.db.prepared import Prepared

START = datetime(2026, 3, 1, 12, 30, 0, 123456, tzinfo=UTC)


@pytest.fixture
def records(owner, outsider):
    CreditEntry.objects.create(member=owner, kind="grant", reference="a", month=date(2026, 3, 1))
    return Activity.objects.bulk_create(
        Activity(member=member, tool=tool, meeting_ids=[tool], created_at=START + timedelta(days=index))
        for index, (member, tool) in enumerate([(owner, "a"), (owner, "100% 'ไทย'"), (outsider, "a")])
    )


@pytest.mark.parametrize(
    ("model", "lookup", "build_param", "values"),
    [
        (Activity, "tool", prepared.text_param, ["a", "100% 'ไทย'", "absent"]),
        (Activity, "created_at__gt", prepared.time_param, [START - timedelta(microseconds=1), START]),
        (CreditEntry, "month", prepared.date_param, [date(2026, 3, 1), date(2026, 4, 1)]),
        (CreditEntry, "extra_minutes__lt", prepared.int_param, [1, 0]),
    ],
)
def test_every_fetch_method_matches_the_orm_for_each_bound_value(records, model, lookup, build_param, values):
    template = model.objects.filter(**{lookup: build_param("value")}).order_by("pk")
    query, count_query = Prepared(template), Prepared.for_count(template)
    row_counts = set()
    for value in values:
        expected = model.objects.filter(**{lookup: value}).order_by("pk")
        assert [tuple(row) for row in query.fetch_rows(value=value)] == list(expected.values_list())
        assert query.fetch_dicts(value=value) == list(expected.values())
        assert query.fetch_first(value=value) == expected.values().first()
        assert query.fetch_column(value=value) == list(expected.values_list("pk", flat=True))
        instances = query.fetch_instances(value=value)
        assert [(row.pk, row.created_at) for row in instances] == list(expected.values_list("pk", "created_at"))
        assert count_query.fetch_count(value=value) == expected.count()
        row_counts.add(expected.count())
    assert len(row_counts) == len(values)


def test_joins_annotations_and_slices_match_the_orm(records):
    members = Member.objects.annotate(total=Count("activity")).order_by("-total")
    queryset = members.values("total", "is_admin", "plan__name", "last_login", "email")[:1]
    assert Prepared(queryset).fetch_dicts() == list(queryset) != []


def test_id_params_and_exists_filter_match_the_orm(records, owner):
    ids = [record.pk for record in records[1:]]
    query = Prepared(Activity.objects.filter(pk__in=prepared.build_id_params(2, prepared.int_param)).order_by("pk"))
    assert query.fetch_column(**prepared.bind_id_params(ids)) == ids
    entries = CreditEntry.objects.filter(member=OuterRef("pk"))
    members = Prepared(Member.objects.filter(prepared.build_exists_filter(entries))).fetch_instances()
    assert members == list(Member.objects.filter(Exists(entries))) == [owner]


def test_empty_queryset_runs_no_query(records, django_assert_num_queries):
    queryset = Activity.objects.filter(pk__in=[])
    with django_assert_num_queries(0):
        assert (Prepared(queryset).fetch_rows(), Prepared.for_count(queryset).fetch_count()) == ([], 0)


def test_rows_are_not_cached(records):
    query = Prepared.for_count(Activity.objects.all())
    assert query.fetch_count() == 3
    records[0].delete()
    assert query.fetch_count() == 2
