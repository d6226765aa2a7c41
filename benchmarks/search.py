"""Measure the retrieval quality of `search_meetings` against a BM25 baseline in the same run.

    python -m benchmarks.search CORPUS [--home DIRECTORY] [--model NAME]

CORPUS holds `meetings/NAME.vtt` and `questions.jsonl`. In name order, the first, third, fifth meeting and
so on were used for tuning; the others are held out. Every question searches the whole library.

Passage hit rate: the share of questions for which one of three matches in the right meeting overlaps the evidence,
counting only a match's first 90 seconds. Meeting nDCG@10 uses the first 500 characters of the answer as the query.
BM25 is Tantivy's, with English stemming, over passages of 1,000 characters with speakers' names.
"""

import argparse
import json
import math
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import tantivy

from benchmarks.clients import HttpClient
from benchmarks.installation import Installation
from benchmarks.library import EMAIL, list_all_meetings
from meetings.transcripts.parsers.decoding import decode_text
from meetings.transcripts.parsers.dispatch import parse_transcript

MAX_COUNTED_MS = 90_000
PASSAGE_CHARS = 1000
HALVES = ("tuning", "held out")
# Subjects that a language model labelled as unlikely to occur in QMSum's meetings.
ABSENT_QUERIES = Path(__file__).with_name("absent_queries.txt").read_text().splitlines()

Span = tuple[int, int]


def _split_passages(path: Path) -> Iterator[tuple[str, Span]]:
    text, start = "", 0
    turns = parse_transcript(decode_text(path.read_bytes())).turns
    for turn in turns:
        start = start if text else turn.start_ms
        text += f"{turn.speaker}: {turn.text}\n"
        if len(text) >= PASSAGE_CHARS or turn is turns[-1]:
            yield text, (start, turn.end_ms)
            text = ""


class Bm25Engine:
    def __init__(self, paths: Sequence[Path]) -> None:
        schema = tantivy.SchemaBuilder().add_text_field("text", tokenizer_name="en_stem")
        schema = schema.add_text_field("meeting", tokenizer_name="raw").add_unsigned_field("number", fast=True)
        self.index = tantivy.Index(schema.build())
        self.passages: list[tuple[str, Span]] = []
        with self.index.writer(num_threads=1) as writer:
            for path in paths:
                for text, span in _split_passages(path):
                    document = tantivy.Document(text=text, meeting=path.stem)
                    document.add_unsigned("number", len(self.passages))
                    writer.add_document(document)
                    self.passages.append((path.stem, span))
        self.index.reload()

    def _search_passages(self, text: str, limit: int, meeting_name: str = "") -> list[tuple[str, Span]]:
        words = " ".join(re.findall(r"[^\W_]+", text.lower()))
        query = self.index.parse_query(f"+meeting:{meeting_name} +({words})" if meeting_name else words, ["text"])
        searcher = self.index.searcher()
        addresses = [address for _, address in searcher.search(query, limit, count=False).hits]
        return [self.passages[int(number or 0)] for number in searcher.fast_field_values("number", addresses)]

    def find_spans(self, question: str, meeting: str) -> list[Span]:
        return [span for _, span in self._search_passages(question, 3, meeting)]

    def rank_meetings(self, text: str) -> list[str]:
        return [*dict.fromkeys(meeting for meeting, _ in self._search_passages(text, 1000))][:10]


class AudinoteEngine:
    def __init__(self, client: HttpClient) -> None:
        self.client = client
        self.ids = {meeting["title"]: meeting["id"] for meeting in list_all_meetings(client)}

    def find_spans(self, question: str, meeting: str) -> list[Span]:
        result = self.client.call("search_meetings", query=question, meeting_id=self.ids[meeting], max_matches=3)
        matches = [match for row in result["meetings"] for match in row["matches"]]
        return [(match["start_ms"], match["end_ms"]) for match in matches if match["start_ms"] is not None]

    def rank_meetings(self, text: str) -> list[str]:
        return [row["title"] for row in self.client.call("search_meetings", query=text, limit=10)["meetings"]]


def score_question(engine: Bm25Engine | AudinoteEngine, question: dict[str, Any]) -> tuple[float, float]:
    spans = engine.find_spans(question["question"], question["meeting"])
    is_hit = any(
        start < evidence_end and min(end, start + MAX_COUNTED_MS) > evidence_start
        for start, end in spans
        for evidence_start, evidence_end in question["evidence_ms"]
    )
    ranked = engine.rank_meetings(question["answer"][:500])
    gain = 1 / math.log2(ranked.index(question["meeting"]) + 2) if question["meeting"] in ranked else 0
    return is_hit, gain


def _format_mean(values: Sequence[float]) -> str:
    return f"{mean(values):.3f} ± {stdev(values) / math.sqrt(len(values)):.3f}"


def print_report(corpus: Path, client: HttpClient) -> None:
    paths = sorted((corpus / "meetings").glob("*.vtt"))
    half_by_meeting = {path.stem: HALVES[number % 2] for number, path in enumerate(paths)}
    questions = defaultdict(list)
    for question in map(json.loads, (corpus / "questions.jsonl").read_text(encoding="utf-8").splitlines()):
        if question["kind"] == "specific":
            questions[half_by_meeting[question["meeting"]]].append(question)
    audinote = AudinoteEngine(client)
    print(f"Searched: {client.call('search_meetings', query='budget')['searched']}. ± is one standard error.\n")
    print("| Engine | Half | Questions | Passage hit rate | Meeting nDCG@10 |\n|---|---|---:|---:|---:|")
    engines: dict[str, Bm25Engine | AudinoteEngine] = {"Audinote": audinote, "BM25": Bm25Engine(paths)}
    for label, engine in engines.items():
        scores = {half: [score_question(engine, question) for question in questions[half]] for half in questions}
        scores["all"] = [score for half in HALVES for score in scores[half]]
        for half, subset in scores.items():
            hits, gains = zip(*subset, strict=True)
            print(f"| {label} | {half} | {len(subset)} | {_format_mean(hits)} | {_format_mean(gains)} |", flush=True)
    empty_count = sum(not audinote.rank_meetings(subject) for subject in ABSENT_QUERIES)
    print(f"\nNothing found for {empty_count} of {len(ABSENT_QUERIES)} subjects that are unlikely to have come up.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--home", type=Path, help="keep the installation here, so that another run needn't embed again")
    parser.add_argument("--model", default="", help="as AUDINOTE_SEARCH_MODEL; `off` for keywords alone")
    options = parser.parse_args()
    settings = {"AUDINOTE_RATE_LIMITS": "false", "AUDINOTE_SEARCH_MODEL": options.model}
    with tempfile.TemporaryDirectory() as scratch:
        home = (options.home or Path(scratch, "home")).resolve()
        with Installation(home, **settings) as install:
            install.try_command("member", "add", EMAIL)
            install.run_command("import", options.corpus.resolve() / "meetings")
            install.run_command("jobs", "--wait")
            key = install.run_command("key", "create", EMAIL)
            install.start_server()
            with HttpClient(install.port, key) as client:
                print_report(options.corpus, client)


if __name__ == "__main__":
    main()
