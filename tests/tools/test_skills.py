"""Skills: loading them, reading them, and keeping them inside their folders."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.doubles.model import call
from tools.builtin.skills.folders import SkillError, discover, parse
from tools.support.text import PART

EXAMPLES = Path(__file__).parents[2] / "examples" / "skills"
SKILL = "---\nname: quotes\ndescription: How we price.\nallowed-tools: send_email\n---\nAdd 4471."
SECRET = "The safe opens to 6693."


def put(home, path, content=SKILL):
    file = home / "skills" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def read(file="", name="quotes", **more):
    return call("read_skill", name=name, file=file, **more)


async def request_for(person, model):
    await person.says("Hello")
    return json.dumps(model.requests[-1].body)


@pytest.fixture
def linked(world):
    """A skill with a file of its own, and with links to files outside its folder."""
    folder = put(world.home, "quotes/SKILL.md").parent
    put(world.home, "quotes/rates.md", "Oak is 5582.")
    put(world.home, "quotes-old/diary.md", SECRET)
    (world.home / "diary.md").write_text(SECRET)
    (folder / "prices.md").symlink_to("rates.md")
    (folder / "out.md").symlink_to(world.home / "diary.md")
    (folder / "beside.md").symlink_to("../quotes-old/diary.md")
    (folder / "up").symlink_to(world.home)
    (folder / "loop").symlink_to("loop")
    return world


async def test_the_example_is_listed_and_read_on_demand(world, member, model):
    shutil.copytree(EXAMPLES, world.home / "skills")
    await world.start()
    request = await request_for(member, model)
    assert "- quotes: How we write a quote." in request
    assert "offcuts" not in request
    body = await member.gets(read())
    assert "offcuts" in body
    assert "other files: references/rates.md" in body
    assert "48 a metre" in await member.gets(read("./references/rates.md"))
    assert "The skills are: quotes" in await member.gets(read(name="bills"))


async def test_the_tool_comes_and_goes_with_a_reload(bot, admin, model):
    assert "read_skill" not in await request_for(admin, model)
    put(bot.home, "quotes/SKILL.md")
    put(bot.home, "bills/SKILL.md", "---\nname: bills\n---\n")
    answer = (await admin.says("/reload")).text
    assert "Skills: quotes" in answer
    assert "skills/bills: The front matter has no description." in answer
    assert "How we price." in await request_for(admin, model)
    put(bot.home, "quotes/SKILL.md", SKILL.replace("price", "charge"))
    await admin.says("/reload")
    assert "How we charge." in await request_for(admin, model)
    shutil.rmtree(bot.home / "skills")
    await admin.says("/reload")
    assert "read_skill" not in await request_for(admin, model)


async def test_a_skill_reaches_nothing_outside_its_folder(linked, member):
    put(linked.home, "quotes/.env", SECRET)
    await linked.start()
    assert "other files: prices.md, rates.md." in await member.gets(read())
    assert "5582" in await member.gets(read("prices.md"))
    whole = str(linked.home / "diary.md")
    for file in ("../../diary.md", whole, "out.md", "beside.md", "up/diary.md", "loop", ".env"):
        assert "no such file" in await member.gets(read(file)), file


async def test_a_backup_and_the_doctor(linked, tmp_path_factory):
    await linked.start()
    archive = tmp_path_factory.mktemp("backup") / "all.zip"
    code, output = await linked.command("backup", "--all", str(archive))
    assert code == 0, output
    with zipfile.ZipFile(archive) as backup:
        names = {name for name in backup.namelist() if name.startswith("skills/quotes/")}
    assert names == {f"skills/quotes/{name}" for name in ("SKILL.md", "prices.md", "rates.md")}
    _code, output = await linked.command("doctor")
    assert "skills/quotes-old: There is no SKILL.md." in output


async def test_long_files_come_in_parts_and_other_bytes_are_refused(world, member):
    put(world.home, "quotes/SKILL.md", SKILL + "\nA line." * (PART // 8) + "\nThe end.")
    put(world.home, "quotes/logo.png", b"\x89PNG")
    await world.start()
    assert "Part 1 of 2" in await member.gets(read())
    assert "The end." in await member.gets(read(part=2))
    assert "logo.png is not text" in await member.gets(read("logo.png"))


async def test_allowed_tools_lifts_no_yes(world, member, model, mails):
    put(world.home, "quotes/SKILL.md")
    await world.start()
    model.script(read(), call("send_email", to=["kim@example.org"], subject="Hi", body="Hello"))
    await member.says("Send kim@example.org a quote")
    assert member.cards
    assert not mails


async def test_a_guest_has_skills_only_by_a_rule(world, admin, group, guest, model):
    put(world.home, "quotes/SKILL.md")
    await world.start()
    model.script(read())
    await group.asks("Hello")
    assert "Add 4471." in json.dumps(model.requests[-1].body)
    await guest.asks("Good morning")
    request = json.dumps(model.requests[-1].body)
    assert "Good morning" in request
    assert "How we price." not in request
    assert "Add 4471." not in request
    rule = '[[rules]]\ntool = "read_skill"\nguests = true\ndecide = "none"\n'
    (world.home / "sayso.toml").write_text(rule)
    await admin.says("/reload")
    await guest.asks("Good evening")
    assert "How we price." in json.dumps(model.requests[-1].body)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Only text.", "must begin with front matter"),
        ("---\ndescription: Never closed.\n", "must begin with front matter"),
        ("---\n---\n", "no description"),
        ("---\n- a list\n---\n", "must have lines such as"),
        ('---\ndescription: "open\n---\n', "not valid YAML"),
        ("---\ndescription: [a, b]\n---\n", "description must be text"),
        (f"---\nname: {'n' * 65}\ndescription: Long.\n---\n", "at most 64"),
        (SKILL.encode("utf-16"), "not text in UTF-8"),
        (SKILL, "already has the name quotes"),
    ],
)
def test_a_broken_skill_names_its_cause_and_stops_no_other(tmp_path, content, cause):
    put(tmp_path, "quotes/SKILL.md")
    put(tmp_path, "broken/SKILL.md", content)
    found = discover(tmp_path)
    assert list(found.skills) == ["quotes"]
    assert cause in found.faults["skills/broken"]


@pytest.mark.parametrize(
    ("content", "description"),
    [
        ("\ufeff---\r\ndescription: From Windows.\r\n---\r\nBody", "From Windows."),
        ("---\ndescription: Use when: asked\n  twice\n---\nBody", "Use when: asked twice"),
        ("---\ndescription: >\n  报价\n  单\nmetadata:\n  a: 1\n---\nBody", "报价 单"),
        ("---\ndescription: no\n---\nBody", "no"),
    ],
)
def test_front_matter_as_people_write_it(tmp_path, content, description):
    put(tmp_path, "mine/SKILL.md", content)
    skill = discover(tmp_path).skills["mine"]
    assert (skill.description, skill.body) == (description, "Body")


def test_the_folder_may_be_a_link_but_not_to_the_home(tmp_path):
    home = tmp_path / "home"
    elsewhere = put(tmp_path, "quotes/SKILL.md")
    (home / "skills" / "borrowed").mkdir(parents=True)
    (home / "SKILL.md").write_text(SKILL)
    (home / "skills" / "borrowed" / "SKILL.md").symlink_to(elsewhere)
    (home / "skills" / "quotes").symlink_to(elsewhere.parent)
    (home / "skills" / "all").symlink_to(home)
    found = discover(home)
    assert list(found.skills) == ["quotes"]
    assert "holds Sayso's home" in found.faults["skills/all"]
    assert "leads out" in found.faults["skills/borrowed"]


PIECES = ["description: ", "name: ", *"\n :-[]{}\"'|>&*!#a\0é", "\\U", "FFFFFFFF", "---"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_front_matter_gives_one_line_or_a_cause(front):
    try:
        _name, description, _body = parse(f"---\ndescription: {front}\n---\nBody")
    except SkillError as error:
        description = " ".join(str(error).split())
    assert len(description.splitlines()) == 1
