"""The one shape that every tool has, wherever it came from."""

import json
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from tools.resources import of_file, plugin_resource, through

if TYPE_CHECKING:
    from storage import Db, Store
    from storage.connections import Access
    from storage.files import Reading
    from storage.ids import ConnectionId, ConversationId, PersonId
    from storage.values import Capability

Arguments = dict[str, Any]

LARGEST_PICTURE = 5_000_000  # The most bytes that a picture in a prompt may have.


class ToolError(Exception):
    """The call failed and had no effect. The message is for the model: say what to do instead."""


class InvalidArguments(ToolError):
    """The arguments do not fit the tool's schema."""


class OutcomeUnknown(Exception):
    """The effect may or may not have happened. Nothing will try it again by itself."""


class Field(NamedTuple):
    """One line of a card, or with `block` a quoted passage."""

    label: str
    value: str
    block: bool = False
    # The card words these in its reader's language: "time" is an ISO 8601 date or time with an
    # optional zone's name after a space, "cron" is a schedule's five fields, "rule" is an RRULE,
    # and "flag" is true or false.
    format: Literal["", "time", "cron", "rule", "flag"] = ""


class Source(NamedTuple):
    """A link that is shown under the answer. With an empty URL, only its title is shown."""

    title: str
    url: str

    @classmethod
    def page(cls, title: str, url: str) -> "Source":
        """A link to a web page. The page chooses its own title, so its host is shown too."""
        host = urlsplit(url).hostname
        return cls(f"{title[:80]} ({host})" if title else str(host), url)


@dataclass(frozen=True)
class File:
    """A file for the chat."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Result:
    """What a tool returns when it has more than text or data for the model."""

    text: str = ""
    files: Sequence[File] = ()
    sources: Sequence[Source] = ()
    receipt: str = ""  # Words for the person, shown as they are.
    display: str = ""  # The same, in a fixed-width font.
    links: Sequence[str] = ()  # URLs that it came across, which may then be fetched freely.
    pictures: Sequence[bytes] = ()  # PNG, JPEG, WebP or GIF, for the model to look at.
    members_only: bool = False  # Though its tool is `public`, this came from a private source.
    resource: str = ""  # The resource that it came from, if that is not its tool's.
    untrusted: bool = False  # It holds strangers' words, though its tool's results usually do not.
    extra_room: int = 0  # By how many characters its text may be longer than other results.
    undo: Any = None  # JSON for the tool's `undo`. The receipt then has an Undo button.
    # A `local` tool's effect. It commits together with the outcome, and returns the real result.
    commit: "Callable[[Db], Result] | None" = None
    # Files that the chat keeps without being sent them, each with what was read from it.
    kept: "Sequence[tuple[File, Reading]]" = ()
    # The id of the one mail, or the name of the one file, that it holds. Empty if it holds more.
    item: str = ""
    is_listing: bool = False  # It only lists search hits, and holds nothing in full.
    kept_from: str = ""  # Who the `kept` files came from, such as a mail's sender.
    quotes: Sequence[str] = ()  # More resources, by their full names, that its text may quote.


@dataclass(frozen=True)
class Plan:
    """What a tool's `plan` has found out, before a call is shown or run."""

    arguments: Arguments | None = None  # To be shown, judged and run in place of the model's.
    fields: Sequence[Field] = ()  # More lines for the card.
    worded: Collection[str] = ()  # The arguments that those lines stand for, such as opaque ids.
    state: Any = None  # JSON that the tool gets back as `Context.planned`, such as an ETag.
    not_before: float | None = None  # The call is approved now, and runs then.
    answers: tuple[str, str] | None = None  # The id of the mail that it answers, and its sender.
    answered_subject: str = ""  # That mail's subject, which a reply may repeat to its sender.
    forged: Sequence[str] = ()  # The senders of the mails it refers to that failed a DMARC check.
    attendees: Sequence[str] = ()  # Those who already attend the asker's own event that it changes.
    # Files that go with the call and are not the chat's, such as a forwarded mail's attachments.
    # They are stored with the call. The card's Open button shows them, and the tool gets them
    # back as `Context.planned_files`.
    files: Sequence[File] = ()
    always_asks: bool = False  # No standing yes may cover it, as with a forward or a deletion.
    quotes: Sequence[str] = ()  # The resources in people's connections that `fields` may quote.
    # For a `local` tool: the words that other people will read. Once the prompt holds anything
    # private or untrusted, they need a yes unless the person said them.
    shared_words: str = ""
    # What the call is about, such as an event's title. Summaries and searches name it.
    subject: str = ""


class Excerpt(NamedTuple):
    """What a result holds of one mail. The sender and subject are empty if they are not certain."""

    text: str
    sender: str = ""  # A bare address.
    subject: str = ""


class Recognition(NamedTuple):
    """What the asker's connection knows of an address or a host."""

    is_own: bool = False
    was_written_to: bool | None = None  # None if Sent was not searched for it.
    imitates: str = ""  # The known domain that its own looks like.


Recognize = Callable[
    ["Context", Collection[str], Collection[str]], Awaitable[Mapping[str, Recognition]]
]


@dataclass(frozen=True)
class Requester:
    """The person on whose behalf a tool is called."""

    id: "PersonId"
    name: str
    role: str
    language: str = ""
    zone: str = ""  # An IANA name or an offset such as UTC+03:00. Empty if it is not known.


@dataclass
class Context:
    """Who is asking, and where. A tool gets it by taking a parameter of this type."""

    requester: Requester
    conversation: "ConversationId"
    store: "Store" = field(repr=False)
    asked_at: float = 0  # When the person asked. After an outage or a late yes, long ago.
    trusted: bool = False  # The arguments are the person's own words, or were made of trusted ones.
    planned: Any = None  # See `Plan.state`.
    tools: Collection[str] = ()  # The names of all the tools that the requester has here.
    approved: bool = False  # A person said yes to this very call, and not a rule or a standing yes.
    vouches: bool = False  # That yes shows trust in the recipients, as a polite reply does not.
    free_tools: Collection[str] = ()  # For a `plan`: those of `tools` that need no yes.
    # The person's connection that the call uses. It is None for `main`, and for most tools.
    connection: "Access | None" = None
    # The resources that the requester has here. `MAIL` and its like are those of `connection`.
    resources: Collection[str] = ()
    free_resources: Collection[str] = ()  # Those of them that they may read without a yes.
    all_resources: Collection[str] = ()  # Their resources in all connections, by their full names.
    # With `connection`: the resources whose cards a rule may put before the admins.
    asking_admins: Collection[str] = ()
    in_group: bool = False  # Other people read this chat too.
    planned_files: Sequence[File] = ()  # See `Plan.files`.
    # The resources in people's connections that the arguments may quote.
    quotes: Sequence[str] = ()
    # Those behind the files that the call has read so far. Its result is labelled with them.
    behind_files: set[str] = field(default_factory=set, repr=False)
    # Every tool that there is, by name, for describing earlier calls.
    all_tools: "Mapping[str, Tool]" = field(default_factory=dict, repr=False)
    on_point_of_no_return: Callable[[str], Awaitable[None]] | None = field(default=None, repr=False)
    on_done: Callable[[Result], Awaitable[None]] | None = field(default=None, repr=False)

    async def file_names(self) -> list[str]:
        """The names of this conversation's files, the oldest first."""
        from storage import files

        return list(await self.store.read(files.listing, self.conversation))

    async def file(self, name: str) -> File:
        """One of this conversation's files. Raises `ToolError` if there is none of that name."""
        from storage import files

        await self.open_files([name])
        found = await files.contents(self.store, self.conversation, [name])
        if name not in found:
            names = ", ".join(await self.file_names()) or "none"
            raise ToolError(f"There is no file {name!r}. This chat's files are: {names}.")
        return File(name, found[name])

    async def open_files(self, names: Collection[str]) -> None:
        """Note which connections these files came from. Raises `ToolError` if one is not held."""
        from storage import files

        kept = await self.store.read(files.provenances, self.conversation)
        needed = {one for name in names if name in kept for one in of_file(kept[name][1])}
        if not needed <= set(self.all_resources):
            raise ToolError("That file came from a connection that the user can no longer read.")
        self.behind_files |= needed

    @property
    def connection_id(self) -> "ConnectionId | None":
        """The id of the connection that the call uses. It is None for `main`."""
        return self.connection.id if self.connection else None

    def full_name(self, resource: str) -> str:
        """The full name of a resource such as `MAIL`, in the connection that the call uses."""
        return through(self.connection_id, resource)

    async def point_of_no_return(self, trace: str = "") -> None:
        """Await this just before the effect, in a tool with `marks_point_of_no_return`.

        Until then, a call that is cut off simply runs again. This raises `ToolError` if the call
        may no longer act, and it starts the tool's `timeout` afresh.

        `trace` is for built-in tools. It is stored with the call, for `Internal.settle`.
        """
        if self.on_point_of_no_return:
            await self.on_point_of_no_return(trace)

    async def done(self, result: Result) -> None:
        """Record success now, in a tool that still has to tidy up, such as by logging out.

        A kill after this leaves the outcome known. What the tool then returns or raises is ignored.
        """
        if self.on_done:
            await self.on_done(result)


# Finds out what came of a call that was cut off, from its arguments and its trace. It returns the
# call's result if the effect happened, False if it did not and never will, and None if that cannot
# be told. Any exception counts as None. It must never cause the effect, and it may run again.
Settle = Callable[[Context, Arguments, str], Awaitable[Result | Literal[False] | None]]


@dataclass(frozen=True, kw_only=True)
class Internal:
    """Options that only built-in tools use. They reach into Sayso's rows and may change freely."""

    # The resource that its results come from, and that it gives to whoever has the tool.
    resource: str = ""
    # What it needs of a connection. It then takes `account`, and gets `Context.connection`.
    uses: "Capability | None" = None
    # With `uses`: what will do instead, for a connection that lacks that.
    or_uses: "Capability | None" = None
    # With `uses`: what the connection `main` can do, and its address.
    main: "Collection[Capability]" = ()
    main_address: str = ""
    # With `uses`: the arguments that hold ids of mails or events. An id names its connection.
    ids: Sequence[str] = ()
    # The arguments that its plan takes from the connection. The guard does not ask their origin.
    from_connection: Sequence[str] = ()
    # The arguments, beside the destinations, that the audit shows of a confidential call.
    audited: Sequence[str] = ()
    # With `uses`: the argument that names colleagues. It is offered once they have calendars, and
    # every member then has the tool, even without a connection. That gives them no `resource`.
    colleagues: str = ""
    # With `main`, only admins have it, in private, unless a rule gives it to others.
    restricted: bool = False
    # Somebody who lacks this resource needs an admin's yes, unless a rule decides.
    needs_admin_without: str = ""
    # Gives the name and arguments of another tool's call that a call amounts to, if there is one.
    # The stricter of the two verdicts holds, so this tool is no way round the other's rules.
    amounts_to: Callable[[Arguments], tuple[str, Arguments] | None] | None = None
    # It changes only Sayso's own rows, through `Result.commit`, so it usually needs no yes.
    local: bool = False
    # For a `local` tool: the words that it would keep. They need no yes if the person said them.
    words: Callable[[Arguments], str] | None = None
    # Its requests are kept from the admins, like those that use a person's connection.
    confidential: bool = False
    # Takes a call back when Undo is pressed. Its last argument is the call's `Result.undo`.
    undo: "Callable[[Db, ConversationId, PersonId, Any], None] | None" = None
    # Asked before a call ends `unknown`, if the call left a trace at its point of no return.
    settle: Settle | None = None
    # What a card calls the arguments that neither `card` nor `plan` lays out.
    labels: Mapping[str, str] = field(default_factory=dict)
    # A yes to it makes the destinations that its card warned of known in this conversation.
    vouches: bool = True
    # Asked for the card of any tool. It takes the call's addresses and hosts, and then those of
    # the addresses that nobody has vouched for.
    recognize: Recognize | None = None
    # Picks the mails out of a call's arguments and result, so that a card can name and quote them.
    excerpts: Callable[[Arguments, str], Sequence[Excerpt]] | None = None
    # It sets something up for later, so a task may not use it.
    schedules: bool = False
    # Where the model's context is small, it is listed only once `find_tools` has found it.
    rare: bool = False
    # It counts as rare until the conversation has files.
    with_files: bool = False
    # It is listed only once the library has a document.
    with_library: bool = False
    # A request that needs this tool. /help shows a few, those of the earliest tools first.
    example: str = ""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `@tool` and `from_schema`. docs/plugins.md describes them for authors."""

    # What it does.
    read_only: bool = False  # It changes nothing, so it needs no yes.
    destructive: bool = False  # It deletes or overwrites, so a card says where its target is from.
    destinations: Sequence[str] = ()  # The arguments that say where something goes.
    attaches: str = ""  # The argument that lists, by name, the chat's files that go with the call.
    fetches: bool = False  # It requests its destinations, so a URL the model made up needs a yes.
    plants: bool = False  # It keeps words for later prompts, so untrusted content makes it ask.
    inside: bool = False  # Its arguments go to no outsider, so private words may go into them.

    # What its result holds.
    untrusted: bool = True  # It may hold other people's words.
    public: bool = False  # Anybody could learn it, as with the weather.
    # It is the requester's own, so nobody else's prompt gets it. For a plugin's tool that takes a
    # `Context`, and so can tell who is asking, this is the default.
    personal: bool | None = None
    directory: bool = False  # The addresses and names that it lists need no ⚠ on a card.
    # Says which of some e-mail addresses are in its directory, and what that directory is called.
    lookup: Callable[[Context, Sequence[str]], Awaitable[Mapping[str, str]]] | None = None

    # Who may use it, and on whose yes.
    guests: bool = False  # Guests in a group may use it.
    needs_admin: bool = False  # No rule can let it run without an admin's yes.
    # The arguments that may differ from run to run under a standing yes, such as a mail's body.
    free_text: Sequence[str] = ()
    # The settings that a yes is given for, such as a server's address.
    depends_on: Mapping[str, str] = field(default_factory=dict, repr=False)

    # What people and the model are shown.
    title: str = ""  # The card's heading.
    card: Callable[[Arguments], Sequence[Field]] | None = None  # Lays out the card's lines.
    # Looks up what the card must show. It runs once, has no effect, and may raise `ToolError`.
    plan: Callable[[Context, Arguments], Awaitable[Plan]] | None = None
    status: str = ""  # Shown in the chat while it runs.
    instructions: str = ""  # For the model, given once however many tools share them.

    # How it runs.
    timeout: float = 60  # In seconds.
    marks_point_of_no_return: bool = False  # It awaits `Context.point_of_no_return` to act.

    internal: Internal = Internal()

    def __post_init__(self) -> None:
        if self.read_only and self.destructive:
            raise ValueError("A tool cannot be both read_only and destructive.")


@dataclass(frozen=True)
class Tool(Options):
    """Something that the model can call. Make one with `@tool` or `from_schema`."""

    name: str
    description: str
    parameters: dict[str, Any]  # A JSON Schema.
    # Returns the arguments exactly as they will be shown, stored and run.
    validate: Callable[[Arguments], Arguments]
    run: Callable[[Context, Arguments], Awaitable[Result]]
    _: KW_ONLY
    plugin: str = ""  # Empty for a built-in tool.
    origin: str = ""  # What the plugin's own server calls it.
    takes_context: bool = False  # Its function is told who is asking.
    # The value that each optional argument has if it is left out, where that is known.
    defaults: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def is_default(self, name: str, value: Any) -> bool:
        """Whether an argument with this value is the same as one that is left out."""
        return name in self.defaults and json.dumps(self.defaults[name]) == json.dumps(value)

    @property
    def summary(self) -> str:
        """The description's first sentence. /tools shows it, translated if the tool is built in."""
        return first_sentence(self.description)

    @property
    def resource(self) -> str:
        """The resource that a person gains by having this tool."""
        if self.internal.resource and not self.plugin:
            return self.internal.resource
        return plugin_resource(self.plugin, self.name)

    @property
    def is_personal(self) -> bool:
        """Whether its results are for their requester alone."""
        if self.personal is not None:
            return self.personal
        return bool(self.plugin) and self.takes_context and not self.public

    @property
    def acts(self) -> bool:
        """Whether it has an effect outside Sayso's own rows."""
        return not (self.read_only or self.internal.local)

    @property
    def reads_outside(self) -> bool:
        """Whether it only reads, but sends its arguments to an outside service to do so."""
        return self.read_only and not self.inside

    def destinations_of(self, arguments: Arguments) -> list[str]:
        """Each address or URL by itself, however the arguments list them."""
        found: list[str] = []
        for item in leaves([arguments.get(name) for name in self.destinations]):
            text = "" if item is None else str(item).strip()
            if self.fetches and text:
                found.append(text if "://" in text else f"https://{text}")
            elif "@" in text and "://" not in text:
                for piece in re.split(r"[,;]", text):
                    found += re.sub(r"^[^<>@]*<(.*)>\s*$", r"\1", piece).split()
            elif text:
                found.append(text)
        return list(dict.fromkeys(found))


def with_connection(connection: int | None, id: str) -> str:
    """The id that the model gets for a mail or an event. It names the connection, unless `main`."""
    return id if connection is None else f"c{connection}:{id}"


def split_id(id: str) -> tuple[int | None, str]:
    """The connection that an id names, and the id within that connection."""
    found = re.fullmatch(r"c(\d{1,15}):(.*)", id.strip())
    return (int(found[1]), found[2]) if found else (None, id)


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", " ".join(text.split()), maxsplit=1)[0]


def leaves(value: Any) -> list[Any]:
    """Every text, number and other single value in a JSON value."""
    if isinstance(value, list | dict):
        return [
            leaf
            for item in (value if isinstance(value, list) else value.values())
            for leaf in leaves(item)
        ]
    return [value]
