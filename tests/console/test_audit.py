"""The Audit page."""

import io
import random

import openpyxl
from sqlalchemy import insert

from bot.services.audit_report import grouped
from storage import audit, tables
from storage.people import Person
from tests.commands.test_audit_command import APRIL, MARCH, put
from tests.doubles.model import mail

TITLES = "//summary/span[@class='grow']/text()[1]"


def titles(page):
    return [title.strip() for title in page.find(TITLES)]


async def test_a_request_is_one_entry_and_its_text_stays_text(console, model, admin, member):
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    assert "Nothing is on record." in (await ada.get("/audit")).text
    model.script(mail(subject="<b>Hi</b>", body="word " * 60 + "\nthe end"))
    await member.taps(await member.says("Mail Kim"), "Approve")
    page = await ada.get("/audit")
    assert titles(page) == ["#1 send_email"]
    for words in ("Asked by Mia (11)", "to kim@example.org", "<b>Hi</b>", "approved · Mia (11)"):
        assert words in page.text
    assert "the end" not in page.text
    (in_full,) = page.find("//details//a/@href")
    assert "the end" in (await ada.get(in_full)).text
    for path in ("/audit", "/audit/export", in_full):
        assert (await mia.get(path)).status == 403


async def test_filters_hold_for_every_page_and_for_the_export(console, world, admin):
    await put(
        world,
        *[(MARCH, 71, "=1+1", "send_email")] * 27,
        (APRIL, 71, "=1+1", "send_email"),
        (MARCH, 72, "Bo", "send_email"),
        (MARCH, 71, "=1+1", "create_event"),
    )
    ada = await console.sign_in(admin)
    first = await ada.get("/audit?month=2024-03&person=71&tool=send_email")
    assert first.find("//option[@selected]/@value") == ["2024-03", "71", "send_email"]
    second = await ada.get(first.find("//a[@rel='next']/@href")[0])
    assert titles(first) + titles(second) == [f"#{n} send_email" for n in range(27, 0, -1)]

    file = await ada.get(second.find("//a[contains(@href, 'export')]/@href")[0])
    assert file.headers["Content-Disposition"].endswith("audit-2024-03.xlsx")
    _headings, *rows = openpyxl.load_workbook(io.BytesIO(file.body)).active.rows
    assert [row[1].value for row in rows] == list(range(1, 28))
    assert (rows[0][3].value, rows[0][3].data_type) == ("=1+1 (71)", "s")

    assert titles(await ada.get("/audit?month=2024-04&person=77&tool=")) == ["#28 send_email"]
    assert "No entry matches" in (await ada.get("/audit?month=2024-05")).text
    for wrong in ("?month=2024-13", "?person=Bo", "?tool=%07", "/entry/999"):
        assert (await ada.get(f"/audit{wrong}")).status == 404


async def test_the_page_selects_the_entries_that_the_command_does(bot):
    chance = random.Random(1)

    def check(db):
        for _row in range(150):
            number = chance.randrange(1, 60)
            row = {"at": chance.randrange(100), "actor": chance.randrange(1, 6), "event": "done"}
            if number % 3:
                row |= {"call_id": number, "tool": f"tool{number % 2}"}
                row |= {"request": number if number % 3 == 1 else None}
            db.run(insert(tables.audit), **row)
        for period in (None, (20, 40)):
            for person in (None, Person(3, "3")):
                for tool in (None, "tool1"):
                    wanted = audit.Selection(period, person, tool)
                    expected = grouped(audit.rows(db, audit.ids(db, wanted)))
                    beginnings = audit.beginnings(db, wanted, 0, 200)
                    assert beginnings == [rows[0].id for rows in reversed(expected)] != []
                    assert grouped(audit.entries_at(db, beginnings)) == expected

    await bot.app.store.write(check)
