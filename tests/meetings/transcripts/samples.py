"""One fictional meeting in each supported format, and helpers for the parser tests."""

import json
from io import BytesIO

import docx

from meetings.transcripts.parsers.dispatch import parse_transcript

TURNS = [
    ("Zoë Ruiz", 0, "Shall we start, or wait for the café to close?"),
    ("kai", 4, 'The plan: a < 5 and b > 3 {ok}, says "R&D".'),
    ("Lee, Sam (She/Her)", 9, "Fine; see you at 10:30"),
    ("Zoë Ruiz", 65, "Thanks, everyone."),
]


def format_turns(template, separator="\n"):
    """Format each of `TURNS`. `template` gets `start` and `end` in seconds, and their parts `m`, `s` and `e`."""
    return separator.join(
        template.format(
            n=number, name=name, text=text, start=start_seconds, end=start_seconds + 3, m=start_seconds // 60,
            s=start_seconds % 60, e=start_seconds % 60 + 3, quoted='"' + text.replace('"', '""') + '"',
        )
        for number, (name, start_seconds, text) in enumerate(TURNS, 1)
    ) + "\n"  # fmt: skip


MEET_DISCLAIMER = "This editable transcript was computer generated and might contain errors."
FILES = {
    "vtt": "WEBVTT\n\n" + format_turns("{n}\n00:0{m}:0{s}.000 --> 00:0{m}:{e:02}.000\n{name}: {text}\n"),
    "srt": format_turns("{n}\n00:0{m}:0{s},000 --> 00:0{m}:{e:02},000\n{name}: {text}\n"),
    "sbv": format_turns("0:0{m}:0{s}.000,0:0{m}:{e:02}.000\n>> {name}: {text}\n"),
    "sbv meet": format_turns("0:0{m}:0{s}.000,0:0{m}:{e:02}.000\n({name})\n{text}\n"),
    "zoom": format_turns("[{name}] 12:5{m}:0{s}\n{text}\n"),
    "zoom old": format_turns("16:0{m}:0{s} {name}: {text}"),
    "teams": "Zoë Ruiz started transcription\n\n"
    + format_turns("{name}   {m}:0{s}\n{text}\n")
    + "\nZoë Ruiz stopped transcription\n",
    "teams markdown": format_turns("![](data:image/png;base64...) **{name}** {m}:0{s}\n{text}\n")
    + "\n**kai** stopped transcription\n",
    "teams 2022": format_turns("0:{m}:{s}.0 --> 0:{m}:{e}.90\n{name}\n{text}"),
    "otter": format_turns("{name}  {m}:0{s}  \n{text}\n") + "\nTranscribed by https://otter.ai\n",
    "meet": f"{MEET_DISCLAIMER}\n" + format_turns("00:0{m}:0{s}\n{name}: {text}") + "Meeting ended after 00:01:10 👋\n",
    "whisper": json.dumps(
        {
            "segments": [
                {"start": start, "end": start + 3.5, "text": f" {text}", "speaker": name} for name, start, text in TURNS
            ]
        },
        indent=1,
    ),
    "fireflies": json.dumps(
        {
            "data": {
                "transcript": {
                    "sentences": [
                        {"speaker_name": name, "text": text, "start_time": str(start), "end_time": start + 3.5}
                        for name, start, text in TURNS
                    ]
                }
            }
        },
        indent=1,
    ),
    "csv": "Speaker,Start,End,Text\n" + format_turns('"{name}",{start},{end},{quoted}'),
    "csv semicolons": "sep=;\nZeit;Sprecher;Text\n" + format_turns("{start},0;{name};{quoted}"),
    "csv tabs": "Start Time (ms)\tspeaker_name\tUtterance\n" + format_turns("{start}000\t{name}\t{text}"),
    "csv no header": format_turns('00:0{m}:0{s},"{name}",{quoted}'),
    "csv unknown header": "Klo,Kuka,Puhe\n" + format_turns('00:0{m}:0{s},"{name}",{quoted}'),
    "csv spaced": format_turns('00:0{m}:0{s}, "{name}", {quoted}'),
    "csv labels": "time,text\n" + format_turns("{m}m {s}s,{name}: {text}"),
    "md table": "| Time | Speaker | Text |\n|---|:--|---|\n" + format_turns("| {m}:0{s} | **{name}** | {text} |"),
    "md": format_turns("- [{m}:0{s}] **{name}:** {text}"),
    "md headed": format_turns("**{name}** ({m}:0{s})\n\n{text}\n"),
    "txt": format_turns("[00:0{m}:0{s}] {name}: {text}"),
    "txt bare": format_turns("{m}:0{s} - {name}: {text}"),
    "txt range": format_turns("[0{m}:0{s}.000 --> 0{m}:{e:02}.000]  {name}: {text}"),
    "txt after name": format_turns("{name} ({m}:0{s}): {text}"),
    "txt after label": format_turns("{name}: [{m}:0{s}] {text}"),
    "txt name beside time": format_turns("00:0{m}:0{s} {name}\n{text}"),
    "txt name below time": format_turns("{m}:0{s}\n{name}\n{text}\n"),
    "txt name above time": format_turns("{name}\n{m}:0{s}\n{text}\n"),
    "txt time of day": format_turns("[2026-03-04 23:0{m}:0{s}] {name}: {text}"),
}


def parse_speaker_texts(text):
    return [(turn.speaker, turn.text) for turn in parse_transcript(text).turns]


def parse_start_times(text):
    return [turn.start_ms for turn in parse_transcript(text).turns]


def build_word_file(*paragraphs, table=()):
    document = docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    if table:
        word_table = document.add_table(len(table), len(table[0]))
        for row, texts in zip(word_table.rows, table, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    file = BytesIO()
    document.save(file)
    return file.getvalue()
