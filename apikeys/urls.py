from django.urls import path

from apikeys import views

urlpatterns = [
    path("account/api", views.list_keys, name="api_keys"),
    path("account/api/<slug:pk>", views.show_key_activity, name="api_key"),
    path("account/api/<slug:pk>/revoke", views.submit_key_revocation, name="revoke_api_key"),
    path("api/keys", views.list_or_create_keys_json),
    path("api/keys/<slug:pk>", views.revoke_key_json),
]
