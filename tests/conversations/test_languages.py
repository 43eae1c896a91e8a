import ast
import re
import string
from pathlib import Path

import polib
import pytest

from tests.doubles.model import mail
from tests.world import until
from tools.support.i18n import LANGUAGES

ROOT = Path(__file__).parents[2]


def messages():
    """The first argument of each `_()` and `N_()` in the source."""
    trees = (
        ast.parse(file.read_text())
        for folder in ("bot", "tools")
        for file in sorted((ROOT / folder).rglob("*.py"))
    )
    calls = [
        n
        for tree in trees
        for n in ast.walk(tree)
        if isinstance(n, ast.Call) and getattr(n.func, "id", "") in ("_", "N_")
    ]
    assert not any(isinstance(call.args[0], ast.JoinedStr) for call in calls), (
        "an f-string cannot be translated"
    )
    return list(
        dict.fromkeys(
            call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)
        )
    )


def fixed_parts(text):
    placeholders = sorted(name for _, name, _, _ in string.Formatter().parse(text) if name)
    return placeholders, set(re.findall(r"/[a-z]+|[A-Z]+_[A-Z_]+|^⚠", text))


@pytest.mark.parametrize("code", [code for code in LANGUAGES if code != "en"])
def test_a_catalogue_has_every_message_with_its_placeholders(code):
    catalogue = {
        e.msgid: e.msgstr
        for e in polib.pofile(
            str(ROOT / "tools/support/locales" / f"{code}.po")
        ).translated_entries()
    }
    assert set(catalogue) == set(messages())
    assert [
        source for source, words in catalogue.items() if fixed_parts(source) != fixed_parts(words)
    ] == []


async def test_each_copy_of_a_card_is_in_its_reader_s_language(world, model, member, admin):
    await world.with_rules('tool = "send_email"; decide = "admin"')
    member.language, admin.language = "ru", "zh-hant"
    await admin.says("/start")
    model.script(mail())
    card = await member.says("Mail Kim")
    assert "Кому: kim@example.org" in card.text and "收件者: kim@example.org" in admin.sees[-1].text
    await admin.taps(admin.sees[-1], "核准")
    assert "Выполнено" in card.text
    assert "зашифрован" in (await member.uploads("a.docx", b"\xd0\xcf\x11\xe0")).text


async def test_a_chosen_language_outlasts_telegram_s(bot, member, telegram):
    assert "español" in (await member.says("/language es-MX")).text
    await bot.start()
    assert "tu id es 11" in (await member.says("/whoami")).text
    assert "English" in (await member.says("/language auto")).text
    await member.says("/language 简体中文")

    def menu(**marks):
        return [
            m["commands"] for m in telegram.called("setMyCommands") if marks.items() <= m.items()
        ]

    await until(lambda: "命令" in str(menu(scope={"type": "chat", "chat_id": 11})))
    assert "Команды" in str(menu(language_code="ru"))
