from django.urls import path

from meetings.recordings import views

urlpatterns = [path("meetings/<slug:meeting_id>/recording", views.play_recording, name="playback")]
