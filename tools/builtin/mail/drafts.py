"""The tool that saves a draft.

It is not an option of `send_email`, so that a rule or a standing yes for drafts sends nothing.
"""

from typing import Annotated, Any

import pydantic
from imapclient import DRAFT, SEEN

from tools import Context, Internal, OutcomeUnknown, Plan, Tool, ToolError, resources, tool
from tools.builtin.mail import answering
from tools.builtin.mail.filing import folder_for
from tools.builtin.mail.imap import Mailbox
from tools.builtin.mail.outgoing import Outgoing
from tools.builtin.mail.send import Addresses, Subject, card_of, listed, written
from tools.i18n import N_


def draft_tool(mailbox: Mailbox, sender: str) -> Tool:
    """Make `save_draft`."""

    async def plan(context: Context, mail: dict[str, Any]) -> Plan:
        return await answering.plan(context, answering.permitted(context, mailbox), mail)

    @tool(
        title=N_("Save this draft?"),
        card=card_of,
        plan=plan,
        destinations=["to"],
        free_text=["subject", "body"],
        internal=Internal(restricted=True, resource=resources.MAIL_CHANGES),
        untrusted=False,
        marks_point_of_no_return=True,
        depends_on={"sender": sender, "mailbox": mailbox.login.identity},
    )
    async def save_draft(
        context: Context,
        to: Annotated[Addresses, pydantic.BeforeValidator(listed)],
        subject: Subject,
        body: str,
        reply_to: str = "",
    ) -> str:
        """Put a mail in Drafts, unsent."""
        mail = Outgoing.of({"to": to, "subject": subject, "body": body}, context.planned)
        answering.permitted(context, mailbox, planned_for=mail.mailbox)
        content = await written(context, sender, mail)
        folder = await mailbox.run(lambda client: folder_for(client, "drafts"))
        await context.point_of_no_return()
        try:
            await mailbox.run(lambda client: client.append(folder, content, [DRAFT, SEEN]))
        except ToolError as error:
            raise OutcomeUnknown(str(error)) from error
        return f"The draft is in {folder}. Nothing was sent."

    return save_draft
