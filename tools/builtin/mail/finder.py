"""Searches one folder or several, also where the server cannot search for words."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from tools.builtin.mail import bodies
from tools.connections.mail_folders import Folders, FolderUse
from tools.connections.mailbox import Mailbox, Page, Query, SearchUnsupported

MOST_SEARCHED_HERE = 200  # How many recent mails are searched when the server cannot do it.


class Found(NamedTuple):
    page: Page
    notes: list[str]  # They tell the model what could not be searched.


def every_folder(folders: Folders) -> list[str]:
    """Name the folders that together hold each mail once."""
    if not (everything := folders.used_for(FolderUse.ALL)):
        return folders.names
    # Gmail's "All Mail" lacks only these two.
    apart = map(folders.used_for, (FolderUse.TRASH, FolderUse.JUNK))
    return [everything, *filter(None, apart)]


async def find(
    mailbox: Mailbox, query: Query, names: Sequence[str], limit: int, skip: int = 0
) -> Found:
    """Run a query in each of the named folders, and return one page of the hits, newest first."""
    queries = [dataclasses.replace(query, folder=name) for name in names]
    if len(queries) == 1:
        return await _in_one_folder(mailbox, queries[0], limit, skip)
    end = skip + limit
    results = [await _in_one_folder(mailbox, one, end, 0) for one in queries]
    pages = [result.page for result in results]
    mails = sorted((mail for page in pages for mail in page.mails), key=lambda m: -m.arrived)
    merged = Page(
        mails[skip:end],
        has_more=len(mails) > end or any(page.has_more for page in pages),
        unreadable=sum(page.unreadable for page in pages),
        total=sum(page.total for page in pages),
        is_total_exact=all(page.is_total_exact for page in pages),
    )
    notes = [
        f"{name}: {note}"
        for name, result in zip(names, results, strict=True)
        for note in result.notes
        if not result.page.is_total_exact
    ]
    return Found(merged, notes)


async def _in_one_folder(mailbox: Mailbox, query: Query, limit: int, skip: int) -> Found:
    try:
        return Found(await mailbox.search(query, limit, skip, count=True), [])
    except SearchUnsupported as error:
        recent = await mailbox.search(query.without_words(), MOST_SEARCHED_HERE)
        candidates = [mail for mail in recent.mails if query.matches_headers(mail.headers)]
        found = await bodies.containing(mailbox, candidates, query.text)
        end = skip + limit
        is_exact = not recent.has_more
        page = Page(found[skip:end], len(found) > end, recent.unreadable, len(found), is_exact)
        return Found(page, [f"{error} I searched the last {len(recent.mails)}."])
