"""What a plan may show of the mailbox: only what its asker could read without a yes."""

from tools import Context, resources
from tools.builtin.mail.fetching import Filed


def may_read(context: Context) -> bool:
    """Whether the asker may see all of a mail."""
    return resources.MAIL in context.free_resources


def may_list(context: Context) -> bool:
    """Whether the asker may see senders, subjects and folders' names, as a search shows them."""
    return may_read(context) or resources.MAIL_LIST in context.free_resources


def line(context: Context, filed: Filed) -> str:
    """How a card names a mail: by its sender and subject, or else only by its id."""
    return filed.line if may_list(context) else filed.id
