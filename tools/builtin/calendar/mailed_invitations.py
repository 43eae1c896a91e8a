"""Fetches the invitation that a mail holds, so that it can be answered."""

from tools import Context, ToolError
from tools.builtin.mail import access, bodies
from tools.builtin.mail.invitations import MOST_FILES
from tools.connections.calendar import NO_SUCH_EVENT, Invitation
from tools.connections.dav.changes import run_job
from tools.connections.dav.ical import jobs
from tools.connections.mailbox import NoSuchMail
from tools.connections.pool import Pool


async def read(pool: Pool, context: Context, id: str) -> tuple[Invitation, str]:
    """Return a mail's invitation and its sender's address, if the asker may read that mail."""
    mailbox = (await pool.of(context)).mailbox
    if not (mailbox and access.may_read(context)):
        raise ToolError(NO_SUCH_EVENT)
    try:
        (summary,) = await access.look_up(context, mailbox, [id])
        mail, body = await bodies.whole(mailbox, summary)
    except NoSuchMail:
        raise ToolError("No event or mail has that id. Use list_events or search_mail.") from None
    texts = list(body.calendars[:MOST_FILES])
    invitation = await run_job(jobs.invitation, texts, context.requester.zone)
    return invitation, mail.sender_address[:250]
