"""Commands for the conversation itself, and plain messages."""

from bot.agent import outcomes
from bot.commands.scene import Scene, command
from bot.messages import Message, Span
from bot.words import N_, _
from storage import conversations, requests, turns
from storage.calls import State
from storage.people import Role
from storage.turns import Kind

ROLES = {Role.ADMIN: N_("admin"), Role.MEMBER: N_("member"), Role.GUEST: N_("guest")}


def begin_turn(scene: Scene, text: str, tool_choice: str | None = None) -> None:
    turns.add(
        scene.db,
        scene.conversation.id,
        Kind.MESSAGE,
        scene.person.id,
        text,
        context=scene.said.context,
        message_id=scene.said.message_id,
        tool_choice=tool_choice,
    )


@command(N_("What I am"))
def start(scene: Scene) -> None:
    words = _(
        "Hello, I am Sayso. Ask me anything. Before I do something for you, such as sending a "
        "mail, I show you exactly what and wait for a yes. /help lists the commands."
    )
    scene.reply(Message([Span(words)], tappable=True))


@command(N_("The commands"))
def help_(scene: Scene) -> None:
    usable = (c for c in scene.desk.commands.values() if c.allows(scene.role) and c is not start)
    lines = [
        _("Just write to me, or use a command."),
        "",
        *(f"/{c.name} {_(c.summary)}" for c in usable),
    ]
    scene.reply(Message([Span("\n".join(lines))], tappable=True))


@command(N_("Start a fresh conversation"), queued=True)
def new(scene: Scene) -> None:
    for request in requests.pending(scene.db, scene.conversation.id):
        outcomes.close(scene.db, request, State.WITHDRAWN, scene.person, "The chat began afresh.")
    conversations.change(scene.db, scene.conversation.id, since=scene.turn_id)
    scene.reply(_("This is a fresh conversation."))


@command(N_("Get an answer without tools"))
def ask(scene: Scene) -> None:
    if scene.said.text or scene.said.context:
        begin_turn(scene, scene.said.text, tool_choice="")
    else:
        scene.reply(_("Write it like this: /ask <question>"))


@command(N_("Make me use one tool"))
def use(scene: Scene) -> None:
    names = {tool.name.lower(): tool.name for tool in scene.desk.policy.offered(scene.role)}
    name, request = [*scene.said.text.split(maxsplit=1), "", ""][:2]
    if name.lower() in names and (request or scene.said.context):
        begin_turn(scene, request, tool_choice=names[name.lower()])
    else:
        words = _("Write it like this: /use <tool> <request>\nThe tools are: {tools}")
        scene.reply(words.format(tools=", ".join(names.values())))


@command(N_("What I can do"))
def tools(scene: Scene) -> None:
    spans = []
    for tool in scene.desk.policy.offered(scene.role):
        needs = _("runs at once") if tool.read_only else _("needs your yes")
        spans += [Span(tool.name, "bold"), Span(f" ({needs})\n{tool.description}\n\n")]
    scene.reply(Message(spans) if spans else _("I have no tools for you here."))


@command(N_("Your id and role"))
def whoami(scene: Scene) -> None:
    words = _("{name}: your id is {id}, and your role is {role}.")
    scene.reply(
        words.format(name=scene.person.label, id=scene.person.id, role=_(ROLES[scene.role]))
    )
