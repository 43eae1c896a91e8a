"""The list of mail tools."""

from collections.abc import Sequence

from tools import Tool
from tools.builtin.mail.drafts import draft_tool
from tools.builtin.mail.filters import filter_tool
from tools.builtin.mail.organizer import organizer_tools
from tools.builtin.mail.reader import reader_tool
from tools.builtin.mail.search import search_tool
from tools.builtin.mail.send import mail_tool
from tools.builtin.mail.unsubscribe import unsubscribe_tool
from tools.builtin.mail.watch import watch_tool
from tools.connections.pool import Pool


def mail_tools(pool: Pool, allowed_hosts: Sequence[str]) -> list[Tool]:
    """Make them all. A person is offered only those that one of their connections can serve."""
    return [
        mail_tool(pool),
        search_tool(pool),
        reader_tool(pool),
        *organizer_tools(pool),
        unsubscribe_tool(pool, allowed_hosts),
        filter_tool(pool),
        watch_tool(pool),
        draft_tool(pool),
    ]
