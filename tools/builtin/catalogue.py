"""The list of built-in tools. One that is not set up is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yarl import URL

from tools import Tool
from tools.builtin.accounts.login import Login
from tools.builtin.calculator import calculate
from tools.builtin.chart import make_chart
from tools.builtin.files.tools import query_files, read_file
from tools.builtin.mail.drafts import draft_tool
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.reading import reading_tools
from tools.builtin.mail.send import bare_address, mail_tool
from tools.builtin.mail.sorting import sorting_tools
from tools.builtin.mail.watch import watch_tool
from tools.builtin.mail.watch_news import Inbox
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
    return Login(setting, URL(url))


def inbox_for(settings: ToolSettings, http: Http) -> Inbox | None:
    if not settings.imap_url:
        return None
    mailbox = Mailbox(login_for("SAYSO_IMAP_URL", settings.imap_url, settings.home, http))
    return Inbox(mailbox, bare_address(settings.mail_from) if settings.mail_from else "")


def built_in_tools(settings: ToolSettings, http: Http) -> list[Tool]:
    tools = [weather_tool(http, settings.weather_url, settings.weather_key)]
    mailbox = None
    if inbox := inbox_for(settings, http):
        mailbox = inbox.mailbox
        tools += [*reading_tools(mailbox), *sorting_tools(mailbox), watch_tool(inbox)]
        if settings.mail_from:
            tools.append(draft_tool(mailbox, settings.mail_from))
    if settings.smtp_url and settings.mail_from:
        tools.append(mail_tool(settings.smtp_url, settings.mail_from, mailbox))
    if settings.sql_url:
        tools += database_tools(settings.sql_url, settings.sql_write)
    tools += [calculate, make_table, make_chart, remember, forget, search_history]
    tools += [set_reminder, schedule_task, list_reminders, move_reminder, cancel_reminder]
    tools += [set_timezone, read_file, query_files]
    # Last, and described as the fallback: otherwise a small model searches for everything.
    search = search_tool(http, settings.searxng_url, settings.brave_key)
    return [*tools, page_tool(settings.fetch_allow), search]
