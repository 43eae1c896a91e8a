"""/files, which lists and deletes the files that a person keeps in a chat."""

from bot.chat.file_quota import quota_of
from bot.commands.context import CommandContext, Heading, command
from bot.services import privacy
from storage import files
from storage.values import Role
from tools.i18n import N_, _
from tools.i18n.punctuation import listed

MOST_LISTED = 50


@command(N_("Your files here"), Heading.REMINDERS)
def files_(context: CommandContext) -> None:
    db, conversation_id = context.db, context.conversation.id
    everyones = context.role == Role.ADMIN or not context.chat.is_group
    kept = files.sizes(db, conversation_id, None if everyones else context.person.id)
    verb, _space, wanted = context.text.partition(" ")
    if verb.lower() == "delete":
        wanted = wanted.strip()
        alike = [name for name in kept if wanted.casefold() in (name.casefold(), "all")]
        if chosen := [wanted] if wanted in kept else alike:
            files.empty(db, conversation_id, chosen)
            words = _("Deleted: {names}", names=listed(chosen[:MOST_LISTED]))
            context.reply(privacy.with_copies(db, context.bot.home, context.person, words))
        else:
            context.reply(_("You have no file with that name here."))
        return
    lines = [f"{name} · {size / 2**20:.2f} MB" for name, size in list(kept.items())[:MOST_LISTED]]
    summary = _(
        "In all your chats you keep {used} of {quota} MB. To delete here: /files delete <name>, "
        "or /files delete all",
        used=round(files.kept_by(db, context.person.id) / 2**20),
        quota=quota_of(context.person) // 2**20,
    )
    context.reply("\n".join([*lines, "", summary]).strip())
