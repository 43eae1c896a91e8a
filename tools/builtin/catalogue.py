"""The list of built-in tools. One that is not set up is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from yarl import URL

from tools import Tool
from tools.builtin.calculator import calculate
from tools.builtin.calendar.tools import calendar_tools
from tools.builtin.chart import make_chart
from tools.builtin.contacts.tools import contact_tools
from tools.builtin.files.tools import query_files, read_file
from tools.builtin.mail.arrivals import WatchMatcher
from tools.builtin.mail.drafts import draft_tool
from tools.builtin.mail.organizer import organizer_tools
from tools.builtin.mail.reader import reader_tools
from tools.builtin.mail.send import mail_tool
from tools.builtin.mail.watch import watch_tool
from tools.builtin.memory import forget, remember, search_history
from tools.builtin.reminders import (
    cancel_reminder,
    list_reminders,
    move_reminder,
    schedule_task,
    set_reminder,
    set_timezone,
)
from tools.builtin.sql.tools import database_tools
from tools.builtin.table import make_table
from tools.builtin.weather import weather_tool
from tools.builtin.web.page import page_tool
from tools.builtin.web.search import search_tool
from tools.connections.addresses import bare_address
from tools.connections.dav.address_book import DavAddressBook
from tools.connections.dav.calendar import DavCalendar
from tools.connections.imap.mailbox import ImapMailbox
from tools.connections.login import Login
from tools.connections.oauth import TokenFile
from tools.connections.smtp import SmtpSender
from tools.support.http import Http


@dataclass(frozen=True)
class ToolSettings:
    home: Path
    imap_url: str | None
    caldav_url: str | None
    carddav_url: str | None
    weather_url: str | None
    weather_key: str
    smtp_url: str | None
    mail_from: str | None
    sql_url: str | None
    sql_write: bool
    searxng_url: str | None
    brave_key: str
    fetch_allow: Sequence[str]


def login_for(setting: str, url: str, home: Path, http: Http) -> Login:
    """A URL with a user and no password gets the tokens that `sayso connect` made for it."""
    address = URL(url)
    wants_tokens = address.user and not address.password
    return Login(setting, address, TokenFile.find(home, address, http) if wants_tokens else None)


def watch_matcher_for(settings: ToolSettings, http: Http) -> WatchMatcher | None:
    """The watcher gets a mailbox object of its own, since it closes it when no watch is left."""
    if not settings.imap_url:
        return None
    mailbox = ImapMailbox(login_for("SAYSO_IMAP_URL", settings.imap_url, settings.home, http))
    return WatchMatcher(mailbox, bare_address(settings.mail_from) if settings.mail_from else "")


def built_in_tools(settings: ToolSettings, http: Http) -> list[Tool]:
    tools = [weather_tool(http, settings.weather_url, settings.weather_key)]
    tools += _account_tools(settings, http)
    if settings.sql_url:
        tools += database_tools(settings.sql_url, settings.sql_write)
    tools += [calculate, make_table, make_chart, remember, forget, search_history]
    tools += [set_reminder, schedule_task, list_reminders, move_reminder, cancel_reminder]
    tools += [set_timezone, read_file, query_files]
    # Last, and described as the fallback: otherwise a small model searches for everything.
    search = search_tool(http, settings.searxng_url, settings.brave_key)
    return [*tools, page_tool(settings.fetch_allow), search]


def _account_tools(settings: ToolSettings, http: Http) -> list[Tool]:
    login = partial(login_for, home=settings.home, http=http)
    tools: list[Tool] = []
    mailbox = ImapMailbox(login("SAYSO_IMAP_URL", settings.imap_url)) if settings.imap_url else None
    smtp_url = settings.smtp_url
    server = SmtpSender(login("SAYSO_SMTP_URL", smtp_url), mailbox) if smtp_url else None
    sender = settings.mail_from or ""
    if server:
        tools.append(mail_tool(server, sender, mailbox))
    if mailbox:
        tools += [*reader_tools(mailbox), *organizer_tools(mailbox), watch_tool(mailbox)]
        tools += [draft_tool(mailbox, sender)] if sender else []
    if settings.caldav_url:
        caldav = login("SAYSO_CALDAV_URL", settings.caldav_url)
        tools += calendar_tools(DavCalendar(caldav, http, server, sender and bare_address(sender)))
    if settings.carddav_url:
        carddav = login("SAYSO_CARDDAV_URL", settings.carddav_url)
        tools += contact_tools(DavAddressBook(carddav, http))
    elif server:
        tools += contact_tools()
    return tools
