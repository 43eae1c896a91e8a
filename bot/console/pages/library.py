"""The Library page: the shared documents, a search of them, and their text."""

import itertools
from pathlib import PurePath
from typing import Any

from aiohttp import web

from bot.chat.board import Upload
from bot.console import rendering
from bot.console.page import LARGEST_FORM, Page
from bot.console.paging import Paging
from bot.console.visit import FieldRefusal, Visit
from bot.services import library as service
from bot.services import privacy
from bot.services.errors import Refusal
from storage import Db, library, library_search
from storage.library import Document, Passage
from storage.library_search import Hit
from storage.values import DocumentState
from tools.builtin.library.tools import LONGEST_QUERY, find
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

page = Page("/library", N_("Library"), "library")

DOCUMENTS, HITS, PASSAGES = 50, 10, 20  # How many are shown at once.
LARGEST_UPLOAD = service.LARGEST_FILE + LARGEST_FORM
KEPT_OUT = N_("A rule keeps the library from you. An admin can change that.")


def _documents(db: Db, visit: Visit) -> dict[str, Any]:
    """Read what the list of documents shows. It is also that view's version."""
    policy, seat = visit.bot.policy, visit.seat(db)
    paging = Paging(visit.url, "part", DOCUMENTS)
    may_list = service.may_list(policy, seat)
    documents = library.listing(db, paging.skip, paging.most) if may_list else []
    return {
        "may_list": may_list,
        "may_read": service.may_read(policy, seat),
        "documents": paging.part(documents),
        "arriving": [one.id for one in documents if service.is_arriving(one, db.now)],
    }


def _require_reader(db: Db, visit: Visit) -> None:
    if not service.may_read(visit.bot.policy, visit.seat(db)):
        raise Refusal(_(KEPT_OUT))


def _readable(db: Db, visit: Visit) -> Document:
    """Return the document that the address names, if it is ready and the visitor may read it."""
    _require_reader(db, visit)
    document = library.get(db, visit.number("document"))
    if not document or document.state != DocumentState.READY:
        raise web.HTTPNotFound
    return document


def _render(visit: Visit, template: str, **values: object) -> web.Response:
    limits = {"largest": service.LARGEST_FILE >> 20, "longest_query": LONGEST_QUERY}
    return visit.render(
        template, size_of=_size, split=_split, kept_out=_(KEPT_OUT), **limits, **values
    )


@page.view(version=_documents)
async def show(visit: Visit) -> web.Response:
    return _render(visit, "library.html", **await visit.read(_documents, visit))


@page.view("/search")
async def search(visit: Visit) -> web.Response:
    from tools.builtin.library.terms import marked

    await visit.read(_require_reader, visit)
    if not (query := visit.query.get("q", "").strip()[:LONGEST_QUERY]):
        return visit.redirect(page.path)
    hits = await find(visit.store, query, HITS)
    unread = await visit.read(library_search.count_waiting)
    shown = {"query": query, "hits": hits, "unread": unread, "marked": marked}
    return _render(visit, "library_search.html", **shown)


@page.view("/documents/{document}")
async def read(visit: Visit) -> web.Response:
    """Show a part of a document's text: the one with `passage` in it, or else the `part` given."""

    def text(db: Db) -> dict[str, Any]:
        document, url, found = _readable(db, visit), visit.url, None
        if "passage" in visit.query:
            found = visit.number("passage")
            number = library.passages_before(db, document, found) // PASSAGES + 1
            url = url.with_query(part=number)
        paging = Paging(url, "part", PASSAGES)
        passages = library.passages_of(db, document, paging.skip, paging.most)
        if not passages:
            raise web.HTTPNotFound
        return {
            "document": document,
            "text": paging.part([*passages.items()]),
            "found": found,
            "part": paging.number,
            "parts": (document.passages - 1) // PASSAGES + 1,
        }

    return _render(visit, "library_document.html", **await visit.read(text))


@page.view("/documents/{document}/file")
async def download(visit: Visit) -> web.Response:
    document = await visit.read(_readable, visit)
    content = await library.original(visit.store, document) if document.has_original else None
    if content is None:
        raise web.HTTPNotFound
    return visit.download(PurePath(document.name).name, content)


@page.action("/upload", for_admins=True, largest_body=LARGEST_UPLOAD)
async def upload(visit: Visit) -> web.Response:
    return await _add(visit, await _chosen_files(visit))


@page.action("/replace", for_admins=True, largest_body=LARGEST_UPLOAD)
async def replace(visit: Visit) -> web.Response:
    if not (document := await visit.read(library.get, visit.number("id"))):
        raise Refusal(_("That document was removed or replaced meanwhile."))
    file, *_others = await _chosen_files(visit)
    service.check_replacement(document, file.name)
    return await _add(visit, [Upload(document.name, file.content)])


@page.action("/remove", for_admins=True)
async def remove(visit: Visit) -> web.Response:
    def removing(db: Db) -> str:
        name = service.remove_version(db, visit.person, visit.number("id"))
        words = _("Deleted: {names}", names=name)
        return privacy.with_copies(db, visit.bot.home, visit.person, words)

    notice = await visit.write(removing)
    return visit.redirect(visit.url if visit.url.path == page.path else page.path, notice)


async def _chosen_files(visit: Visit) -> list[Upload]:
    if not (files := await visit.uploads("files")):
        raise FieldRefusal("files", _("Choose a file first."))
    return files


async def _add(visit: Visit, files: list[Upload]) -> web.Response:
    # Sending a large file takes long, so this also checks that the visitor is still an admin.
    await visit.write(lambda _db: service.check_uploads(visit.person, files))
    names = [await service.upload(visit.store, visit.person, *file) for file in files]
    return visit.redirect(page.path, _("I am reading {names}.", names=listed(names)))


def _split(passage: Passage | Hit) -> tuple[str, str]:
    """Separate a passage's heading from its text, which may begin with it and those above it."""
    lines = passage.text.splitlines()
    opening = [*itertools.takewhile(lambda line: not line or line.startswith("#"), lines)]
    headings = [line.strip("#*_ ") for line in opening if line]
    if headings[-1:] != [passage.heading]:
        return passage.heading, passage.text
    return " / ".join(headings), "\n".join(lines[len(opening) :])


def _size(size: int) -> str:
    from babel.units import format_unit

    is_large = size >= 1 << 20
    amount = round(size / (1 << 20), 1) if is_large else max(round(size / 1024), 1)
    unit = "digital-megabyte" if is_large else "digital-kilobyte"
    return format_unit(amount, unit, length="short", locale=rendering.locale())
