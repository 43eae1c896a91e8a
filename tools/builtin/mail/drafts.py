"""The tool that saves a draft.

It is not an option of `send_email`, so that a rule or a standing yes for drafts sends nothing.
"""

from typing import Annotated, Any

import pydantic

from tools import Context, Internal, Plan, Tool, resources, tool
from tools.builtin.mail import access, replies
from tools.builtin.mail.outgoing_mail import OutgoingMail
from tools.builtin.mail.send import Addresses, Subject, as_list, card_of, composed
from tools.connections.mailbox import Mailbox
from tools.i18n import N_


def draft_tool(mailbox: Mailbox, sender: str) -> Tool:
    """Make `save_draft`."""

    async def plan(context: Context, mail: dict[str, Any]) -> Plan:
        return await replies.plan(context, access.permitted(context, mailbox), mail)

    @tool(
        title=N_("Save this draft?"),
        card=card_of,
        plan=plan,
        destinations=["to"],
        free_text=["subject", "body"],
        internal=Internal(restricted=True, resource=resources.MAIL_CHANGES),
        untrusted=False,
        marks_point_of_no_return=True,
        depends_on={"sender": sender, "mailbox": mailbox.identity},
    )
    async def save_draft(
        context: Context,
        to: Annotated[Addresses, pydantic.BeforeValidator(as_list)],
        subject: Subject,
        body: str,
        reply_to: str = "",
    ) -> str:
        """Save a mail in Drafts, without sending it.

        Args:
            to: The recipients' email addresses.
            subject: The subject, on one line.
            body: The whole message, as plain text.
            reply_to: The id of the mail that this one answers.
        """
        mail = OutgoingMail.of({"to": to, "subject": subject, "body": body}, context.planned)
        access.permitted(context, mailbox, planned_for=mail.mailbox)
        content = await composed(context, sender, mail)
        folder = await mailbox.save_draft(content, context.point_of_no_return)
        return f"The draft is in {folder}. Nothing was sent."

    return save_draft
