"""The tools that move and mark mail. Neither can delete a mail for good."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import pydantic
from imapclient import DELETED, FLAGGED, SEEN, IMAPClient

from tools import Context, Field, OutcomeUnknown, Plan, Tool, ToolError, tool
from tools.builtin.mail import fetching
from tools.builtin.mail.fetching import Filed
from tools.builtin.mail.folders import Folders, NoSuchMail
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.send import listed
from tools.support.i18n import N_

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
        "account": True,
        "untrusted": False,
        "marks_point_of_no_return": True,
        "timeout": 180,
        "depends_on": {"mailbox": mailbox.login.identity},
    }

    async def plan_move(context: Context, call: dict[str, Any]) -> Plan:
        folder = await mailbox.run(lambda client: Folders(client).find(call["folder"]))
        mails = await mailbox.run(lambda client: fetching.named(client, call["ids"]))
        fields = [Field(N_("To folder"), folder), *(Field(N_("Mail"), m.line) for m in mails)]
        return Plan(call | {"folder": folder}, fields, worded=["ids", "folder"])

    async def plan_mark(context: Context, call: dict[str, Any]) -> Plan:
        mails = await mailbox.run(lambda client: fetching.named(client, call["ids"]))
        _flag, _is_set, label = MARKS[call["mark"]]
        return Plan(fields=[Field(label, mail.line) for mail in mails], worded=["ids", "mark"])

    @tool(title=N_("Move this mail?"), plan=plan_move, **shared)
    async def move_mail(context: Context, ids: Ids, folder: str) -> str:
        """Move mails, as to Archive or Trash."""
        target = await mailbox.run(lambda client: Folders(client).find(folder))
        mails = await mailbox.run(lambda client: fetching.named(client, ids))
        elsewhere = [mail for mail in mails if mail.folder != target]
        await _change(context, mailbox, elsewhere, lambda c, uids: _move(c, uids, target))
        return f"{len(elsewhere)} moved to {target}, where they have new ids."

    @tool(title=N_("Mark this mail?"), plan=plan_mark, **shared)
    async def mark_mail(
        context: Context, ids: Ids, mark: Literal["read", "unread", "flagged", "unflagged"]
    ) -> str:
        """Mark mails."""
        flag, is_set, _label = MARKS[mark]
        store = IMAPClient.add_flags if is_set else IMAPClient.remove_flags
        mails = await mailbox.run(lambda client: fetching.named(client, ids))
        await _change(context, mailbox, mails, lambda c, uids: store(c, uids, [flag], silent=True))
        return f"{len(mails)} marked as {mark}."

    return [move_mail, mark_mail]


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
