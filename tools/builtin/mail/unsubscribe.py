"""The tool that leaves mailing lists, in the way that each list's own header names."""

import asyncio
import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from yarl import URL

from tools import (
    Context,
    Field,
    Internal,
    OutcomeUnknown,
    Plan,
    Result,
    Tool,
    ToolError,
    resources,
    tool,
)
from tools.builtin.mail import access
from tools.builtin.mail.list_headers import ONE_CLICK, Exit, Exits, exits_of
from tools.builtin.mail.message import compose
from tools.builtin.mail.organizer import Ids
from tools.builtin.web import fetch
from tools.connections.addresses import display_name
from tools.connections.mailbox import FINAL_REPLY_SECONDS
from tools.connections.pool import Backends, Pool
from tools.documents.mail import Mail
from tools.i18n import N_, _
from tools.interface import Arguments

HEADER_BYTES = 65536
# The plan adds this argument, so that rules and the audit see where a call goes. The model is not
# offered it. It comes from the connection, so a yes to it vouches for nobody.
DESTINATIONS = "destinations"


class _Outcome(NamedTuple):
    """What came of one request to a list. The words are for the model."""

    was_taken: bool | None  # None if that cannot be told.
    words: str


def unsubscribe_tool(pool: Pool, allowed_hosts: Sequence[str]) -> Tool:
    """Make `unsubscribe`. `allowed_hosts` may be posted to although they are private."""
    main = pool.main
    options = Internal(
        resource=resources.UNSUBSCRIBING,
        ids=["ids"],
        from_connection=[DESTINATIONS],
        amounts_to=_as_mail,
        rare=True,
    )

    @tool(
        title=N_("Unsubscribe?"),
        plan=partial(_plan, pool),
        destinations=[DESTINATIONS],
        internal=access.mailbox_options(main, options),
        untrusted=False,
        timeout=FINAL_REPLY_SECONDS + 60,
        marks_point_of_no_return=True,
        depends_on={"server": main.sender.identity if main.sender else ""},
    )
    async def unsubscribe(
        context: Context,
        ids: Ids,
        destinations: list[str] = [],  # noqa: B006
    ) -> Result:
        """Unsubscribe from the mailing lists that sent these mails.

        Args:
            ids: The id of one mail from each list.
        """
        backends = await pool.of(context)
        exits = {id: Exit(*stored) for id, stored in context.planned["exits"].items()}
        by_mail = {id: exit for id, exit in exits.items() if exit.address}
        if by_mail and backends.sender_line != context.planned["sender"]:
            raise ToolError("Not done: the connection's From line is no longer that of the card.")
        await context.point_of_no_return()
        clicks = {id: _click(exit, allowed_hosts) for id, exit in exits.items() if exit.url}
        outcomes = dict(zip(clicks, await asyncio.gather(*clicks.values()), strict=True))
        for id, exit in by_mail.items():
            outcomes[id] = await _write(context, backends, exit)
        return _result(exits, outcomes, context.planned["left_out"])

    offered = {k: v for k, v in unsubscribe.parameters["properties"].items() if k != DESTINATIONS}
    parameters = unsubscribe.parameters | {"properties": offered}
    return dataclasses.replace(unsubscribe, parameters=parameters)


def _as_mail(call: Arguments) -> tuple[str, Arguments] | None:
    addresses = [one for one in call.get(DESTINATIONS, ()) if "://" not in one]
    return ("send_email", {"to": addresses}) if addresses else None


async def _plan(pool: Pool, context: Context, call: Arguments) -> Plan:
    """Settle each list's exit, so that the requests go where the card says."""
    if not access.may_list(context):
        raise ToolError("Only somebody who may freely search the mailbox can unsubscribe.")
    backends = await pool.of(context)
    mailbox = await access.mailbox_of(pool, context)
    mails = await access.look_up(context, mailbox, call["ids"])
    beginnings = await mailbox.contents(mails, HEADER_BYTES)
    exits: dict[str, Exit] = {}
    left_out = []
    fields = []
    for mail in mails:
        id = access.public_id(context, mail)
        offered = exits_of(Mail(beginnings.get(mail.id, b"")))
        exit = offered.one_click or (offered.by_mail if backends.sender else None)
        if not exit:
            left_out.append(f"{id}: {_why_not(offered)}")
            label = N_("Left out (only a web page)") if offered.page else N_("Left out")
            fields.append(Field(label, access.card_line(context, mail)))
        elif exit not in exits.values():
            exits[id] = exit
            fields += [Field(N_("Mail"), access.card_line(context, mail)), *_lines(exit)]
    if not exits:
        raise ToolError("\n".join([*left_out, "filter_mail can move such mail away instead."]))
    if any(exit.address for exit in exits.values()):
        fields.insert(0, Field(N_("From"), backends.sender_line))
    destinations = list(dict.fromkeys(exit.destination for exit in exits.values()))
    return Plan(
        call | {DESTINATIONS: destinations},
        fields,
        worded=["ids", DESTINATIONS],
        state={
            "exits": {id: list(exit) for id, exit in exits.items()},
            "left_out": left_out,
            "sender": backends.sender_line,
        },
        always_asks=True,
    )


def _why_not(offered: Exits) -> str:
    if offered.by_mail:
        return "Its list is left by mail, and this connection cannot send any."
    if offered.page:
        return "Its list has only a web page for leaving, which the user must open themselves."
    return "It names no usable way to unsubscribe."


def _lines(exit: Exit) -> list[Field]:
    if exit.url:
        return [Field(N_("One-click request to"), exit.destination)]
    return [
        Field(N_("To"), exit.address),
        Field(N_("Subject"), exit.subject),
        Field("", exit.body, block=True),
    ]


async def _click(exit: Exit, allowed_hosts: Sequence[str]) -> _Outcome:
    try:
        status = await fetch.post(URL(exit.url, encoded=True), ONE_CLICK, allowed_hosts)
    except ToolError as error:
        return _Outcome(False, f"Not unsubscribed. {error}")
    except OutcomeUnknown as error:
        return _Outcome(None, str(error))
    if status // 100 == 2:
        return _Outcome(True, "The list has accepted the request.")
    if status // 100 == 3:
        return _Outcome(None, "Its server answered with a redirect, which was not followed.")
    return _Outcome(False, f"Not unsubscribed. Its server answered {status}.")


async def _write(context: Context, backends: Backends, exit: Exit) -> _Outcome:
    """Send a list its mail. Marked as automatic, its copy in Sent vouches for nobody."""
    if not backends.sender:
        return _Outcome(False, "Not unsubscribed. This connection cannot send mail.")
    content = compose(
        sender_name=display_name(backends.sender_line),
        sender=backends.address,
        to=[exit.address],
        cc=[],
        subject=exit.subject,
        body=exit.body,
        attachments={},
        automatic=True,
    )
    try:
        await backends.sender.send(
            backends.address, [exit.address], content, context.point_of_no_return, keep_copy=True
        )
    except ToolError:  # Its message may quote the address, which a stranger chose.
        return _Outcome(False, "Not unsubscribed. The mail server did not take the request.")
    except OutcomeUnknown:
        return _Outcome(None, "The request may or may not have been mailed.")
    return _Outcome(True, "The request was mailed to the list.")


def _result(exits: dict[str, Exit], outcomes: dict[str, _Outcome], left_out: list[str]) -> Result:
    text = "\n".join([*(f"{id}: {one.words}" for id, one in outcomes.items()), *left_out])
    if any(one.was_taken is None for one in outcomes.values()):
        raise OutcomeUnknown(text)
    failed = [exits[id].destination for id, one in outcomes.items() if not one.was_taken]
    if len(failed) == len(outcomes):
        raise ToolError(text)
    if failed:
        receipt = _("These did not take the request: {places}", places=", ".join(failed))
        return Result(text, receipt=receipt)
    return Result(text)
