"""The list of built-in tools. One that is not set up is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from yarl import URL

from storage.engine.store import is_shared
from tools import Tool
from tools.builtin.calculator import calculate
from tools.builtin.calendar.tools import calendar_tools
from tools.builtin.chart import make_chart
from tools.builtin.contacts.tools import contact_tools
from tools.builtin.document import make_document
from tools.builtin.files.tools import query_files, read_file
from tools.builtin.library.tools import search_library
from tools.builtin.mail.catalogue import mail_tools
from tools.builtin.memory import forget, remember, search_history
from tools.builtin.recall import recall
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
from tools.connections.login import Login
from tools.connections.oauth import TokenFile
from tools.connections.pool import Pool, backends_for
from tools.connections.vault import Vault
from tools.support.http import Http
from tools.support.private_hosts import HostGuard


@dataclass(frozen=True)
class ToolSettings:
    home: Path
    secret_key: str
    database_url: str | None
    imap_url: str | None
    caldav_url: str | None
    carddav_url: str | None
    graph_url: str | None
    weather_url: str | None
    weather_key: str
    smtp_url: str | None
    mail_from: str | None
    sql_url: str | None
    sql_write: bool
    searxng_url: str | None
    brave_key: str
    fetch_allow: Sequence[str]
    connect_allow: Sequence[str]

    @property
    def host_guard(self) -> HostGuard:
        """The guard for the servers that members name. Those of `main` are open to them."""
        urls = self.imap_url, self.smtp_url, self.caldav_url, self.carddav_url, self.graph_url
        return HostGuard.allowing(self.connect_allow, filter(None, urls))


def login_for(setting: str, url: str, home: Path, http: Http) -> Login:
    """A URL with a user and no password gets the tokens that `sayso connect` made for it."""
    address = URL(url)
    wants_tokens = address.user and not address.password
    return Login(setting, address, TokenFile.find(home, address, http) if wants_tokens else None)


def pool_for(settings: ToolSettings, http: Http) -> Pool:
    """The pool of connections, with `main` made from the settings."""
    given = {
        "SAYSO_IMAP_URL": settings.imap_url,
        "SAYSO_SMTP_URL": settings.smtp_url,
        "SAYSO_MAIL_FROM": settings.mail_from,
        "SAYSO_CALDAV_URL": settings.caldav_url,
        "SAYSO_CARDDAV_URL": settings.carddav_url,
        "SAYSO_GRAPH_URL": settings.graph_url,
    }
    login = partial(login_for, home=settings.home, http=http)
    main = backends_for(None, {name: url for name, url in given.items() if url}, http, login)
    shared = is_shared(settings.database_url or "")
    return Pool(main, Vault(settings.home, settings.secret_key, shared), http, settings.host_guard)


def built_in_tools(settings: ToolSettings, http: Http, pool: Pool) -> list[Tool]:
    tools = [weather_tool(http, settings.weather_url, settings.weather_key)]
    tools += [
        *mail_tools(pool, settings.fetch_allow),
    ]
    tools += [*calendar_tools(pool), *contact_tools(pool)]
    if settings.sql_url:
        tools += database_tools(settings.sql_url, settings.sql_write)
    tools += [calculate, make_table, make_chart, make_document, remember, forget, search_history]
    tools += [set_reminder, schedule_task, list_reminders, move_reminder, cancel_reminder]
    tools += [set_timezone, read_file, query_files, search_library, recall]
    # Last, and described as the fallback: otherwise a small model searches for everything.
    search = search_tool(http, settings.searxng_url, settings.brave_key)
    return [*tools, page_tool(settings.fetch_allow), search]
