"""/files: what a person keeps here, and making room."""

from bot.chat.keeping import quota_of
from bot.commands.context import Scene, command
from storage import files
from storage.people import Role
from tools.support.i18n import N_, _

MOST_LISTED = 50


@command(N_("Your files here"))
def files_(scene: Scene) -> None:
    db, conversation_id = scene.db, scene.conversation.id
    everyones = scene.role == Role.ADMIN or not scene.said.address.is_group
    kept = files.sizes(db, conversation_id, None if everyones else scene.person.id)
    verb, _space, wanted = scene.said.text.partition(" ")
    if verb.lower() == "delete":
        wanted = wanted.strip()
        alike = [name for name in kept if wanted.casefold() in (name.casefold(), "all")]
        if chosen := [wanted] if wanted in kept else alike:
            files.empty(db, conversation_id, chosen)
            scene.reply(_("Deleted: {names}", names=", ".join(chosen[:MOST_LISTED])))
        else:
            scene.reply(_("You have no file with that name here."))
        return
    lines = [f"{name} · {size / 2**20:.2f} MB" for name, size in list(kept.items())[:MOST_LISTED]]
    summary = _(
        "In all your chats you keep {used} of {quota} MB. To delete here: /files delete <name>, "
        "or /files delete all",
        used=round(files.kept_by(db, scene.person.id) / 2**20),
        quota=quota_of(scene.person) >> 20,
    )
    scene.reply("\n".join([*lines, "", summary]).strip())
