"""The docs' examples run, and their tables leave nothing out."""

import re
from pathlib import Path

import pytest

from bot import settings
from bot.commands.catalogue import COMMANDS

DOCS = Path(__file__).parents[2] / "docs"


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
