"""`read_page`: the main text of a page or a PDF."""

import re
from collections.abc import Sequence

from tools import Context, Result, Source, Tool, ToolError, tool
from tools.builtin.web.fetch import fetch
from tools.support import worker
from tools.support.i18n import N_
from tools.support.text import part_of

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
        title, text = await worker.run(f"{__name__}:extract", *page[:-1], seconds=30)
        text = part_of(text, part)
        links = [url, page.url, *LINK.findall(text)]
        return Result(
            f"{title}\n{text}".strip(),
            sources=[Source.page(title, page.url)],
            links=links,
            members_only=page.is_private,
        )

    return read_page


def extract(url: str, kind: str, charset: str | None, content: bytes) -> tuple[str, str]:
    """Take the main text out of a downloaded page."""
    from tools.builtin.files import documents

    if content.startswith(b"%PDF"):
        return "", documents.pdf(content)
    if "html" not in kind and kind != "application/octet-stream":
        if not kind.startswith("text/") and not kind.endswith(("json", "xml")):
            raise ToolError(f"That is not a page but {kind}.")
        return "", content.decode(charset or "utf-8", "replace")
    import trafilatura

    tree = trafilatura.load_html(content.decode(charset, "replace") if charset else content)
    title = "" if tree is None else " ".join((tree.findtext(".//title") or "").split())
    source = content if tree is None else tree
    text = trafilatura.extract(source, url, include_links=True, output_format="markdown")
    if not (text := text or trafilatura.html2txt(b"<html><body>" + content)):
        raise ToolError("The page has no text. It may need JavaScript.")
    return title, text
