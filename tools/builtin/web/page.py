"""`read_page`: the main text of a page or a PDF."""

import re
from collections.abc import Sequence

from tools import Context, Result, Source, Tool, tool
from tools.builtin.web.fetch import fetch
from tools.i18n import N_
from tools.support.text import part_of
from tools.workers import worker

LINK = re.compile(r"https?://(?:[^\s<>\"()\[\]]|\([^\s()]*\))+")


def page_tool(allowed_hosts: Sequence[str]) -> Tool:
    """Make `read_page`."""

    @tool(
        read_only=True,
        public=True,
        guests=True,
        destinations=["url"],
        fetches=True,
        title=N_("Open this page?"),
        status=N_("Reading the page…"),
    )
    async def read_page(context: Context, url: str, part: int = 1) -> Result:
        """Read a web page or PDF. Give the URL exactly as you saw it."""
        # The operator's private hosts hold the operator's data.
        page = await fetch(url, () if context.requester.role == "guest" else allowed_hosts)
        title, text, pictures = await worker.run(
            "tools.documents.web_pages:extract",
            page.url,
            page.kind,
            page.charset,
            page.content,
            seconds=30,
        )
        text = part_of(text, part)
        links = [url, page.url, *LINK.findall(text)]
        return Result(
            f"{title}\n{text}".strip(),
            sources=[Source.page(title, page.url)],
            links=links,
            pictures=pictures if part == 1 else [],
            members_only=page.is_private,
        )

    return read_page
