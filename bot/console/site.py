"""Answers each request to the console: the checks that all pages share, and then the page."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping
from typing import Any

from aiohttp import web
from multidict import MultiMapping
from yarl import URL

from bot.console import cookies, errors, origins, rendering, signing_in
from bot.console.live import Streams
from bot.console.page import Route
from bot.console.pages import PAGES
from bot.console.pages.settings import MODEL_PATH, is_to_be_welcomed
from bot.console.visit import FieldRefusal, Problem, Running, SignedOut, Visit
from bot.services import sign_ins
from bot.services.errors import Refusal
from storage import Db, chats, made_accounts
from storage import sign_ins as sign_in_rows
from storage.ids import WEB
from tools.i18n import language, nearest, speaking

log = logging.getLogger(__name__)

SEEN_SECONDS = 300  # A sign-in's "last seen" is written at most this often.
LONGEST_ADDRESS = 4000  # Characters. A longer one may not fit in the header of a redirect.
LIVE = "live"  # With this in its query, a view's address gives its stream of events.


class Site:
    def __init__(self, running: Running) -> None:
        self._running = running
        self._store = running.store
        self._streams = Streams(running.store)
        self._dispatcher = web.UrlDispatcher()
        self._routes: dict[web.AbstractRoute, Route] = {}
        for page in (*PAGES, signing_in.page):
            for route in page.routes:
                # The dispatcher only matches paths. `_answer_visit` calls the route's handler.
                added = self._dispatcher.add_route(route.method, route.path, self.answer)
                self._routes[added] = route

    async def answer(self, request: web.Request) -> web.StreamResponse:
        with speaking(_browser_language(request)):
            return await self._check_and_answer(request)

    async def _check_and_answer(self, request: web.Request) -> web.StreamResponse:
        is_post = request.method == "POST"
        try:
            # These are the same for everybody, and the page that refuses a `Host` needs them.
            if request.method == "GET" and request.path.startswith("/static/"):
                return rendering.static_file(request.path.removeprefix("/static/"))
            if not (own := origins.own_origins(request, self._running.settings.console_origin)):
                return errors.foreign_host()
            if is_post and request.headers.get("Origin") not in own:
                return errors.foreign_form()
            _require_text(request.raw_path)
            if "%00" in request.raw_path:  # PostgreSQL takes no text that has this character.
                raise web.HTTPBadRequest
            if request.path == sign_ins.SIGN_IN_PATH:
                if is_post:
                    typed = str((await _form_in(request)).get("link", ""))
                    return await signing_in.sign_in(request, self._store, typed)
                return signing_in.invitation()
            return await self._answer_visit(request)
        except SignedOut:
            return signing_in.invitation(403)
        except Refusal as refusal:
            return errors.refusal(str(refusal))
        except web.HTTPError as error:
            return errors.for_status(error.status)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("A page of the console failed.")  # Its address may hold a secret.
            return errors.for_status(500)

    async def _answer_visit(self, request: web.Request) -> web.StreamResponse:
        token = cookies.token_in(request)
        if not token or not (known := await self._store.read(sign_ins.identify, token)):
            raise SignedOut
        # `answer` restores the language, and until then error pages are in the person's too.
        language.set(nearest(known.person.language) or language.get())
        if not (found := await self._resolve(request)):
            raise web.HTTPNotFound
        route, parts = found
        if not route.allows(known.person):
            raise web.HTTPForbidden
        if self._store.clock() - known.sign_in.seen_at > SEEN_SECONDS:
            await self._store.write(sign_in_rows.note_seen, known.sign_in.id)
        chat = await self._store.read(chats.made_for, known.person, WEB)
        chat = chat or await self._store.write(made_accounts.chat_of, known.person, WEB)
        url = request.rel_url.without_query_params(LIVE)
        visit = Visit(request, self._running, token, *known, chat, language.get(), url, parts)
        if route.method == "POST":
            return await self._act(route, visit)
        if LIVE in request.query:
            return await self._streams.serve(
                request, request.query[LIVE], lambda: visit.read(_current_version, route, visit)
            )
        if route.path == sign_ins.FIRST_PAGE and is_to_be_welcomed(visit):
            return visit.redirect(MODEL_PATH)
        return await _show(route, visit)

    async def _resolve(self, request: web.Request) -> tuple[Route, Mapping[str, str]] | None:
        match = await self._dispatcher.resolve(request)
        return (route, dict(match)) if (route := self._routes.get(match.route)) else None

    async def _act(self, route: Route, visit: Visit) -> web.StreamResponse:
        """Run an action. If it refuses, show the form's view again with what was typed."""
        try:
            visit.form = await _form_in(visit.request.clone(client_max_size=route.largest_body))
        except web.HTTPRequestEntityTooLarge:
            return errors.too_large(route.largest_body)
        try:
            if not cookies.is_form_token(visit.text("_token"), visit.token):
                return errors.foreign_form()
            visit.url = _local(visit.text("_view"))
            if not (
                found := await self._resolve(visit.request.clone(method="GET", rel_url=visit.url))
            ):
                visit.url = URL(route.page.path or "/")
            try:
                return await _show(route, visit)
            except Refusal as refusal:
                if not found or not found[0].allows(visit.person):
                    raise
                field = refusal.name if isinstance(refusal, FieldRefusal) else ""
                problem = Problem(visit.text("_form"), field, str(refusal))
                view, parts = found
                return await _show(view, dataclasses.replace(visit, parts=parts, problem=problem))
        finally:
            for value in visit.form.values():
                if isinstance(value, web.FileField):
                    value.file.close()


async def _form_in(request: web.Request) -> MultiMapping[Any]:
    try:
        form = await request.post()
    except web.HTTPException:
        raise
    except Exception:  # aiohttp has a different error for each way in which a body can be broken.
        raise web.HTTPBadRequest from None
    for name, value in form.items():
        written = value.filename if isinstance(value, web.FileField) else value
        _require_text(name, written if isinstance(written, str) else "")
    return form


def _require_text(*texts: str) -> None:
    """Refuse what was not sent as valid Unicode. No page could show it, and no row hold it."""
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise web.HTTPBadRequest from None


async def _show(route: Route, visit: Visit) -> web.StreamResponse:
    # The version is read before the content, so that a change in between is not missed.
    visit.frame = await visit.read(_frame, route, visit)
    return await route.handler(visit)


def _frame(db: Db, route: Route, visit: Visit) -> dict[str, Any]:
    """Read what the layout needs: the navigation, its counts, and the live regions' version."""
    pages = [page for page in PAGES if page.allows(visit.person)]
    counts = {page.path: page.count(db, visit.person) for page in pages if page.count}
    state = visit.role, counts, route.version and route.version(db, visit)
    version = hashlib.sha256(repr(state).encode(errors="replace")).hexdigest()[:16]
    return {"page": route.page, "pages": pages, "counts": counts, "version": version}


def _current_version(db: Db, route: Route, visit: Visit) -> str | None:
    """Return the version for a stream, or None if its reader may no longer see the view."""
    known = sign_ins.identify(db, visit.token)
    if not known or not route.allows(known.person):
        return None
    try:
        return str(_frame(db, route, dataclasses.replace(visit, person=known.person))["version"])
    except (Refusal, web.HTTPError):
        return None


def _local(written: str) -> URL:
    """Parse a view's address. What could lead to another site becomes a path that is no view's."""
    is_a_path = written.startswith("/") and written[1:2] not in ("/", "\\")
    is_sound = written.isprintable() and "%00" not in written and len(written) <= LONGEST_ADDRESS
    return URL(written if is_a_path and is_sound else "/-")


def _browser_language(request: web.Request) -> str:
    """Browsers list their languages in the order of preference."""
    wanted = request.headers.get("Accept-Language", "").split(",")
    return next(filter(None, (nearest(one.partition(";")[0].strip()) for one in wanted)), "en")
