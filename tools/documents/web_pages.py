"""Extracts the main text of a downloaded page. This runs in a worker."""

from tools import ToolError

REUSABLE = True  # See `worker.run`.


def warm_up() -> None:
    """Load the libraries that read a page, and their word lists."""
    page = b"<html><title>A</title><body><article>" + b"<p>A sentence of a page.</p>" * 50
    extract("https://example.org/", "text/html", "utf-8", page)
    extract("https://example.org/", "text/html", None, b"<html><body><p>A page.</p></body></html>")


def extract(
    url: str, kind: str, charset: str | None, content: bytes
) -> tuple[str, str, list[bytes]]:
    """Return a page's title, its main text, and the pictures of any scanned PDF pages."""
    from tools.documents.pictures import is_pdf

    if is_pdf(content):
        from tools.documents.reader import read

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
