"""After each step of a random sequence, no read returns a marker of hidden or outdated content.

Every piece of content is a unique marker. `Simulation` tracks which markers each credential may see, without
using the visibility filter or the `private` flags of folders, tags and people.
"""

import json
import random
import re
from dataclasses import dataclass, field

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from accounts.access import Access, Level
from apikeys.selectors import authenticate_key
from mcp_gateway import prompts, resources
from mcp_gateway.dispatch import call_tool
from mcp_gateway.tools import TOOLS
from meetings.models import Meeting
from meetings.people.services import PersonFields, save_person
from meetings.selectors.folders import FolderTree
from meetings.selectors.tags import list_meeting_tags
from meetings.services import deletion, folders, meetings, tags
from meetings.services.deletion import delete_meeting_as_owner
from meetings.services.meetings import set_meeting_private
from meetings.summaries.todos import delete_todo
from tests.mcp_gateway.test_folder_scope import get_result_or_error
from tests.support.chat import add_chat, format_cloud_chat
from tests.support.clients import build_auth_headers, http
from tests.support.examples import call_as_owner
from tests.support.library import add_key, run_jobs

MARKER = re.compile(r"zq[a-z]{8}")
DAY = "2026-09-18"
MAX_MEETINGS = 5
STEP_COUNT = 60
PRIVATE_REIMPORT_PROBABILITY = 0.6
REMOVE_TAG_PROBABILITY = 0.3
RUN_JOBS_PROBABILITY = 0.3
MEETING_READS = [
    name for name, tool in TOOLS.items() if not tool.writes and "meeting_id" in tool.input_schema["properties"]
]
LIBRARY_READS = [name for name, tool in TOOLS.items() if not tool.writes and not tool.input_schema.get("required")]


@dataclass(eq=False)
class PersonState:
    id: str
    name: str
    # Their title, which is in no meeting's text.
    marker: str


@dataclass(eq=False)
class MeetingState:
    id: str
    file: tuple[str, bytes]
    private: bool
    uploaded_by_key: bool
    # The current marker of each part, by the part's name or a to-do's id.
    markers: dict[str, str]
    # The linked person, by speaker label.
    people: dict[str, PersonState] = field(default_factory=dict)
    trashed: bool = False

    def get_row(self):
        return Meeting.objects.get(pk=self.id)


class Simulation:
    def __init__(self, member, server, seed):
        self.member, self.server, self.random = member, server, random.Random(seed)
        self.owner_access, self.client = Access.for_owner(member), Client()
        self.client.force_login(member)
        self.shared_id, self.other_id = (
            folders.save_folder(self.owner_access, folder_id=None, name=name, parent_id=None)
            for name in ("Shared", "Other")
        )
        self.unscoped_key = add_key(member, Level.WRITE, can_upload=True)
        self.scoped_key = add_key(member, Level.WRITE, folders=["Shared"])
        self.meetings, self.people, self.markers, self.standalone_tags = [], [], [], set()
        # The folder ids, tag names and person ids that a private meeting has ever used.
        self.privately_used = set()

    def create_marker(self):
        self.markers.append("zq" + "".join(self.random.choices("bcdfghjkmnprtvwx", k=8)))
        return self.markers[-1]

    def replace_marker(self, meeting, part):
        meeting.markers[part] = self.create_marker()
        return meeting.markers[part]

    def call(self, tool, meeting, **arguments):
        if "expected_revision" in TOOLS[tool].input_schema["required"]:
            arguments["expected_revision"] = meeting.get_row().revision
        return call_as_owner(self.member, tool, meeting_id=meeting.id, **arguments)

    def choose_boolean(self):
        return self.random.random() < 0.5

    def choose_folder(self):
        return self.random.choice(list(FolderTree.load_visible(self.owner_access).nodes.values()))

    def is_person_hidden(self, person):
        is_linked = any(person in meeting.people.values() for meeting in self.meetings if not meeting.private)
        return person.id in self.privately_used and not is_linked

    def import_file(self, file, private, **fields):
        fields |= {"file": SimpleUploadedFile(*file), "date": DAY, "private": "on" if private else ""}
        assert self.client.post("/upload/meetings", fields).status_code == 200

    def upload_file(self, file, expected_status):
        url, headers = f"{self.server}/api/meetings", build_auth_headers(self.unscoped_key)
        assert http.post(url, files={"file": file}, data={"date": DAY}, headers=headers).status_code == expected_status

    def add_meeting(self):
        """Import a meeting with a chat, person, tag and summary. A speaker may share an existing person's name."""
        existing_person = self.random.choice([None, *self.people[-2:]])
        markers = {part: self.create_marker() for part in ("title", "word", "label")}
        markers["label"] = label = existing_person.name if existing_person else markers["label"]
        cues = [
            (label, f"We agreed that the {markers['word']} budget is final."),
            ("Speaker 2", "I will send the plan."),
        ]
        text = "".join(
            f"\n00:0{i}.000 --> 00:0{i}.900\n<v {speaker}>{line}\n" for i, (speaker, line) in enumerate(cues)
        )
        file = (f"{markers['title']}.vtt", f"WEBVTT\n{text}".encode())
        mode = self.random.choice(["key", "browser", "private browser"])
        is_private = mode == "private browser"
        if mode == "key":
            self.upload_file(file, expected_status=201)
        else:
            folder = self.random.choice([self.shared_id, self.other_id])
            self.import_file(
                file, is_private, folder=folder, directory=f"{self.create_marker()}/{self.create_marker()}"
            )
        row = Meeting.objects.get(title__icontains=markers["title"])
        meeting = MeetingState(row.pk, file, private=is_private, uploaded_by_key=mode == "key", markers=markers)
        if existing_person and (meeting.private or not self.is_person_hidden(existing_person)):
            meeting.people[label] = existing_person
        self.meetings.append(meeting)
        add_chat(row, format_cloud_chat([(1, "Guest", self.replace_marker(meeting, "chat"))]))
        for step in (self.step_add_person, self.step_add_tag, self.step_save_summary):
            step(meeting)
        return meeting

    def step_reimport(self, meeting):
        """Import the same file again, possibly as private. If a key uploaded it, upload it again too."""
        private = self.random.random() < PRIVATE_REIMPORT_PROBABILITY
        self.import_file(meeting.file, private)
        meeting.private |= private
        if meeting.uploaded_by_key:
            # The duplicate of a private meeting is reported as new, so that the key learns nothing about it.
            self.upload_file(meeting.file, expected_status=201 if meeting.private else 200)

    def step_toggle_private(self, meeting):
        meeting.private = not meeting.private
        set_meeting_private(self.owner_access, meeting.id, meeting.private)

    def step_trash(self, meeting):
        deletion.trash_meeting(self.owner_access, meeting.id)
        meeting.trashed = True

    def step_delete(self, meeting):
        delete_meeting_as_owner(self.owner_access, meeting.id)
        self.meetings.remove(meeting)

    def step_rename(self, meeting):
        self.call(
            "update_meeting",
            meeting,
            expected_title=meeting.get_row().title,
            title=self.replace_marker(meeting, "title"),
        )

    def step_correct(self, meeting):
        self.call(
            "correct_transcript", meeting, find=meeting.markers["word"], replace=self.replace_marker(meeting, "word")
        )

    def step_replace_notes(self, meeting):
        meetings.replace_notes(
            self.owner_access, meeting.id, meeting.get_row().revision, self.replace_marker(meeting, "notes")
        )

    def step_save_summary(self, meeting):
        word, todo = meeting.markers["word"], self.create_marker()
        summary, quote = f"{self.replace_marker(meeting, 'summary')} about {word}", f"the {word} budget is final"
        findings = {"decisions": [{"text": summary, "quote": quote}], "action_items": [{"text": todo, "quote": quote}]}
        self.call("save_summary", meeting, summary=summary, topics=[word], **findings)
        # An item whose quote already has a to-do creates no second one, and is only in the summary.
        meeting.markers.pop("summary item", None)
        created = meeting.get_row().todos.filter(description=todo).first()
        meeting.markers[created.pk if created else "summary item"] = todo

    def step_edit_todo(self, meeting):
        """Create a to-do, then edit or delete a random one of the meeting's to-dos."""
        self.call("create_action_item", meeting, description=(description := self.create_marker()))
        todo_ids = dict(meeting.get_row().todos.values_list("description", "pk"))
        meeting.markers[todo_ids[description]] = description
        todo_id = self.random.choice([part for part in meeting.markers if part in todo_ids.values()])
        if self.choose_boolean():
            call_as_owner(
                self.member,
                "update_action_item",
                action_item_id=todo_id,
                description=self.replace_marker(meeting, todo_id),
            )
        else:
            delete_todo(self.owner_access, todo_id)
            del meeting.markers[todo_id]

    def step_add_person(self, meeting):
        """Rename Speaker 2, then create a person with that name, who is linked automatically."""
        name, marker = self.replace_marker(meeting, "speaker"), self.create_marker()
        self.call("set_speaker_name", meeting, speaker_label="Speaker 2", name=name)
        person = save_person(self.owner_access, None, PersonFields(name=name, title=marker))
        meeting.people["Speaker 2"] = PersonState(person.pk, name, marker)
        self.people.append(meeting.people["Speaker 2"])

    def step_rename_speaker(self, meeting):
        self.call("set_speaker_name", meeting, speaker_label="Speaker 2", name=self.replace_marker(meeting, "speaker"))
        meeting.people.pop("Speaker 2", None)

    def step_add_tag(self, meeting):
        """Add a new tag to `meeting`, and possibly also create it as a standalone tag."""
        self.call("organize_meeting", meeting, add_tags=[name := self.create_marker()])
        if self.choose_boolean():
            tags.create_tags(self.owner_access, [name])
            self.standalone_tags.add(name)

    def step_rename_or_remove_tag(self, meeting):
        for name in sorted(list_meeting_tags(meeting.id))[:1]:
            if self.random.random() < REMOVE_TAG_PROBABILITY:
                self.call("organize_meeting", meeting, remove_tags=[name])
                continue
            tags.rename_tag(self.owner_access, name, new_name := self.create_marker())
            # A tag that exists only on a meeting that is no longer private has no private use left to inherit.
            if name in self.privately_used and (meeting.private or name in self.standalone_tags):
                self.privately_used.add(new_name)
            self.standalone_tags = self.standalone_tags - {name} | {new_name}

    def step_move(self, meeting):
        self.call("organize_meeting", meeting, folder=self.choose_folder().id)

    def step_move_by_key(self, meeting):
        """Move `meeting` with a key, to a path that may reuse a hidden folder's name. An expected error is allowed."""
        key = self.random.choice([self.unscoped_key, self.scoped_key])
        arguments = {"meeting_id": meeting.id, "folder": f"/Shared/{self.choose_folder().name}"}
        assert "operation_unavailable" not in call_tool(authenticate_key(key), "organize_meeting", arguments).text

    def step_change_folder(self, meeting):
        """Delete, or rename and move, a random folder other than Shared and Other."""
        folder = self.choose_folder()
        if folder.id in (self.shared_id, self.other_id):
            return
        if self.choose_boolean():
            folders.delete_folder(self.owner_access, folder.id)
        else:
            name, parent_id = self.create_marker(), self.random.choice([self.shared_id, None])
            folders.save_folder(self.owner_access, folder.id, name=name, parent_id=parent_id)

    def run_step(self):
        """Add a meeting, or run a random `step_*` method on one. Return the step's name and the meeting."""
        # The probability falls linearly from 0.5 with no meetings to 0 at MAX_MEETINGS.
        should_add = self.random.randrange(MAX_MEETINGS * 2) >= len(self.meetings) + MAX_MEETINGS
        if should_add or not self.meetings:
            return "add_meeting", self.add_meeting()
        meeting = self.random.choice(self.meetings)
        name = self.random.choice([name for name in dir(self) if name.startswith("step_")])
        if meeting.trashed:
            deletion.restore_meeting(self.owner_access, meeting.id)
            meeting.trashed = False
        getattr(self, name)(meeting)
        return name, meeting

    def record_private_use(self):
        tree = FolderTree.load_visible(self.owner_access)
        for meeting in (meeting for meeting in self.meetings if meeting.private):
            self.privately_used.update(node.id for node in tree.get_lineage(meeting.get_row().folder_id))
            self.privately_used.update(list_meeting_tags(meeting.id), (person.id for person in meeting.people.values()))

    def compute_visible_content(self, is_unscoped):
        """Return the meetings and the markers that a whole-library or a folder-limited key may see."""
        tree = FolderTree.load_visible(self.owner_access)
        scope = set(tree.nodes) if is_unscoped else tree.get_subtree_ids([self.shared_id])
        texts, visible = [tree.nodes[pk].name for pk in scope - self.privately_used], []
        for meeting in self.meetings:
            folder_id = meeting.get_row().folder_id
            if not meeting.private and (is_unscoped or folder_id in scope):
                visible.append(meeting)
                texts += [*meeting.markers.values(), *list_meeting_tags(meeting.id), *tree.get_path(folder_id)]
                texts += [f"{person.name} {person.marker}" for person in meeting.people.values()]
        if is_unscoped:
            texts += self.standalone_tags - self.privately_used
            texts += [
                f"{person.name} {person.marker}" for person in self.people if person.id not in self.privately_used
            ]
        return visible, set(MARKER.findall(" ".join(texts)))

    def assert_reads_hide_forbidden_markers(self, key, changed_meeting):
        access = authenticate_key(key)
        visible, allowed = self.compute_visible_content(is_unscoped=key == self.unscoped_key)
        listed = call_tool(access, "list_meetings", {}).data["meetings"]
        assert {row["id"]: row["title"].lower() for row in listed} == {
            meeting.id: meeting.markers["title"] for meeting in visible if not meeting.trashed
        }
        meeting_arguments = {"meeting_id": changed_meeting.id}
        calls = [
            *((name, {}) for name in LIBRARY_READS),
            *((name, meeting_arguments) for name in MEETING_READS),
            *(("export_meeting", meeting_arguments | {"format": format}) for format in ("json", "vtt")),
            *(("get_person", {"person_id": person.id}) for person in self.people[-3:]),
            ("list_meetings", {"include_trashed": True}),
            ("search_meetings", {"query": "agreed budget"}),
            ("get_recap", {"date": DAY}),
        ]
        outputs = [(call, call_tool(access, *call).text) for call in calls]
        outputs.append(
            (
                "resource",
                json.dumps(
                    get_result_or_error(
                        resources.read_resource, access, resources.MEETING_URI_PREFIX + changed_meeting.id
                    )
                ),
            )
        )
        outputs += [
            (
                prompt["name"],
                json.dumps(get_result_or_error(prompts.get_prompt, access, prompt["name"], meeting_arguments)),
            )
            for prompt in prompts.PROMPT_LISTING
        ]
        for call, text in outputs:
            assert "operation_unavailable" not in text, call
            assert set(MARKER.findall(text.lower())).intersection(self.markers) <= allowed, (call, text)
        if forbidden := [marker for marker in self.markers if marker not in allowed]:
            for marker in {forbidden[-1], self.random.choice(forbidden)}:
                for tool in ("search_meetings", "list_meetings"):
                    assert not call_tool(access, tool, {"query": f'"{marker}"'}).data["meetings"], (tool, marker)


@pytest.mark.parametrize("seed", range(3))
def test_no_step_reveals_hidden_or_outdated_content(owner, server, seed):
    simulation = Simulation(owner, server, seed)
    for index in range(STEP_COUNT):
        name, meeting = simulation.run_step()
        print(index, name, meeting.id, meeting.markers)
        simulation.record_private_use()
        # Reads must be safe both before and after background jobs catch up.
        if simulation.random.random() < RUN_JOBS_PROBABILITY:
            run_jobs()
        for key in (simulation.unscoped_key, simulation.scoped_key):
            simulation.assert_reads_hide_forbidden_markers(key, meeting)
