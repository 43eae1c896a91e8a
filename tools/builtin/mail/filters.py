"""The tool that makes a filter, and the test of whether a filter applies to a mail."""

import unicodedata
from functools import partial
from typing import Annotated

import pydantic

from storage.reminders import Watch
from tools import Context, Field, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.mail import access, senders
from tools.builtin.mail.watch import LONGEST_TERM, add_watch
from tools.connections.addresses import bare_address
from tools.connections.mail_folders import INBOX
from tools.connections.mailbox import Summary
from tools.connections.pool import Pool
from tools.i18n import N_
from tools.interface import Arguments


def _address_or_domain(sender: str) -> str:
    """Refuse a name or a part of an address, which would catch other people's mail too."""
    sender = sender.strip().removeprefix("*@").removeprefix("@")
    try:
        if "@" in sender:
            return bare_address(sender)
        return sender and bare_address(f"anybody@{sender}").partition("@")[2]
    except ValueError:
        raise ValueError("must be a whole address or domain, such as example.org") from None


def _short_line(text: str) -> str:
    if len(text) > LONGEST_TERM:
        raise ValueError(f"must have at most {LONGEST_TERM} characters")
    return " ".join(text.split())


Sender = Annotated[str, pydantic.AfterValidator(_address_or_domain)]
Subject = Annotated[str, pydantic.AfterValidator(_short_line)]


def applies(watch: Watch, mail: Summary) -> bool:
    """Tell whether a filter moves a new mail.

    Mail from before a backup was restored stays, since somebody may have moved it back by hand.
    """
    return (
        mail.arrived > watch.restored
        and senders.is_from(mail.headers, watch.sender)
        and _comparable(watch.text) in _comparable(mail.headers.subject)
    )


def _comparable(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def filter_tool(pool: Pool) -> Tool:
    """Make `filter_mail`."""
    main = pool.main
    options = Internal(
        resource=resources.FILTERS,
        schedules=True,
        amounts_to=lambda _call: ("move_mail", {}),
        rare=True,
    )

    async def plan(context: Context, call: Arguments) -> Plan:
        if not (call["sender"] or call["subject"]):
            raise ToolError("Give sender, subject or both. A filter cannot move all mail.")
        if not access.may_list(context):
            raise ToolError("Only somebody who may freely search the mailbox can filter its mail.")
        folders = await (await access.mailbox_of(pool, context)).folders()
        folder = folders.find_or_name(call["folder"])
        is_new = folder not in folders.names
        label = N_("To a new folder, which will be made") if is_new else N_("To folder")
        if folder == INBOX:
            raise ToolError("New mail is in the inbox already. Name another folder.")
        fields = [
            Field(N_("From"), call["sender"]),
            Field(N_("Subject contains"), call["subject"]),
            Field(label, folder),
        ]
        return Plan(
            call | {"folder": folder},
            [field for field in fields if field.value],
            worded=["sender", "subject", "folder"],
            always_asks=True,
        )

    @tool(
        title=N_("Always move such mail, without telling you?"),
        plan=plan,
        internal=access.mailbox_options(main, options),
        untrusted=False,
        marks_point_of_no_return=True,
        depends_on={"mailbox": main.mailbox.identity if main.mailbox else ""},
    )
    async def filter_mail(
        context: Context, folder: str, sender: Sender = "", subject: Subject = ""
    ) -> Result:
        """Always move future mail from a sender, or with a subject, to a folder.

        Use it for "always archive these". Mail that is already there needs move_mail.

        Args:
            folder: The folder, such as Archive. A missing one is made.
            sender: A whole address or domain.
            subject: Text that the subject must contain.
        """
        mailbox = await access.mailbox_of(pool, context)
        cursor = await mailbox.cursor()
        if folder not in (await mailbox.folders()).names:
            await context.point_of_no_return()
            folder = await mailbox.create_folder(folder)
        connection = context.connection_id
        watch = Watch(subject, sender, False, cursor, connection_id=connection, folder=folder)
        return Result(commit=partial(add_watch, context, watch, ""))

    return filter_mail
