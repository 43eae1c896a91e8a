"""The docs' examples run, their links lead somewhere, and their tables leave nothing out."""

import functools
import itertools
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from bot import settings
from bot.commands.catalogue import COMMANDS

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def examples(language):
    pages = (page.read_text() for page in sorted(DOCS.glob("*.md")))
    return [
        code for page in pages for code in re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)
    ]


@pytest.mark.parametrize("toml", examples("toml"))
async def test_each_toml_example_starts_the_bot(world, admin, toml):
    (world.home / "sayso.toml").write_text(toml)
    await world.start(**dict.fromkeys(re.findall(r"\$\{(\w+)}", toml), "a-secret-of-the-docs"))
    assert "send_email" in (await admin.says("/tools")).text


def test_every_setting_and_command_is_documented():
    text = (DOCS / "settings.md").read_text()
    names = [
        settings.variable(field)
        for field in settings.Settings.model_fields
        if field not in ("rules", "hooks")
    ]
    assert [name for name in names if f"`{name}`" not in text] == []
    text = (DOCS / "commands.md").read_text()
    assert [name for name in COMMANDS if not re.search(rf"`/{name}\b", text)] == []


@functools.cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links_in(page):
    """The targets of its links and pictures. Those in code are only text."""
    spans = (span for token in tokens_of(page) for span in token.children or ())
    return [target for span in spans if (target := span.attrGet("href") or span.attrGet("src"))]


def anchors_in(page):
    """The anchors that GitHub gives to its headings. A repeated one gets a number."""
    anchors, seen = set(), Counter()
    for opening, heading in itertools.pairwise(tokens_of(page)):
        if opening.type == "heading_open":
            words = "".join(span.content for span in heading.children)
            anchor = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
            seen[anchor] += 1
    return anchors


def is_broken(link, source):
    """Whether a relative link in that file leads to no file, or to no heading in it."""
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = (source.parent / unquote(parts.path)).resolve() if parts.path else source
    if not target.exists():
        return True
    has_anchor = target.suffix == ".md" and bool(parts.fragment)
    return has_anchor and unquote(parts.fragment) not in anchors_in(target)


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# Sayso's `own` copy\n\n## Limits\n\n## Limits\n\n```sh\n# Comment [x](code.md)\n```\n\n"
        "[1](#saysos-own-copy) [2](a.md#limits-1) [3](https://example.org/b.md) [4](b.md)\n\n"
        "| A |\n|---|\n| [5](a.md#limits-2) [6](#comment) ![7](c.png) |\n"
    )
    broken = [link for link in links_in(page) if is_broken(link, page)]
    assert broken == ["b.md", "a.md#limits-2", "#comment", "c.png"]


def test_every_relative_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *(ROOT / "examples").rglob("*.md")]
    links = [(page, link) for page in pages for link in links_in(page)]
    assert links
    assert [f"{page.name}: {link}" for page, link in links if is_broken(link, page)] == []


def test_every_page_that_the_product_names_exists():
    patterns = ("bot/**/*.py", "bot/**/*.html", "tools/**/*.py", "deploy/*.yaml")
    texts = (file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    named = {link for text in texts for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", text)}
    assert "docs/settings.md" in named
    assert [link for link in sorted(named) if is_broken(link, ROOT / "README.md")] == []
