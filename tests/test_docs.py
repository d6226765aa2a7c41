"""The manual's links resolve, and its settings reference is complete."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_valid_link(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


def test_every_relative_link_resolves():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())]
    assert len(links) > 50
    assert [(page.name, link) for page, link in links if not is_valid_link(page, link)] == []


def test_the_reference_lists_every_environment_variable():
    sources = [*ROOT.glob("audinote_site/settings/*.py"), ROOT / "mcp_gateway/transports/stdio.py"]
    names = {
        name for source in sources for name in re.findall(r'\("((?:AUDINOTE_\w+|[A-Z]+_URL))"', source.read_text())
    }
    reference = (ROOT / "docs/settings.md").read_text()
    assert len(names) > 20
    assert sorted(name for name in names if f"`{name}`" not in reference) == []
