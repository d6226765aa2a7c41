from django.urls import path

from actions_api import views

urlpatterns = [
    path("mcp-actions.openapi.json", views.show_openapi_document, name="openapi"),
]
