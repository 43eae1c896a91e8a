"""The `make_document` tool, which has a worker turn Markdown into a PDF or a Word file."""

from tools import File, Internal, ToolError, tool
from tools.documents import report_file
from tools.workers import worker

SECONDS = 60
FORMATS = ("pdf", "docx")
MOST_CHARACTERS = 100_000


@tool(
    read_only=True,
    inside=True,
    guests=True,
    untrusted=False,
    timeout=90,
    internal=Internal(rare=True),
)
async def make_document(file_name: str, markdown: str) -> File:
    """Make a PDF or a Word file, such as a letter or a quote. It is sent to the chat.

    Args:
        file_name: This must end in .pdf or .docx.
        markdown: It may have headings, lists and tables, but no pictures.
    """
    name = report_file.named(file_name, "document", "pdf", FORMATS)
    if len(markdown) > MOST_CHARACTERS:
        raise ToolError(f"A document takes up to {MOST_CHARACTERS} characters.")
    return File(name, await worker.run(write, name, markdown, seconds=SECONDS))


def warm_up() -> None:
    """Load the libraries that write each format, which takes longer than writing a few pages."""
    for suffix in FORMATS:
        write(f"a.{suffix}", "# Title\n\nText")


def write(name: str, markdown: str) -> bytes:
    """Write the kind of file that the name asks for. It runs in a worker."""
    from tools.builtin.document import blocks

    content = blocks.parse(markdown)
    title = blocks.title_of(content) or name.rpartition(".")[0]
    if name.endswith(".pdf"):
        from tools.builtin.document import pdf

        return pdf.write(title, content)
    from tools.builtin.document import word

    return word.write(title, content)
