"""`read_page`: the main text of a page or a PDF."""

import re
from collections.abc import Sequence

from tools import Context, Result, Source, Tool, ToolError, tool
from tools.builtin.files.pictures import is_pdf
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
        title, text, pictures = await worker.run(f"{__name__}:extract", *page[:-1], seconds=30)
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


def warm_up() -> None:
    """Load the libraries that read a page, and their word lists."""
    extract("https://example.org/", "text/html", None, b"<html><body><p>A page.</p></body></html>")


def extract(
    url: str, kind: str, charset: str | None, content: bytes
) -> tuple[str, str, list[bytes]]:
    """A downloaded page's title, its main text, and the pictures of a scan."""
    if is_pdf(content):
        from tools.builtin.files.reading import read

        reading = read("", kind, content, [])
        return "", reading.text, [picture for _page, picture in reading.pictures]
    from w3lib.encoding import html_to_unicode

    is_html = "html" in kind or kind == "application/octet-stream"
    if not (is_html or kind.startswith("text/") or kind.endswith(("json", "xml"))):
        raise ToolError(f"That is not a page but {kind}.")
    _encoding, source = html_to_unicode(charset and f"{kind}; charset={charset}", content, url=url)
    if not is_html:
        return "", source, []
    import trafilatura

    tree = trafilatura.load_html(source)
    title = "" if tree is None else " ".join((tree.findtext(".//title") or "").split())
    page = source if tree is None else tree
    text = trafilatura.extract(page, url, include_links=True, output_format="markdown")
    if not (text := text or trafilatura.html2txt(f"<html><body>{source}")):
        raise ToolError("The page has no text. It may need JavaScript.")
    return title, text, []
