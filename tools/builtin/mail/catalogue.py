"""The list of mail tools."""

from tools import Tool
from tools.builtin.mail.drafts import draft_tool
from tools.builtin.mail.organizer import organizer_tools
from tools.builtin.mail.reader import reader_tools
from tools.builtin.mail.send import mail_tool
from tools.builtin.mail.watch import watch_tool
from tools.connections.pool import Pool


def mail_tools(pool: Pool) -> list[Tool]:
    main, tools = pool.main, []
    if main.sender:
        tools.append(mail_tool(main.sender, main.sender_line, main.mailbox))
    if mailbox := main.mailbox:
        tools += [*reader_tools(mailbox), *organizer_tools(mailbox), watch_tool(mailbox)]
        tools += [draft_tool(mailbox, main.sender_line)] if main.sender_line else []
    return tools
