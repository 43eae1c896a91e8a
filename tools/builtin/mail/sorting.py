"""The tools that move and mark mail. Neither can delete a mail for good."""

import logging
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import pydantic
from imapclient import DELETED, FLAGGED, SEEN, IMAPClient

from tools import Context, Field, Internal, OutcomeUnknown, Plan, Tool, ToolError, resources, tool
from tools.builtin.mail import access, fetching, tracking
from tools.builtin.mail.fetching import Filed
from tools.builtin.mail.folders import Folders, NoSuchFolder, NoSuchMail
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.send import listed
from tools.builtin.mail.tracking import Tracked
from tools.i18n import N_

log = logging.getLogger(__name__)

MOST_AT_ONCE = 50
# For each mark: its flag, whether that is set or cleared, and the words on the card.
MARKS = {
    "read": (SEEN, True, N_("Mark as read")),
    "unread": (SEEN, False, N_("Mark as unread")),
    "flagged": (FLAGGED, True, N_("Flag")),
    "unflagged": (FLAGGED, False, N_("Remove the flag")),
}


def _few(ids: list[str]) -> list[str]:
    if not 1 <= len(ids) <= MOST_AT_ONCE:
        raise ValueError(f"must name from 1 to {MOST_AT_ONCE} mails")
    return list(dict.fromkeys(ids))


Ids = Annotated[list[str], pydantic.BeforeValidator(listed), pydantic.AfterValidator(_few)]


def sorting_tools(mailbox: Mailbox) -> list[Tool]:
    """Make `move_mail` and `mark_mail`."""
    shared: dict[str, Any] = {
        "internal": Internal(restricted=True, resource=resources.MAIL_CHANGES),
        "untrusted": False,
        "marks_point_of_no_return": True,
        "timeout": 180,
        "depends_on": {"mailbox": mailbox.login.identity},
    }

    async def chosen(context: Context, ids: Sequence[str]) -> list[Filed]:
        """The mails that a plan is about."""
        if not {resources.MAIL, resources.MAIL_LIST} & set(context.resources):
            raise ToolError("Only somebody who may search or read the mailbox can sort its mail.")
        present = [mailbox.present_id(id) for id in ids]
        return await mailbox.run(lambda client: fetching.named(client, present))

    async def found_again(context: Context, ids: Sequence[str]) -> list[Filed]:
        """The mails that the card showed. A call stored by an earlier version has only ids."""
        mails = [Tracked(*stored) for stored in context.planned or ([id] for id in ids)]
        return await mailbox.run(lambda client: tracking.find(client, mailbox, mails))

    async def plan_move(context: Context, call: dict[str, Any]) -> Plan:
        mails = await chosen(context, call["ids"])
        folders = await mailbox.run(Folders)
        try:
            folder = folders.find(call["folder"])
        except NoSuchFolder:
            if access.may_list(context):
                raise
            raise ToolError("There is no such folder.") from None
        lines = [Field(N_("Mail"), access.line(context, mail)) for mail in mails]
        return Plan(
            call | {"folder": folder},
            [Field(N_("To folder"), folder), *lines],
            worded=["ids", "folder"],
            state=_stored(mails),
            always_asks=folders.is_trash(folder),
        )

    async def plan_mark(context: Context, call: dict[str, Any]) -> Plan:
        mails = await chosen(context, call["ids"])
        _flag, _is_set, label = MARKS[call["mark"]]
        lines = [Field(label, access.line(context, mail)) for mail in mails]
        return Plan(fields=lines, worded=["ids", "mark"], state=_stored(mails))

    @tool(title=N_("Move this mail?"), plan=plan_move, **shared)
    async def move_mail(context: Context, ids: Ids, folder: str) -> str:
        """Move mails, as to Archive or Trash."""
        if folder not in (await mailbox.run(Folders)).every_name:
            raise ToolError(f"Not moved: the folder {folder} is gone.")
        elsewhere = [mail for mail in await found_again(context, ids) if mail.folder != folder]
        await _change(context, mailbox, elsewhere, lambda c, uids: _move(c, uids, folder))
        try:
            await mailbox.run(lambda client: tracking.note_move(client, mailbox, elsewhere, folder))
        except ToolError as error:  # The move is done, and a later call can still search for them.
            log.warning("Mail was moved, but its new ids are not known: %s", error)
        return f"{len(elsewhere)} moved to {folder}, where they have new ids."

    @tool(title=N_("Mark this mail?"), plan=plan_mark, **shared)
    async def mark_mail(
        context: Context, ids: Ids, mark: Literal["read", "unread", "flagged", "unflagged"]
    ) -> str:
        """Mark mails."""
        flag, is_set, _label = MARKS[mark]
        store = IMAPClient.add_flags if is_set else IMAPClient.remove_flags
        mails = await found_again(context, ids)
        await _change(context, mailbox, mails, lambda c, uids: store(c, uids, [flag], silent=True))
        return f"{len(mails)} marked as {mark}."

    return [move_mail, mark_mail]


def _stored(mails: Sequence[Filed]) -> list[list[str]]:
    return [list(Tracked.of(mail)) for mail in mails]


async def _change(
    context: Context,
    mailbox: Mailbox,
    mails: Sequence[Filed],
    change: Callable[[IMAPClient, list[int]], object],
) -> None:
    """Calls `change` in each folder that has some of the mails."""
    begun = False

    def in_each_folder(client: IMAPClient) -> None:
        nonlocal begun
        folders = Folders(client)
        for name in dict.fromkeys(mail.folder for mail in mails):
            here = [mail for mail in mails if mail.folder == name]
            if folders.open(name, write=True).id_of(here[0].uid) != here[0].id:
                raise NoSuchMail(here[0].id)
            begun = True
            change(client, [mail.uid for mail in here])

    await context.point_of_no_return()
    try:
        await mailbox.run(in_each_folder)
    except ToolError as error:
        if begun:
            raise OutcomeUnknown(f"Some of it may have been done. {error}") from error
        raise


def _move(client: IMAPClient, uids: list[int], target: str) -> None:
    if client.has_capability("MOVE"):
        client.move(uids, target)
        return
    client.copy(uids, target)
    client.add_flags(uids, [DELETED], silent=True)
    # A plain EXPUNGE would also destroy what another program has only marked as deleted.
    if client.has_capability("UIDPLUS"):
        client.uid_expunge(uids)
