"""The tool that saves a draft.

It is not an option of `send_email`, so that a rule or a standing yes for drafts sends nothing.
"""

from dataclasses import replace
from typing import Annotated, Any

import pydantic

from tools import Context, Internal, Plan, Tool, ToolError, resources, tool
from tools.builtin.mail import access, replies
from tools.builtin.mail.outgoing_mail import OutgoingMail
from tools.builtin.mail.send import Addresses, Subject, as_list, card_of, composed
from tools.connections.pool import Pool
from tools.i18n import N_


def draft_tool(pool: Pool) -> Tool:
    """Make `save_draft`. A draft needs a From line, so `main` serves it only if it has one."""
    main = pool.main
    options = Internal(
        resource=resources.MAIL_CHANGES, ids=["reply_to"], audited=["subject"], rare=True
    )
    options = access.mailbox_options(main, options)

    async def plan(context: Context, mail: dict[str, Any]) -> Plan:
        backends = await pool.of(context)
        access.permitted(context, backends.mailbox)
        if not backends.sender_line:
            raise ToolError("That connection has no address to write from, so it takes no drafts.")
        return await replies.plan(context, backends, mail)

    @tool(
        title=N_("Save this draft?"),
        card=card_of,
        plan=plan,
        destinations=["to"],
        free_text=["subject", "body"],
        internal=options if main.sender_line else replace(options, main=()),
        untrusted=False,
        marks_point_of_no_return=True,
        depends_on={
            "sender": main.sender_line,
            "mailbox": main.mailbox.identity if main.mailbox else "",
        },
    )
    async def save_draft(
        context: Context,
        *,
        to: Annotated[Addresses, pydantic.BeforeValidator(as_list)] = [],  # noqa: B006
        subject: Subject | None = None,
        body: str,
        reply_to: str = "",
    ) -> str:
        """Save a mail in Drafts, without sending it.

        Args:
            to: The recipients' email addresses.
            subject: The subject, on one line.
            body: The message, as plain text. Write no signature: the user's own is added.
            reply_to: The id of the mail that this one answers, as in send_email.
        """
        mail = OutgoingMail.of({"to": to, "subject": subject, "body": body}, context.planned)
        backends = await pool.of(context)
        mailbox = access.permitted(context, backends.mailbox, planned_for=mail.mailbox)
        content = await composed(context, backends.sender_line, mail)
        folder = await mailbox.save_draft(content, context.point_of_no_return)
        return f"The draft is in {folder}. Nothing was sent."

    return save_draft
