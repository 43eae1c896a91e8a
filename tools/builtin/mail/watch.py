"""The tool that makes a watch on the asker's mailbox."""

from functools import partial

from storage import Db, reminders
from storage.reminders import Watch
from tools import Context, Field, Internal, Result, Tool, ToolError, resources, tool
from tools.builtin.mail import access
from tools.builtin.reminder_words import LONGEST, described
from tools.builtin.reminders import MOST, unschedule
from tools.connections.pool import Pool
from tools.i18n import N_, _
from tools.interface import Arguments

LONGEST_TERM = 200


def _card(watch: Arguments) -> list[Field]:
    fields = [
        Field(N_("From"), watch["sender"]),
        Field(N_("With the words"), watch["text"]),
        Field(N_("Instruction"), watch["instruction"], block=True),
    ]
    return [field for field in fields if field.value]


def watch_tool(pool: Pool) -> Tool:
    """Make `watch_mail`."""
    options = Internal(
        resource=resources.WATCHES,
        local=True,
        schedules=True,
        words=lambda watch: f"{watch['text']} {watch['sender']} {watch['instruction']}",
        undo=unschedule,
        labels={"once": N_("Only the first mail")},
        rare=True,
    )

    @tool(
        untrusted=False,
        plants=True,
        internal=access.mailbox_options(pool.main, options),
        card=_card,
        title=N_("Watch for this mail?"),
    )
    async def watch_mail(
        context: Context,
        text: str = "",
        sender: str = "",
        instruction: str = "",
        once: bool = False,
    ) -> Result:
        """Watch the inbox for new mail, and report it or act on it.

        List mail and automatic mail are only reported. To always move mail, use filter_mail.

        Args:
            text: Words that must all be in the mail. Leave it empty for any mail.
            sender: The sender's address, domain or name. Leave it empty for anybody.
            instruction: What you should do with each such mail. Leave it empty to only tell the
                user.
            once: Whether the watch ends after the first such mail.
        """
        text = " ".join(text.split())
        sender = sender.strip()
        instruction = instruction.strip()
        if max(len(text), len(sender)) > LONGEST_TERM or len(instruction) > LONGEST:
            raise ToolError(
                f"text and sender take {LONGEST_TERM} characters, and instruction {LONGEST}."
            )
        if resources.MAIL not in context.resources:
            raise ToolError("A watch needs read_mail, which the user does not have here.")
        if instruction and resources.TASKS not in context.resources:
            raise ToolError("Such a watch needs schedule_task, which the user does not have here.")
        mailbox = await access.mailbox_of(pool, context)
        cursor = await mailbox.cursor()
        watch = Watch(text, sender, once, cursor, connection_id=context.connection_id)
        return Result(commit=partial(add_watch, context, watch, instruction))

    return watch_mail


def add_watch(context: Context, watch: Watch, instruction: str, db: Db) -> Result:
    """Store a watch or a filter, and describe it to the person and to the model."""
    if len(reminders.by(db, context.conversation, context.requester.id)) >= MOST:
        raise ToolError(f"The user has {MOST} already. /reminders cancels some.")
    new = reminders.add(
        db,
        context.conversation,
        context.requester.id,
        text=instruction,
        is_task=bool(instruction),
        trusted=context.trusted,
        quotes=context.quotes if instruction else (),
        cron="",
        zone=context.requester.zone,
        due_at=None,
        watch=watch,
    )
    words = described(db, new)
    if instruction:
        words += "\n" + _(
            "List mail and automatic mail get only a notice, without this instruction. "
            "A filter can move such mail."
        )
    undo = None if new.is_filter else new.id
    return Result(f"Set, and shown to the user.\n{words}", receipt=words, undo=undo)
