import ast
import functools
import re
import string
import subprocess
import sys
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from tests.doubles.model import mail
from tests.world import until
from tools.i18n import LANGUAGES, ngettext, speaking

ROOT = Path(__file__).parents[2]


@functools.cache
def messages():
    """Each message in the source: a text, or a singular and a plural."""
    methods = [("**.py", "tools.i18n.extraction:extract"), ("**.html", "jinja2.ext:babel_extract")]
    return {
        found[2]
        for folder in ("bot", "tools")
        for found in extract_from_dir(ROOT / folder, methods)
    }


def forms(message):
    return [message] if isinstance(message, str) else message


def fixed_parts(text):
    placeholders = sorted(name for _, name, _, _ in string.Formatter().parse(text) if name)
    return placeholders, set(re.findall(r"/[a-z]+|[A-Z]+_[A-Z_]+|^⚠", text))


@pytest.mark.parametrize("code", [code for code in LANGUAGES if code != "en"])
def test_a_catalogue_has_every_message_with_its_placeholders(code):
    with (ROOT / "tools/i18n/locales" / f"{code}.po").open("rb") as file:
        catalogue = read_po(file)
    entries = [entry for entry in catalogue if entry.id]
    assert {entry.id for entry in entries} == messages()
    for entry in entries:
        assert not entry.fuzzy, entry.id
        assert len(forms(entry.string)) == (catalogue.num_plurals if entry.pluralizable else 1)
        for words in forms(entry.string):
            assert words, entry.id
            assert fixed_parts(words) == fixed_parts(forms(entry.id)[-1]), entry.id


def test_no_message_is_an_f_string_which_could_not_be_translated():
    assert [
        f"{file}:{node.lineno}"
        for folder in ("bot", "tools")
        for file in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", "") in ("_", "N_", "ngettext")
        and any(isinstance(argument, ast.JoinedStr) for argument in node.args)
    ] == []


@pytest.mark.parametrize(
    ("code", "count", "ending"),
    [
        ("en", 1, "after 1 second."),
        ("en", 0, "after 0 seconds."),
        ("es", 1, "1 segundo."),
        ("es", 2, "2 segundos."),
        ("ru", 21, "21 секунду."),
        ("ru", 3, "3 секунды."),
        ("ru", 11, "11 секунд."),
        ("zh-Hans", 2, "2 秒后被中止。"),
        ("zh-Hant", 2, "2 秒後被中止。"),
    ],
)
def test_a_count_takes_its_language_s_form(code, count, ending):
    with speaking(code):
        words = ngettext(
            "It was stopped after {count} second.", "It was stopped after {count} seconds.", count
        )
    assert words.endswith(ending)


def test_english_does_not_import_babel():
    program = "import sys; from tools.i18n import _; _('Yes'); print('babel' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).strip() == b"False"


async def test_each_copy_of_a_card_is_in_its_reader_s_language(world, model, member, admin):
    await world.with_rules('tool = "send_email"; decide = "admin"')
    member.language, admin.language = "ru", "zh-hant"
    await admin.says("/start")
    model.script(mail())
    card = await member.says("Mail Kim")
    assert "Кому: kim@example.org" in card.text and "收件者：kim@example.org" in admin.sees[-1].text
    await admin.taps(admin.sees[-1], "核准")
    assert "Выполнено." in card.text
    assert "已完成。" in admin.sees[-1].text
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

    await until(lambda: menu(language_code="ru"))
    await until(lambda: "命令" in str(menu(scope={"type": "chat", "chat_id": 11})))
    assert "Команды" in str(menu(language_code="ru"))


async def test_the_record_and_the_lists_are_wholly_in_chinese(world, model, member, admin):
    await world.with_rules(
        'tool = "send_email"; destinations = ["a.org", "b.org"]; decide = "none"'
    )
    admin.language = "zh-hans"
    assert "send_email（需要你同意；a.org、b.org：直接执行）" in (await admin.says("/tools")).text
    for command in ("/invite 3", "/invite revoke 1", "/reload"):
        await admin.says(command)
    for command in ("/deny not\nnow", "/new"):
        model.script(mail())
        await member.says("Mail Kim")
        await member.says(command)
    record = (await admin.says("/audit")).text
    for detail in ("邀请 1，3 个名额", "邀请 1\n", "规则 1 条", "理由：not ↵ now", "新的对话。"):
        assert detail in record
