"""What the features work on. Each function of a world sets a service up there, for a `with` block."""

import contextlib
import datetime
import io
import logging
import os
import sqlite3
import time

import pypdf
from sqlalchemy import func, insert, literal, select, true

from benchmarks import history
from storage import connections, people, tables
from storage.engine.store import Store
from storage.ids import External
from tests import samples
from tests.doubles.graph import contacts as graph_contacts
from tests.doubles.graph import logins as graph_logins
from tests.doubles.graph import mail as graph_mail
from tests.doubles.graph.server import GraphServer
from tests.servers import dovecot, radicale
from tests.servers.ports import free_port
from tools.connections.pool import capabilities_of
from tools.connections.vault import Secret, Vault

ORDERS = [(f"Firm {number % 50}", number) for number in range(2000)]
SUM = str(sum(total for _firm, total in ORDERS))
CSV = "\n".join(f"{firm},{total}" for firm, total in [("firm", "total"), *ORDERS])
SENTENCES = [f"Ferry {number} leaves the harbour at noon, its captain says." for number in range(200)]  # fmt: skip
WEEK = {"start": "2031-03-03", "end": "2031-03-09"}
HOOK_SECRET = "a-hook-secret-for-the-benchmark-4471"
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


def quote(sections):
    """Markdown, of which two sections fill about a page."""
    rows = "".join(f"| {firm} | {total} € |\n" for firm, total in ORDERS[:8])
    section = (
        f"{' '.join(SENTENCES[:10])}\n\n- **One** way\n- Return\n\n| Firm | Total |\n|-|-|\n{rows}"
    )
    return "".join(f"## Route {number}\n\n{section}\n" for number in range(1, sections + 1))


def store_of(world):
    """Opens the running bot's store, as a command such as `sayso keys` does."""
    return Store.open(f"sqlite:///{world.home / 'sayso.db'}", migrate=False)


def person_of(db, telegram_id):
    return people.find(db, External("telegram", str(telegram_id)))


@contextlib.asynccontextmanager
async def basics(world):
    """A database of 2,000 orders, and a page of 200 paragraphs."""
    with contextlib.closing(sqlite3.connect(path := world.home / "orders.sqlite")) as db, db:
        db.execute("create table orders(firm, total)")
        db.executemany("insert into orders values (?, ?)", ORDERS)
    for count in (20, 200):
        article = "".join(f"<p>{sentence}</p>" for sentence in SENTENCES[:count])
        page = f"<html><title>Ferries</title><body><article>{article}</article>"
        world.web.pages[f"/ferries{count}"] = page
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


@contextlib.asynccontextmanager
async def own_mailbox(count, world):
    """The bot has no mailbox. `connect` gives this one to a person."""
    with dovecot.running() as server:
        fill(server, orders(count))
        sending = {name: world.env.pop(name) for name in ("SAYSO_SMTP_URL", "SAYSO_MAIL_FROM")}
        world.own_settings = sending | {"SAYSO_IMAP_URL": server.url()}
        yield


def connect(db, world, telegram_id):
    person, settings, account = person_of(db, telegram_id), world.own_settings, str(telegram_id)
    if not db.run(select(tables.connections).where(tables.connections.c.brought_by == account)):
        sealed = Vault(world.home, "", False).seal(Secret(settings), account)
        address, can = settings["SAYSO_MAIL_FROM"], capabilities_of(settings)
        connections.add(db, person.id, account, "work", address, can, sealed)


@contextlib.asynccontextmanager
async def graph(count, world):
    """A mailbox on the stand-in for Microsoft Graph."""
    mail = graph_mail.Mail(server := GraphServer())
    graph_contacts.Contacts(server)
    server.url = await world.serve(server.app)
    for raw in orders(count):
        mail.deliver(raw.replace(b"\n", b"\r\n"))
    await graph_logins.log_in_main(world, server)
    world.mailbox.mails = mail.sent
    yield


@contextlib.asynccontextmanager
async def library(passages, world):
    """One document, with a heading for each passage."""
    (folder := world.home / "library").mkdir()
    sections = (
        f"# Berth {n}\n\nThe key is key{n}x. {' '.join(SENTENCES[n % 190 :][:8])}\n\n"
        for n in range(passages)
    )
    (folder / "harbour.md").write_text("".join(sections))
    yield


@contextlib.asynccontextmanager
async def console(world):
    """The console's address, which also serves the API, and a hook for each admin."""
    world.env["SAYSO_CONSOLE"] = f"127.0.0.1:{free_port()}"
    world.console_url = f"http://{world.env['SAYSO_CONSOLE']}"
    hooks = (
        f'[[hooks]]\nname = "shop{admin}"\nsecret = "{HOOK_SECRET}"\nperson = {admin}\n'
        'instruction = "Say what was ordered."\n'
        for admin in world.env["SAYSO_ADMINS"].split(",")
    )
    (world.home / "sayso.toml").write_text("".join(hooks))
    async with basics(world):
        yield


def age_store(world, turns):
    """Copies the store's first turn, in which a mail was approved, until there are so many.

    Each has two messages in the web chat. Every tenth has the request, with two lines in the audit.
    Fifty people have used the model on each day of a year.
    """
    with history.connected(world) as db:

        def copy(table, count, **changed):
            """Adds copies of the table's first row. `changed` gives columns by the copy's number."""
            numbers = select(literal(1).label("n")).cte(recursive=True)
            numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < count))
            first = select(table).order_by(table.c.id).limit(1).subquery()
            last = db.scalar(select(func.max(table.c.id)))
            changed["id"] = lambda n: last + n
            values = [changed[c.name](numbers.c.n) if c.name in changed else c for c in first.c]
            rows = select(*values).select_from(first.join(numbers, true()))
            db.execute(insert(table).from_select(first.c.keys(), rows))
            return changed["id"]

        def unique(n):
            return func.printf("copy%d", n)

        def spread(n):
            return time.time() - (1 - n * 5.0 / turns) * 365 * 86_400

        turn = copy(tables.turns, turns)
        step = copy(tables.steps, turns, turn_id=turn, has_calls=lambda n: n % 10 == 0)
        tenth = {"turn_id": lambda n: turn(10 * n), "step_id": lambda n: step(10 * n)}
        request = db.scalar(select(func.max(tables.requests.c.id)))
        call = copy(tables.calls, turns // 10, request_id=lambda n: request + n, **tenth)
        copy(tables.requests, turns // 10, call_id=call, token=unique)
        copy(tables.web_messages, 2 * turns, key=unique)
        about = {
            "request": lambda n: request + (n + 1) // 2,
            "call_id": lambda n: call((n + 1) // 2),
        }
        copy(tables.audit, turns // 5, at=spread, **about)
        spent = db.execute(select(tables.usage)).first()._asdict()
        days = range(spent["day"] - 365, spent["day"])
        spenders = range(spent["person"], spent["person"] + 50)
        year = [spent | {"day": day, "person": n} for day in days for n in spenders]
        db.execute(insert(tables.usage), year)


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
