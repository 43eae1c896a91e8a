"""Renders the templates, and serves the static files that they name."""

import datetime
import functools
import hashlib
from collections.abc import Mapping
from importlib import resources
from typing import TYPE_CHECKING

from aiohttp import web

from storage.chats import Chat
from storage.people import Person
from tools import i18n
from tools.support import times

if TYPE_CHECKING:
    import jinja2

CONTENT_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def respond(template: str, status: int, values: Mapping[str, object]) -> web.Response:
    """Render a template in the current language."""
    html = _environment().get_template(template).render(values)
    return web.Response(text=html, status=status, content_type="text/html")


def static_file(name: str) -> web.Response:
    if name not in _static_files():
        raise web.HTTPNotFound
    return web.Response(
        body=_static_files()[name],
        content_type=CONTENT_TYPES[name.rpartition(".")[2]],
        charset="utf-8",
        headers={"Cache-Control": "max-age=31536000, immutable"},
    )


@functools.cache
def _static_files() -> dict[str, bytes]:
    files = (resources.files("bot.console") / "static").iterdir()
    return {f.name: f.read_bytes() for f in files if f.name.rpartition(".")[2] in CONTENT_TYPES}


@functools.cache
def _static_url(name: str) -> str:
    """The URL changes with the file's content, so that browsers may keep the file for ever."""
    return f"/static/{name}?v={hashlib.sha256(_static_files()[name]).hexdigest()[:8]}"


def name_with_id(who: Person | Chat) -> str:
    """Anybody can give themselves a colleague's name, so the id stands beside it."""
    return f"{who.name} ({who.handle})" if who.name else who.handle


def _iso_time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def _local_time(seconds: float, zone: str) -> str:
    from babel.dates import format_date, format_time

    time = datetime.datetime.fromtimestamp(seconds, times.zone(zone))
    return f"{format_date(time, locale=locale())}, {format_time(time, 'HH:mm', locale=locale())}"


def date_as(day: datetime.date, skeleton: str) -> str:
    """Write the parts of a date that a skeleton such as "MMMd" names, as the language does."""
    from babel.dates import format_skeleton

    return format_skeleton(skeleton, day, locale=locale())


def _number(value: float) -> str:
    from babel.numbers import format_decimal

    return format_decimal(value, locale=locale())


def _short_number(value: float) -> str:
    from babel.numbers import format_compact_decimal

    return format_compact_decimal(value, locale=locale(), fraction_digits=1)


def locale() -> str:
    """Return the current language as Babel names it."""
    return i18n.language.get().replace("-", "_")


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bot.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # These return plain text, so a translation and its values are escaped like all else.
    environment.globals.update(_=i18n._, ngettext=i18n.ngettext, language=i18n.language.get)
    environment.globals.update(static=_static_url, moment=times.moment)
    environment.filters.update(iso_time=_iso_time, local_time=_local_time, number=_number)
    environment.filters.update(short_number=_short_number)
    return environment
