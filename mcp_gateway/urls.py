from django.urls import path

from mcp_gateway import views

urlpatterns = [
    path("developers/mcp", views.show_client_setup, name="developers"),
    path("docs/mcp.txt", views.show_text_reference, name="reference"),
]
