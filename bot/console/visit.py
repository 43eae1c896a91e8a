"""`Visit`: one request from somebody who is signed in, and the ways to answer it."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar
from urllib.parse import quote

from aiohttp import web
from multidict import MultiDict, MultiMapping
from yarl import URL

from bot.approval.roles import Seat, accounts_of, seat_of
from bot.chat.board import Upload
from bot.commands.context import RunningBot
from bot.commands.router import Router
from bot.console import cookies, rendering
from bot.console.cookies import Notice, Tone
from bot.console.setup import Setup
from bot.services import codes, sign_ins
from bot.services.errors import Refusal
from bot.settings import Settings
from storage import Db, Store
from storage.chats import Chat
from storage.ids import External
from storage.people import Person
from storage.sign_ins import SignIn
from storage.values import Role
from tools.connections.pool import Pool
from tools.i18n import _, speaking
from tools.support.http import Http
from tools.support.redaction import scrub, without_own_passwords

P = ParamSpec("P")
T = TypeVar("T")

# Our script sends this header: "form" with a form, and "refresh" when it fetches live regions.
SCRIPT_HEADER = "Sayso-Script"


class Running(Protocol):
    """The parts of the running process that pages work with. The runtime's `App` has them."""

    @property
    def settings(self) -> Settings: ...
    @property
    def store(self) -> Store: ...
    @property
    def router(self) -> Router: ...
    @property
    def pool(self) -> Pool: ...
    @property
    def http(self) -> Http: ...
    @property
    def setup(self) -> Setup: ...


class FieldRefusal(Refusal):
    """A refusal that is shown at one field of the form."""

    def __init__(self, name: str, words: str) -> None:
        super().__init__(words)
        self.name = name


class SignedOut(Exception):
    """The sign-in ended, or the person's role changed, while the request was under way."""


class Problem(NamedTuple):
    """Why a form was refused."""

    form: str  # The form's id.
    field: str  # The field's name, or empty if it concerns the whole form.
    words: str


@dataclass
class Visit:
    request: web.Request
    running: Running
    token: str = field(repr=False)  # The cookie's value.
    person: Person
    sign_in: SignIn
    chat: Chat  # The person's web chat.
    language: str
    url: URL  # The view's path and query. In an action, it is the view that the form was on.
    parts: Mapping[str, str]  # The values of the route's placeholders, such as {number}.
    form: MultiMapping[Any] = field(default_factory=MultiDict, repr=False)
    problem: Problem | None = None
    frame: dict[str, Any] = field(default_factory=dict)  # What the layout shows around a view.

    @property
    def bot(self) -> RunningBot:
        return self.running.router.bot

    @property
    def store(self) -> Store:
        return self.running.store

    @property
    def role(self) -> Role:
        return self.person.role or Role.STRANGER

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def query(self) -> MultiMapping[str]:
        return self.url.query

    @property
    def form_token(self) -> str:
        return cookies.form_token(self.token)

    def seat(self, db: Db) -> Seat:
        """Return what the person has in their web chat, such as their connections."""
        return seat_of(db, self.person, self.chat)

    def account(self, db: Db) -> External:
        """Return the account that the person signed in from, or else one of theirs."""
        accounts = accounts_of(db, self.person)
        return next((one for one in accounts if one.platform == self.sign_in.platform), accounts[0])

    async def read(
        self, operation: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `Store.read`, but in the visitor's language."""
        return await self.store.read(speaking(self.language)(operation), *args, **kwargs)

    async def write(
        self, operation: Callable[Concatenate[Db, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `Store.write`, but in the visitor's language, and only if they keep their rights."""

        def checked(db: Db) -> T:
            now = sign_ins.identify(db, self.token)
            if not now or (now.person.id, now.person.role) != (self.person.id, self.person.role):
                raise SignedOut
            with speaking(self.language):
                return operation(db, *args, **kwargs)

        return await self.store.write(checked)

    def text(self, name: str, *, strip: bool = True) -> str:
        """Return what was typed in a field, with plain line ends. A missing field is empty."""
        value = next(iter(self.texts(name)), "")
        return value.strip() if strip else value

    def texts(self, name: str) -> list[str]:
        """Return every value of a field, such as the ticked ones among boxes of one name."""
        values = (value for value in self.form.getall(name, ()) if isinstance(value, str))
        return [value.replace("\r\n", "\n").replace("\0", "") for value in values]

    async def words(self, name: str, *, strip: bool = True) -> str:
        """Like `text`, for what is to be kept. As in a chat, known secrets and codes are hidden."""
        typed = without_own_passwords(scrub(self.text(name, strip=strip)), self.person.id)
        return await self.store.read(codes.hide_in_text, typed)

    def number(self, name: str) -> int:
        """Return an id from the path, the form or the query. If it is none, answer with 404."""
        written = self.parts.get(name) or self.text(name) or self.query.get(name, "")
        if not re.fullmatch(r"-?[0-9]{1,18}", written):
            raise web.HTTPNotFound
        return int(written)

    def optional_number(self, name: str) -> int | None:
        """Like `number`, but None if neither the form nor the query gives it."""
        return self.number(name) if self.text(name) or self.query.get(name) else None

    async def uploads(self, name: str) -> list[Upload]:
        """Return the files that were chosen in a field."""
        chosen = [one for one in self.form.getall(name, ()) if isinstance(one, web.FileField)]
        return [Upload(one.filename, await asyncio.to_thread(one.file.read)) for one in chosen]

    def require(self, name: str) -> str:
        """Return what was typed in a field, or refuse the form if it is empty."""
        if not (value := self.text(name)):
            raise FieldRefusal(name, _("Fill this in."))
        return value

    def render(self, template: str, /, **values: object) -> web.Response:
        """Answer with a template, which also gets this visit as `visit`."""
        is_refresh = self.request.headers.get(SCRIPT_HEADER) == "refresh"
        notice = None if is_refresh else cookies.notice_in(self.request, self.token)
        shown = {"visit": self, "notice": notice, **self.frame, **values}
        response = rendering.respond(template, 422 if self.problem else 200, shown)
        if notice:
            cookies.clear_notice(response)
        return response

    def redirect(self, to: str | URL = "", notice: str = "", tone: Tone = "good") -> web.Response:
        """End an action by showing a view, by default the form's own, with a notice on it."""
        target = str(to or self.url)
        if self.request.headers.get(SCRIPT_HEADER) == "form":
            response = web.Response(status=204, headers={"Sayso-Location": target})
        else:
            response = web.Response(status=303, headers={"Location": target})
        if notice:
            cookies.set_notice(response, self.token, Notice(scrub(notice), tone))
        return response

    def download(self, name: str, content: bytes) -> web.Response:
        """Answer with a file to save. A browser never shows it as a page of ours."""
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
        return web.Response(body=content, headers=headers, content_type="application/octet-stream")
