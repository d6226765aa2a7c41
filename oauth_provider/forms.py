from typing import TYPE_CHECKING

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from meetings.grants.forms import GrantForm
from oauth_provider.constants import MAX_CONNECTIONS
from oauth_provider.selectors import filter_active_connections
from oauth_provider.services.authorization import AuthorizationRequest

if TYPE_CHECKING:
    from accounts.models import Member


class ConsentForm(GrantForm):
    stay_connected = forms.BooleanField(
        label=_("Stay connected"),
        required=False,
        initial=True,
        help_text=_("Until you disconnect it, for up to 12 months. Otherwise it must ask again in ten minutes."),
    )
    # At MAX_CONNECTIONS, the connection to revoke in exchange for the new one.
    replacing = forms.ChoiceField(
        widget=forms.RadioSelect, error_messages={"required": _("Choose a connection to disconnect.")}
    )

    def __init__(self, data: QueryDict | None, member: Member, auth_request: AuthorizationRequest) -> None:
        self.connections = list(filter_active_connections(member))
        by_client_id = {connection.client.client_id: connection for connection in self.connections}
        self.existing_connection = existing = by_client_id.get(auth_request.client_id)
        initial = {}
        if existing and not existing.all_meetings:
            initial = {"folder_scope": "folders", "folders": existing.folder_ids}
        super().__init__(data, initial=initial, member_id=member.pk, max_level=auth_request.max_level)
        if not auth_request.may_refresh:
            del self.fields["stay_connected"]
        if existing or len(self.connections) < MAX_CONNECTIONS:
            del self.fields["replacing"]
        else:
            self.set_choices("replacing", {connection.pk: connection.name for connection in self.connections})

    def list_replacing_options(self) -> list[tuple[object, object]]:
        """Return each radio button of `replacing` with its connection."""
        return list(zip(self["replacing"], self.connections, strict=True))
