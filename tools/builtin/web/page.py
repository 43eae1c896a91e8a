"""The `read_page` tool, which returns the main text of a web page or a PDF."""

import re
from collections.abc import Sequence

from tools import Context, Internal, Result, Source, Tool, tool
from tools.builtin.web.fetch import fetch
from tools.documents import web_pages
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
        internal=Internal(labels={"url": N_("Page"), "part": N_("Part")}),
    )
    async def read_page(context: Context, url: str, part: int = 1) -> Result:
        """Read the text of a web page or an online PDF. Give the URL exactly as you saw it. A long
        page comes in numbered parts.
        """
        # Guests may not read the allowed private hosts, which hold the operator's data.
        page = await fetch(url, () if context.requester.role == "guest" else allowed_hosts)
        title, text, pictures = await worker.run(
            web_pages.extract,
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
