"""The list of built-in tools. One that is not set up is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yarl import URL

from tools import Tool
from tools.builtin.accounts.dav import Dav
from tools.builtin.accounts.login import Login
from tools.builtin.accounts.oauth import TokenFile
from tools.builtin.calculator import calculate
from tools.builtin.calendar.tools import calendar_tools
from tools.builtin.chart import make_chart
from tools.builtin.contacts.books import OwnBook, ServerBook
from tools.builtin.contacts.tools import contact_tools
from tools.builtin.files.tools import query_files, read_file
from tools.builtin.mail.send import mail_tool
from tools.builtin.mail.smtp import MailServer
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


def built_in_tools(settings: ToolSettings, http: Http) -> list[Tool]:
    tools = [weather_tool(http, settings.weather_url, settings.weather_key)]
    mail_server = None
    if settings.smtp_url and settings.mail_from:
        smtp = login_for("SAYSO_SMTP_URL", settings.smtp_url, settings.home, http)
        mail_server = MailServer(smtp)
        tools.append(mail_tool(smtp, settings.mail_from))
    if settings.caldav_url:
        login = login_for("SAYSO_CALDAV_URL", settings.caldav_url, settings.home, http)
        tools += calendar_tools(login, http, mail_server, settings.mail_from or "")
    if settings.carddav_url:
        login = login_for("SAYSO_CARDDAV_URL", settings.carddav_url, settings.home, http)
        tools += contact_tools(ServerBook(Dav(login, http)), login.identity)
    elif settings.smtp_url:
        tools += contact_tools(OwnBook())
    if settings.sql_url:
        tools += database_tools(settings.sql_url, settings.sql_write)
    tools += [calculate, make_table, make_chart, remember, forget, search_history]
    tools += [set_reminder, schedule_task, list_reminders, move_reminder, cancel_reminder]
    tools += [set_timezone, read_file, query_files]
    # Last, and described as the fallback: otherwise a small model searches for everything.
    search = search_tool(http, settings.searxng_url, settings.brave_key)
    return [*tools, page_tool(settings.fetch_allow), search]
