"""Markdown exports load no remote resources, and the cost of rendering Markdown is linear."""

import re
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from meetings.library.templatetags.library import render_markdown
from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.exporters import format_transcript
from meetings.transcripts.markdown import disable_embeds, escape_markdown

URL = "https://tracker.example/p.png"
RENDERERS = [MarkdownIt("commonmark"), MarkdownIt("commonmark").enable("table")]
EMBEDS = [
    f"![]({URL})",
    f"![alt][pixel]\n\n[pixel]: {URL}",
    f"![pixel]\n\n[pixel]: {URL}",
    f'<img src="{URL}">',
    f"<IMG\nsrc={URL}>",
    f"<style>@import url({URL})</style>",
    f"<video poster={URL}>",
]
CONTEXTS = ["`", "``", "```", "~~~", "````", "\n", "\n\n", "\r", "\\", "!", "<", " ", "  ", "    ", "\t", "> ", "- "]
CONTEXTS += ["|", "a|b\n-|-\n", "[a](", '"', ")", "]", "[", "\n```\n", "\n  ```\n", "`<a`", "<https://a.example/", ">"]
documents = st.lists(st.sampled_from(EMBEDS + CONTEXTS * 2), max_size=12).map("".join)


def list_tags(html):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(html)
    return tags


def assert_loads_nothing(source):
    for renderer in RENDERERS:
        assert {"img", "style", "video"}.isdisjoint(list_tags(renderer.render(source))), source


@pytest.mark.parametrize("embed", EMBEDS)
def test_no_field_of_an_export_loads_a_remote_resource(embed):
    assert_loads_nothing(
        format_transcript("md", Transcript("md", [Utterance(embed, 0, 1, embed)], embed), summary=embed)
    )


@settings(max_examples=500)
@given(documents)
@example(f"- a\n  ```\n  x\nb\n  ```\n```\n{EMBEDS[0]}\n```")
@example(f"````` `<a`\n```\n`````\n{EMBEDS[0]}\n```")
@example(f'[a](b " `") {EMBEDS[0]} `')
@example(f"a|b\n-|-\n`a|{EMBEDS[0]}`")
def test_embeds_are_disabled_in_any_context(source):
    assert_loads_nothing(disable_embeds(source))


def test_a_summary_keeps_its_text_links_and_code():
    unchanged = "# Plan\n\n- **Ship** if a < b! [Doc](/d) <https://a.example> <ana@a.example>\n  ```py\n  x\n  ```"
    assert disable_embeds(unchanged) == unchanged
    source = f"![Chart]({URL}) of `Vec<T>` and `x`, \\<b>\n\n```\nvec![1]; <br>\n```"
    assert RENDERERS[0].render(disable_embeds(source)) == (
        f'<p>!<a href="{URL}">Chart</a> of Vec&lt;T&gt; and <code>x</code>, &lt;b&gt;</p>\n'
        "<pre><code>vec![1]; &lt;br&gt;\n</code></pre>\n"
    )


def test_no_bare_url_precedes_an_escape():
    """GitHub extends a bare URL up to `<`, and so over the backslash that escapes it."""
    assert disable_embeds("https://a.example/\\<img src=x>") == "https://a.example/&lt;img src=x>"
    assert escape_markdown("a_www.a.example/<img>") == "a_www\\.a.example/\\<img>"


# Each returns about `size` characters.
EXPENSIVE_SOURCES = {
    "repeated reference link": lambda size: f"[a]: {URL}{'x' * (size // 2)}\n\n" + "[a] " * (size // 8),
    "sparse table": lambda size: "|a" * (size // 6) + "\n" + "|-" * (size // 6) + "\n" + "a\n" * (size // 6),
    "nested quotes": lambda size: ">" * 50 + " a\n" + "a\n" * (size // 2),
    "consecutive quotes": lambda size: "> # a\nb\n" * (size // 80) + "> a\n" * (size // 5),
    "nested lists": lambda size: "- " * (size // 4) + "a\n" * (size // 4),
    "nested emphasis": lambda size: "*a **a " * (size // 14) + "b" + " a** a*" * (size // 14),
}


def count_calls(function, *arguments):
    call_count = 0

    def profile(frame, event, argument):
        nonlocal call_count
        call_count += event == "call"

    sys.setprofile(profile)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return call_count


@pytest.mark.parametrize("name", EXPENSIVE_SOURCES)
def test_rendered_size_and_work_are_linear_and_no_text_is_lost(name):
    source = EXPENSIVE_SOURCES[name](12_000) + "\n\n<b>last</b>"
    html = render_markdown(source)
    assert len(html) < 4 * len(source)
    assert count_calls(render_markdown, source) < 60 * len(source)
    assert re.sub(r"<.*?>|\s", "", html) == re.sub(r"\s", "", source).replace("<", "&lt;").replace(">", "&gt;")


def test_ordinary_long_documents_stay_formatted():
    section = "> > Quote\n\n- a\n  - b\n    1. [Doc][d]\n\n| a | b | c |\n|-|-|-|\n| 1 | | |\n| 2 |\n\n"
    tags = list_tags(render_markdown(section * 200 + f"[d]: {URL}{'x' * 200}"))
    assert [tags.count(tag) for tag in ("blockquote", "a", "td")] == [400, 200, 1200]
