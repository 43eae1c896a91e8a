"""Which mailbox a call uses, and what a card may show of it: what its asker may read unasked."""

from collections.abc import Sequence
from dataclasses import replace

from storage.values import Capability
from tools import Context, Internal, ToolError, resources
from tools.connections.mailbox import Mailbox, NoSuchMail, Summary
from tools.connections.pool import Backends, Pool
from tools.interface import split_id, with_connection


def mailbox_options(main: Backends, options: Internal) -> Internal:
    """Complete the options of a tool that works in the asker's mailbox."""
    return replace(
        options,
        uses=Capability.MAILBOX,
        main=capabilities_of(main),
        main_address=main.address,
        restricted=True,
    )


def capabilities_of(backends: Backends) -> list[Capability]:
    """List what a connection can do with mail."""
    parts = {Capability.MAILBOX: backends.mailbox, Capability.SENDER: backends.sender}
    return [capability for capability, part in parts.items() if part]


async def mailbox_of(pool: Pool, context: Context) -> Mailbox:
    """Return the mailbox of the connection that a call uses."""
    if not (mailbox := (await pool.of(context)).mailbox):
        raise ToolError("That connection has no mailbox.")
    return mailbox


def public_id(context: Context, mail: Summary) -> str:
    """Return the id that the model gets for a mail, which names its connection."""
    return with_connection(context.connection_id, mail.id)


async def look_up(context: Context, mailbox: Mailbox, ids: Sequence[str]) -> list[Summary]:
    """Look mails up by the ids that the model has. An id of another connection names none here."""
    for id in ids:
        if split_id(id)[0] != context.connection_id:
            raise NoSuchMail(id)
    return await mailbox.summaries([split_id(id)[1] for id in ids])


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
        return public_id(context, mail)
    return f"{mail.headers.sender[:250]}: {mail.headers.subject[:200]}"
