"""What the features work on. Each function of a world sets a service up there, for a `with` block."""

import contextlib
import datetime
import io
import logging
import os
import sqlite3

import pypdf

from tests import samples
from tests.servers import dovecot, radicale

ORDERS = [(f"Firm {number % 50}", number) for number in range(2000)]
SUM = str(sum(total for _firm, total in ORDERS))
CSV = "\n".join(f"{firm},{total}" for firm, total in [("firm", "total"), *ORDERS])
SENTENCES = [f"Ferry {number} leaves the harbour at noon, its captain says." for number in range(200)]  # fmt: skip
WEEK = {"start": "2031-03-03", "end": "2031-03-09"}
CTAG = '<propfind xmlns="DAV:"><prop><getctag xmlns="http://calendarserver.org/ns/"/></prop></propfind>'


def pdf(pages):
    lines = " ".join(f"({sentence}) '" for sentence in SENTENCES[:45])
    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It has to rebuild the sample's index.
    drawn = samples.drawn_pdf(f"BT /F 11 Tf 16 TL 50 770 Td {lines} ET")
    reader = pypdf.PdfReader(io.BytesIO(drawn.replace(b"%%EOF", b"startxref\n0\n%%EOF")))
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_page(reader.pages[0])
    writer.write(file := io.BytesIO())
    return file.getvalue()


@contextlib.asynccontextmanager
async def basics(world):
    """A database of 2,000 orders, and a page of 200 paragraphs."""
    with contextlib.closing(sqlite3.connect(path := world.home / "orders.sqlite")) as db, db:
        db.execute("create table orders(firm, total)")
        db.executemany("insert into orders values (?, ?)", ORDERS)
    article = "".join(f"<p>{sentence}</p>" for sentence in SENTENCES)
    world.web.pages["/ferries"] = f"<html><title>Ferries</title><body><article>{article}</article>"
    world.env |= {"SAYSO_SQL_URL": f"sqlite:///{path}", "SAYSO_FETCH_ALLOW": "127.0.0.1"}
    yield


def fill(server, mails):
    """Writes the inbox's Maildir directly, which is much quicker than delivering."""
    with server.client() as client:
        client.select_folder("INBOX")  # The server makes the folders.
        for number, raw in enumerate(mails):
            arrived = 1_700_000_000 + number
            path = server.root / "mail" / "cur" / f"{arrived}.M{number}.old,S={len(raw)}:2,S"
            path.write_bytes(raw)
            os.utime(path, (arrived, arrived))
        assert client.select_folder("INBOX")[b"EXISTS"] == number + 1  # And its index.


def orders(count):
    for n in range(count):
        head = f"From: sender{n}@example.org\nSubject: Order {n}\nMessage-ID: <{n}@example.org>"
        yield (f"{head}\n\n" + f"The delivery of parcel{n}x is on its way.\n" * 20).encode()


def thread(count):
    """HTML mails that answer each other, each with a PDF of two pages and the CSV."""
    files = {"plan.pdf": pdf(2), "orders.csv": CSV.encode()}
    body = "".join(f'<p style="color: #222">{sentence}</p>' for sentence in SENTENCES[:50])
    ids = [f"<{number}@example.org>" for number in range(count)]
    for number, own in enumerate(ids):
        answers = {"References": " ".join(ids[:number]), "In_Reply_To": ids[number - 1]}
        yield dovecot.letter("Ferries", body, files=files, Message_ID=own, **answers if number else {})  # fmt: skip


@contextlib.asynccontextmanager
async def mailbox(mails, count, world):
    with dovecot.running() as server:
        fill(server, mails(count))
        world.env["SAYSO_IMAP_URL"] = server.url()
        yield


def _event(number):
    """Four a day, back from the end of `WEEK`. Every tenth is weekly, and every hundredth endless."""
    day = datetime.date(2031, 3, 9) - datetime.timedelta(days=number // 4)
    rule = "RRULE:FREQ=WEEKLY" + ";COUNT=10" * bool(number % 100)
    return [
        *("BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:benchmark", "BEGIN:VEVENT"),
        *(f"UID:{number}", "DTSTAMP:20290101T000000Z", f"SUMMARY:Meeting {number}"),
        f"DTSTART;TZID=Europe/Berlin:{day:%Y%m%d}T{10 + number % 4}0000",
        f"DTEND;TZID=Europe/Berlin:{day:%Y%m%d}T{10 + number % 4}4500",
        *[rule] * (number % 10 == 0),
        *(f"DESCRIPTION:{SENTENCES[0]}", "END:VEVENT", "END:VCALENDAR"),
    ]


def _contact(number):
    return [
        *("BEGIN:VCARD", "VERSION:3.0", f"UID:{number}", f"FN:José Núñez{number}x"),
        *(f"N:Núñez{number}x;José;;;", f"EMAIL:jose{number}@example.org"),
        *(f"TEL:+34 600 {number:06}", "ORG:Harbour Ferries", "END:VCARD"),
    ]


@contextlib.asynccontextmanager
async def dav(events, contacts, world):
    (folder := world.home / "radicale").mkdir()
    with radicale.running(folder) as root:
        account = radicale.User(root, folder, "user0", None)
        await account.add_calendar("calendar")
        await account.add_address_book("contacts")
        files = {f"calendar/{n}.ics": _event(n) for n in range(events)}
        files |= {f"contacts/{n}.vcf": _contact(n) for n in range(contacts)}
        for name, lines in files.items():
            (folder / "collection-root/user0" / name).write_text("\r\n".join([*lines, ""]))
        for collection in ("calendar/", "contacts/"):  # The server fills its caches.
            await account.request("PROPFIND", collection, CTAG)
        world.env |= {"SAYSO_CALDAV_URL": account.url, "SAYSO_CARDDAV_URL": account.url}
        yield
