"""`MailSender` on Microsoft Graph. It makes a draft and sends that, so that it can be traced."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from tools.connections.graph import drafts
from tools.connections.graph.client import Graph, Json, NoAnswer, Refusal
from tools.connections.graph.messages import message_path
from tools.connections.mailbox import PointOfNoReturn, Refusals, with_bcc
from tools.documents.mail import Mail
from tools.interface import OutcomeUnknown, ToolError

# Graph sends a mail some time after it has accepted it. These are the seconds between looks.
SETTLING_PAUSES: Sequence[float] = (1, 2, 4, 8)


class GraphSender:
    """Microsoft always keeps a copy in Sent, and reports a bad recipient later, by mail."""

    # This leaves room for the Bcc header and for the frame around attachments.
    largest_text = drafts.LARGEST_MIME - 50_000

    def __init__(self, graph: Graph) -> None:
        self.identity = graph.login.identity
        self._graph = graph

    async def send(
        self,
        sender: str,
        recipients: Sequence[str],
        content: bytes,
        point_of_no_return: PointOfNoReturn,
        on_sent: Callable[[Refusals], Awaitable[None]] | None = None,
        *,
        keep_copy: bool = False,
    ) -> Refusals:
        """Send one mail, as `MailSender.send` describes. Its trace is the draft's id."""
        # Graph has no envelope: a mail goes to everybody whom its headers name.
        mail = Mail(content)
        named = {address.lower() for name in ("To", "Cc") for _, address in mail.addresses(name)}
        if not named <= {recipient.lower() for recipient in recipients}:
            raise ToolError("Microsoft cannot leave out a recipient whom the mail names.")
        id = await drafts.create(self._graph, await drafts.prepare(with_bcc(content, recipients)))
        try:
            await point_of_no_return(id)
        except BaseException:
            await drafts.remove(self._graph, id)
            raise
        try:
            url = self._graph.url(f"{message_path(id)}/send")
            await self._graph.request("POST", url, expect=202)
        except NoAnswer as error:
            raise OutcomeUnknown(str(error)) from error
        except ToolError:
            await drafts.remove(self._graph, id)
            raise
        if on_sent:
            await on_sent({})
        return {}

    async def was_sent(self, trace: str) -> bool | None:
        """The sent copy has the draft's id. Nothing shows for sure that a mail will not leave.

        Exchange keeps a mail in Drafts until after it has copied it for delivery. So a draft that
        is still there may be on its way, and removing it might or might not stop it.
        """
        for pause in (0, *SETTLING_PAUSES):
            await asyncio.sleep(pause)
            message = await self._look_up(trace)
            if message and not message["isDraft"]:
                return True
        return None

    async def _look_up(self, id: str) -> Json | None:
        try:
            return await self._graph.get(message_path(id), {"$select": "isDraft"})
        except Refusal as refusal:
            if refusal.status == 404:
                return None
            raise
