import io
import zipfile

import pytest

from bot.agent import attachments
from tests import samples
from tests.doubles.model import call, mail
from tests.doubles.telegram import TOKEN, Refusal

pytestmark = pytest.mark.both_stores


def bomb():
    with (
        zipfile.ZipFile(
            file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("a", "w") as member,
    ):
        for _ in range(401):
            member.write(bytes(1 << 20))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pdf", lambda: samples.pdf("The rent is 900")),
        ("locked for editing.PDF", lambda: samples.pdf("The rent is 900", password="")),
        ("a.docx", lambda: samples.word("Lease", "The rent is 900", "monthly")),
        ("a.md", lambda: "# Lease\nThe rent is 900"),
        ("a.txt", lambda: "The rent is 900".encode("utf-16")),
    ],
)
async def test_a_document_is_read(bot, model, member, name, content):
    assert (await member.uploads(name, content(), caption="How much?")).text == "OK."
    assert "The rent is 900" in model.last.asked and "How much?" in model.last.asked
    assert TOKEN.encode() not in bot.stored()


async def test_a_word_file_is_read_with_its_tracked_changes_and_fields(bot, model, member):
    content = samples.word_xml(
        "<w:p><w:r><w:t>Rent:</w:t></w:r><w:del><w:r><w:delText>800</w:delText></w:r></w:del>"
        "<w:moveFrom><w:r><w:t>700</w:t></w:r></w:moveFrom><w:ins><w:r><w:t>900</w:t></w:r></w:ins></w:p>",
        "<w:sdt><w:sdtContent><w:p><w:r><w:t>Tenant: Kim</w:t></w:r></w:p></w:sdtContent></w:sdt>",
    )
    await member.uploads("lease.docx", content)
    assert model.last.asked.endswith("> Rent:900\n> \n> Tenant: Kim\n> \n> Draft 2")


async def test_a_long_document_is_read_in_parts(bot, model, member):
    lines = [f"Clause {number}." for number in range(2000)]
    await member.uploads("terms.txt", "\n".join(lines))
    assert "(Part 1 of 3.)" in model.last.asked
    parts = [await member.gets(call("read_file", name="terms.txt", part=n)) for n in (1, 2, 3, 4)]
    assert [line for part in parts for line in part.splitlines() if "Clause" in line] == lines
    assert "only parts 1 to 3" in parts[3]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.pdf", lambda: samples.pdf("Secret", password="x"), "encrypted"),
        ("a.pdf", lambda: b"%PDF-1.7 broken", "It is damaged"),
        ("a.docx", bomb, "Unpacked"),
        ("a.exe", lambda: b"MZ\0", "I read PDF"),
        ("a.csv", lambda: b"", "empty"),
        ("a.csv", lambda: "a,b\n1,2,3\n4,5\n6,7", "Row 2 has 3 cells"),
    ],
)
async def test_what_cannot_be_read_is_explained(bot, model, member, name, content, said):
    assert said in (await member.uploads(name, content())).text and not model.requests


async def test_size_time_and_outages_are_explained(bot, member, telegram, monkeypatch):
    assert "20 MB" in (await member.says(document={"file_id": "x", "file_size": 21 << 20})).text
    telegram.fail("getFile", Refusal(400, "Bad Request: file is too big"))
    assert "20 MB" in (await member.says(document={"file_id": "x"})).text
    monkeypatch.setattr(attachments, "SECONDS", 0.001)
    assert "stopped after" in (await member.uploads("a.txt", "Slow")).text


@pytest.mark.parametrize(
    "sql, shown",
    [
        ("select sum(amount) from sales.csv", '"amount" INTEGER'),
        ("select sum(total) from sales", '"amount" INTEGER'),
        ("select sum(amount) from sheet", "are:\nsales\n"),
    ],
)
async def test_a_guessed_name_is_answered_with_the_real_ones(bot, member, sql, shown):
    await member.uploads("sales.csv", "item,amount\ntea,12\njam,7\n")
    result = await member.gets(call("query_files", sql=sql))
    assert shown in result and "call again" in result


async def test_tables_are_queried_in_their_own_conversation_only(bot, model, member, member2):
    await member.uploads("Orders 2026.csv", "customer;total\n1;0,10\n1;0,20\n2;5,00\n")
    await member.uploads(
        "book.xlsx", samples.workbook(People=[["id", "name"], [1, "Acme"]], Other=[["a"], [1]])
    )
    summing = call(
        "query_files", sql="select name, sum(total) from orders_2026 join people on id = customer"
    )
    assert '["Acme", 0.3]' in await member.gets(summing)
    for sql in ("delete from orders_2026", f"attach '{bot.home}/sayso.db' as people"):
        assert "not allowed" in await member.gets(call("query_files", sql=sql))
    assert "there are none" in await member2.gets(summing)


async def test_an_ambiguity_is_told_and_never_summed(bot, member):
    await member.uploads("a.csv", "item;price\ntea;1.234\n")
    assert "“1.234” in row 2 could be 1234 or 1.234" in member.sees[0].text
    assert "is text" in await member.gets(call("query_files", sql="select sum(price) from a"))


async def test_a_reply_to_a_file_in_a_group_reads_it(bot, model, group, guest):
    sent = guest.message(document=guest.file("The rent is 900", file_name="a.txt"))
    await group.asks("What is this?", reply_to_message=sent)
    assert "The rent is 900" in model.last.asked


async def test_a_mail_attaches_exactly_the_file_on_its_card(bot, model, member, member2, mails):
    model.script(mail(attachments=["счёт.zip"]))
    card = await member.uploads("счёт.zip", b"first", caption="Mail this to Kim")
    assert "Attachments: счёт.zip" in card.text
    await member.uploads("счёт.zip", b"second")
    await member.taps(card, "Approve")
    (attached,) = mails[0].iter_attachments()
    assert (attached.get_filename(), attached.get_content()) == ("счёт.zip", b"first")
    for name in ("счёт.zip", "/etc/passwd"):
        refusal = await member2.gets(mail(attachments=[name]))
        assert f"no file {name!r} to attach" in refusal
        assert "files are: none" in refusal
