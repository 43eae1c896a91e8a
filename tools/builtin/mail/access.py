"""Who may use the mailbox, and what a card may show of it: what its asker may read unasked."""

from tools import Context, ToolError, resources
from tools.connections.mailbox import Mailbox, Summary


def permitted(context: Context, mailbox: Mailbox | None, planned_for: str = "") -> Mailbox:
    """Return the mailbox if the asker may read it, and it is the one that the card was made for."""
    if mailbox is None or resources.MAIL not in context.resources:
        raise ToolError("Only somebody who may read the mailbox can answer, forward or draft.")
    if planned_for not in ("", mailbox.identity):
        raise ToolError("Not done: the mailbox is another one now.")
    return mailbox


def may_read(context: Context) -> bool:
    """Tell whether the asker may see all of a mail without a yes."""
    return resources.MAIL in context.free_resources


def may_list(context: Context) -> bool:
    """Tell whether the asker may see senders, subjects and folders' names without a yes."""
    return may_read(context) or resources.MAIL_LIST in context.free_resources


def card_line(context: Context, mail: Summary) -> str:
    """Name a mail on a card by its sender and subject, or by its id if they must stay hidden."""
    if not may_list(context):
        return mail.id
    return f"{mail.headers.sender[:250]}: {mail.headers.subject[:200]}"
