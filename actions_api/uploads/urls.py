from django.urls import path, re_path

from actions_api.uploads import views

urlpatterns = [
    re_path(r"^api/meetings/?$", views.upload_meeting),
    path("api/meetings/<slug:meeting_id>", views.show_upload_progress),
]
