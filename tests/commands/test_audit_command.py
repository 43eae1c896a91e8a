import datetime
import io
import json

import openpyxl
import pytest
from sqlalchemy import insert

from bot.services.audit_filters import Filters, month_in
from storage import tables
from tests.clock import at_noon
from tests.doubles.model import mail

MARCH = datetime.datetime(2024, 3, 10, tzinfo=datetime.UTC).timestamp()
APRIL = datetime.datetime(2024, 4, 10, tzinfo=datetime.UTC).timestamp()


async def put(world, *requests):
    """Each is (time, requester, name, tool). Zoe approved it."""

    def write(db):
        for number, (at, who, name, tool) in enumerate(requests, 1):
            row = {"at": at, "request": number, "requester": who, "requester_name": name}
            row |= {"tool": tool, "detail": ""}
            db.run(insert(tables.audit), event="requested", arguments={"n": number}, **row)
            db.run(insert(tables.audit), event="approved", actor=77, actor_name="Zoe", **row)

    await world.app.store.write(write)


@pytest.mark.parametrize(
    "typed",
    [
        "2024-03",
        "2024/3",
        "03.2024",
        "March",
        "mar 2024",
        "2024 March",
        "marzo de 2024",
        "марта 2024",
        "3月",
        "2024年3月",
        "三月",
        "last month",
    ],
)
def test_a_month_is_read_as_people_type_it(typed):
    assert month_in(typed, datetime.date(2024, 4, 30)) == datetime.date(2024, 3, 1)


@pytest.mark.parametrize("typed", ["3", "2024", "2024-13", "2024-03-10", "3 2024", "Ana"])
def test_other_words_are_no_month(typed):
    assert month_in(typed, datetime.date(2024, 4, 30)) is None


def test_a_month_with_no_year_is_the_latest_and_runs_by_the_reader_s_clock():
    month = month_in("December", datetime.date(2025, 1, 5))
    period = Filters(month=month).selection("Asia/Shanghai").period
    ends = [f"{datetime.datetime.fromtimestamp(at, datetime.UTC):%F %H}" for at in period]
    assert ends == ["2024-11-30 16", "2024-12-31 16"]


async def test_a_request_is_one_entry_in_the_reader_s_zone(bot, model, member, admin):
    model.script(mail())
    await member.taps(await member.says("Mail Kim"), "Approve")
    await admin.says("/timezone Asia/Shanghai")
    text = (await admin.says("/audit")).text
    assert text.count("send_email") == 1
    assert "to: kim@example.org\n" in text
    assert "Asia/Shanghai · approved · Mia (11)\n" in text


async def test_filters_combine_in_any_order(bot, admin):
    await put(
        bot,
        (MARCH, 71, "May Chen", "send_email"),
        (APRIL, 71, "May Chen", "send_email"),
        (MARCH, 72, "Bo Chen", "send_email"),
        (MARCH, 71, "May Chen", "create_event"),
    )
    for typed in ("2024-03 May Chen send_email", "SEND_EMAIL, @may March 2024"):
        text = (await admin.says(f"/audit {typed}")).text
        assert text.startswith("2024-03 · May Chen (71) · send_email. Entries: 1.\n\n#1 ")
    assert "n: 2" in (await admin.says("/audit zoe 2024-04")).text
    assert (await admin.says("/audit 2024-05")).text == "No entry matches: 2024-05."
    assert "@71 (May Chen), @72 (Bo Chen)" in (await admin.says("/audit Chen")).text
    assert "one filter too many" in (await admin.says("/audit 2024-03 2024-04")).text
    for typed in ("2024-13", "nobody", "999"):
        assert (await admin.says(f"/audit {typed}")).text.startswith(f"“{typed}” is no month")

    _code, output = await bot.command("audit", "--format", "json", "--person", "May", "2024-03")
    assert [row["request"] for row in json.loads(output)] == [1, 1, 4, 4]
    code, output = await bot.command("audit", "--month", "soon")
    assert code == 2
    assert output.startswith("“soon” is no month")


async def test_a_long_answer_is_a_spreadsheet_whose_text_stays_text(bot, admin):
    await put(bot, *[(MARCH, 71, "=1+1", "send_email")] * 11)
    name, content = (await admin.says("/audit 2024-03")).file
    rows = list(openpyxl.load_workbook(io.BytesIO(content)).active.rows)
    assert (name, len(rows)) == ("audit-2024-03.xlsx", 12)
    assert [cell.value for cell in rows[1][3:7]] == ["=1+1 (71)", "Zoe (77)", "approved", "n: 1"]
    assert rows[1][3].data_type == "s"


async def test_only_an_admin_s_usage_comes_with_a_chart(bot, member, admin):
    at_noon(bot)
    await member.says("Hello")
    assert (await member.says("/usage")).text.startswith("Today: 120 tokens")
    assert (await admin.says("/usage")).file[1].startswith(b"\x89PNG")


async def test_a_person_s_entries_include_changes_of_their_role(bot, admin):
    await admin.says("/block 555")
    assert "Entries: 1.\n\nblocked\n" in (await admin.says("/audit @555")).text
