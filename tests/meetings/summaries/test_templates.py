import pytest

from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from meetings.summaries import constants
from meetings.summaries.selectors import get_summary_preference, get_summary_template
from meetings.summaries.services import create_template, delete_template, set_summary_preference, update_template
from tests.support.library import add_key, build_key_access


def test_list_templates_shows_the_members_templates_without_instructions(connect, access, owner, outsider):
    template = create_template(access, " Board\npack ", "For directors", "Zebrafish")
    create_template(Access.for_owner(outsider), "Zebrafish", "", "Theirs")
    result = connect(add_key(owner, folders=[])).call("list_templates")
    assert [row["id"] for row in result["templates"] if row["is_core"]] == list(constants.BUILT_IN_TEMPLATES)
    assert result["templates"][5:] == [
        {"id": template.pk, "name": "Board pack", "description": "For directors", "is_core": False}
    ]
    assert result["model_available"] is False
    assert "Zebrafish" not in str(result)


def test_only_the_owners_session_can_change_a_template(access, owner, outsider):
    template = create_template(access, "Board", "", "Old")
    key_access = build_key_access(owner.pk, Level.WRITE, folder_ids=None)
    for actor, template_id, code in [
        (key_access, template.pk, "forbidden"),
        (Access.for_owner(outsider), template.pk, "not_found"),
        (access, "general", "not_found"),
    ]:
        for service, arguments in [(update_template, ("A", "", "B")), (delete_template, ())]:
            with pytest.raises(ServiceError) as caught:
                service(actor, template_id, *arguments)
            assert caught.value.code == code
    for actor in (key_access, Access.for_owner(outsider)):
        with pytest.raises(ServiceError):
            set_summary_preference(actor, automatic=True, template_id=template.pk)

    update_template(access, template.pk, "Board", "", "New")
    set_summary_preference(access, automatic=True, template_id=template.pk)
    assert get_summary_template(owner.pk, get_summary_preference(owner.pk).template_id).instructions == "New"
    delete_template(access, template.pk)
    assert get_summary_preference(owner.pk).template_id == "general"


def test_template_fields_and_count_are_limited(access, monkeypatch):
    for fields, field in [
        ((" ", "", "A"), "name"),
        (("A", "x" * 301, "A"), "description"),
        (("A", "", ""), "instructions"),
    ]:
        with pytest.raises(ServiceError) as caught:
            create_template(access, *fields)
        assert caught.value.field == field
    monkeypatch.setattr(constants, "MAX_TEMPLATES", 0)
    with pytest.raises(ServiceError, match="at most"):
        create_template(access, "A", "", "A")
