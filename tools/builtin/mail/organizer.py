"""The tools that move and mark mail. Neither can delete a mail for good."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from tools import Context, Field, Internal, Plan, Tool, ToolError, resources, tool
from tools.builtin.mail import access
from tools.builtin.mail.send import as_list
from tools.connections.mailbox import Mailbox, MailFlag, MailRef, Summary
from tools.connections.pool import Pool
from tools.i18n import N_


class _Mark(NamedTuple):
    flag: MailFlag
    is_set: bool
    label: str  # What the card calls it.


MOST_AT_ONCE = 60  # As many as one search can list.
MARKS = {
    "read": _Mark(MailFlag.READ, True, N_("Mark as read")),
    "unread": _Mark(MailFlag.READ, False, N_("Mark as unread")),
    "flagged": _Mark(MailFlag.FLAGGED, True, N_("Flag")),
    "unflagged": _Mark(MailFlag.FLAGGED, False, N_("Remove the flag")),
}


def _few(ids: list[str]) -> list[str]:
    if not 1 <= len(ids) <= MOST_AT_ONCE:
        raise ValueError(f"must name from 1 to {MOST_AT_ONCE} mails")
    return list(dict.fromkeys(ids))


Ids = Annotated[list[str], pydantic.BeforeValidator(as_list), pydantic.AfterValidator(_few)]


def organizer_tools(pool: Pool) -> list[Tool]:
    """Make `move_mail` and `mark_mail`."""
    main = pool.main
    options = Internal(resource=resources.MAIL_CHANGES, ids=["ids"], rare=True)
    shared: dict[str, Any] = {
        "internal": access.mailbox_options(main, options),
        "untrusted": False,
        "marks_point_of_no_return": True,
        "timeout": 180,
        "depends_on": {"mailbox": main.mailbox.identity if main.mailbox else ""},
    }

    async def plan_move(context: Context, call: dict[str, Any]) -> Plan:
        mailbox = await access.mailbox_of(pool, context)
        mails = await _chosen(context, mailbox, call["ids"])
        folders = await mailbox.folders()
        folder = folders.find_or_name(call["folder"])
        is_new = folder not in folders.names
        label = N_("To a new folder, which will be made") if is_new else N_("To folder")
        lines = [Field(N_("Mail"), access.card_line(context, mail)) for mail in mails]
        return Plan(
            call | {"folder": folder},
            [Field(label, folder), *lines],
            worded=["ids", "folder"],
            state={"to_new_folder": _stored(mails)} if is_new else _stored(mails),
            always_asks=folders.is_trash(folder),
        )

    async def plan_mark(context: Context, call: dict[str, Any]) -> Plan:
        mailbox = await access.mailbox_of(pool, context)
        mails = await _chosen(context, mailbox, call["ids"])
        label = MARKS[call["mark"]].label
        lines = [Field(label, access.card_line(context, mail)) for mail in mails]
        return Plan(fields=lines, worded=["ids", "mark"], state=_stored(mails))

    @tool(title=N_("Move this mail?"), plan=plan_move, **shared)
    async def move_mail(context: Context, ids: Ids, folder: str) -> str:
        """Move mail to another folder. To delete mail, move it to Trash.

        Args:
            ids: The ids of the mails, as search_mail gave them.
            folder: Its name, such as Archive or Clients/Lee. A missing folder is made.
        """
        mailbox = await access.mailbox_of(pool, context)
        is_new = isinstance(context.planned, dict)
        if not is_new and folder not in (await mailbox.folders()).names:
            raise ToolError(f"Not moved: the folder {folder} is gone.")
        mails = await _planned(
            mailbox, context.planned["to_new_folder"] if is_new else context.planned
        )
        await context.point_of_no_return()
        if is_new:
            folder = await mailbox.create_folder(folder)
        mails = [mail for mail in mails if mail.folder != folder]
        await mailbox.move(mails, folder)
        return f"{len(mails)} moved to {folder}, where they may have new ids."

    @tool(title=N_("Mark this mail?"), plan=plan_mark, **shared)
    async def mark_mail(
        context: Context, ids: Ids, mark: Literal["read", "unread", "flagged", "unflagged"]
    ) -> str:
        """Mark mail as read or unread, or flag it.

        Args:
            ids: The ids of the mails, as search_mail gave them.
            mark: The state that each mail should have afterwards.
        """
        mailbox = await access.mailbox_of(pool, context)
        mails = await _planned(mailbox, context.planned)
        await context.point_of_no_return()
        await mailbox.mark(mails, MARKS[mark].flag, MARKS[mark].is_set)
        return f"{len(mails)} marked as {mark}."

    return [move_mail, mark_mail]


async def _chosen(context: Context, mailbox: Mailbox, ids: Sequence[str]) -> list[Summary]:
    """Look up the mails that a call names, for its plan."""
    if not {resources.MAIL, resources.MAIL_LIST} & set(context.resources):
        raise ToolError("Only somebody who may search or read the mailbox can sort its mail.")
    return await access.look_up(context, mailbox, ids)


def _stored(mails: Sequence[Summary]) -> list[list[str]]:
    return [list(MailRef.of(mail)) for mail in mails]


async def _planned(mailbox: Mailbox, refs: list[list[str]]) -> list[Summary]:
    """Find the mails that the card showed, wherever they are now."""
    return await mailbox.locate([MailRef(*stored) for stored in refs])
