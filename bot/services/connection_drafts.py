"""A connection that a member is making: what has been found so far, and its OAuth login."""

import secrets
import urllib.parse
from collections.abc import Mapping
from typing import NamedTuple

import pydantic
from yarl import URL

from bot.services import codes, connecting, login_trials
from bot.services.errors import Refusal
from bot.services.login_trials import MicrosoftKind, OAuthPlan
from bot.settings.connection_file import MAIL_FROM
from storage import Db, connection_drafts
from storage.connections import Connection
from storage.ids import External
from storage.people import Person
from tools.connections.consent import Started
from tools.connections.graph import account as graph_account
from tools.connections.graph import setting as graph_setting
from tools.connections.oauth import Client, Grant
from tools.connections.providers import Provider, Servers, Service
from tools.connections.vault import KeyFault, Vault
from tools.i18n import N_, _
from tools.support.private_hosts import Endpoint

NO_KEY = N_(
    "Nothing can be connected, because the key that encrypts connections is missing or wrong. "
    "An admin must set SAYSO_SECRET_KEY, or put secret.key back."
)
ENDED = N_("That login has ended, or somebody else began it. Begin again with /connect.")


class Draft(pydantic.BaseModel):
    """It is stored encrypted. It never holds a password, or the code that a login ends with."""

    account: External  # The owner's account that brings the connection.
    sender_line: str
    urls: dict[Service, str]
    microsoft: MicrosoftKind | None = None
    user: str = ""  # Who logs in to a shared mailbox at Microsoft.
    name: str = ""  # If it is empty, the address gives one.
    is_again: bool = False  # It gives an existing connection a new login.
    operators: list[Endpoint] = []  # That connection's servers, if the operator named them.
    client: Client | None = None  # The OAuth client of that connection, or of the login.
    may_replace: bool = False  # The person agrees that another account of its name ends.
    started: Started | None = None

    @property
    def address(self) -> str:
        return connecting.address_in({MAIL_FROM: self.sender_line})

    @property
    def servers(self) -> Servers:
        return {service: URL(url) for service, url in self.urls.items()}

    @property
    def provider(self) -> Provider | None:
        """The known provider, if it runs all of the servers."""
        groups = login_trials.by_provider(self.servers)
        return groups[0][0] if len(groups) == 1 else None

    @property
    def password_servers(self) -> Servers:
        typed = {name: url for name, url in self.servers.items() if name in login_trials.TYPED}
        return login_trials.taking_password(self.provider, typed)

    @property
    def plan(self) -> OAuthPlan | None:
        """The OAuth login that the address can have."""
        if self.microsoft:
            is_shared = self.microsoft == MicrosoftKind.SHARED
            user = self.user if is_shared else self.address
            return login_trials.graph_plan(self.microsoft, self.address, user)
        provider = self.provider
        if provider and provider.oauth and not provider.oauth.by_device_code and self.address:
            return login_trials.provider_plan(provider, self.servers, self.address)
        return None


class Stored(NamedTuple):
    id: int  # It changes with the draft, so that a form cannot be taken for a newer one's.
    draft: Draft
    is_waiting: bool  # Its OAuth login has been started, and not yet answered.


class Answer(NamedTuple):
    """The end of an OAuth login: the query of the address to which the browser was sent."""

    query: Mapping[str, str]

    @classmethod
    def pasted_in(cls, text: str) -> "Answer | None":
        if not (addresses := codes.login_addresses_in(text)):
            return None
        query = addresses[0].strip("<>`\"'").partition("?")[2].partition("#")[0]
        values = dict(urllib.parse.parse_qsl(query))
        # The link that begins a login holds its state too, and must not use the login up.
        return cls(values) if values.keys() & {"code", "error"} else None

    @property
    def state_hash(self) -> str:
        return codes.hashed(self.query.get("state", ""))

    def __repr__(self) -> str:
        return "Answer(…)"


def new_state() -> str:
    return codes.LOGIN_STATE + secrets.token_hex(16)


def of_connection(vault: Vault, row: Connection, account: External) -> Draft:
    """Make the draft that gives a connection a new login. Raises `KeyFault`."""
    secret = vault.open(row.secret, row.brought_by)
    urls = {name: URL(secret.settings[name]) for name in Service if name in secret.settings}
    grants = [Grant.model_validate(stored) for stored in (secret.tokens or {}).values()]
    draft = Draft(
        account=account,
        sender_line=secret.settings.get(MAIL_FROM, ""),
        urls={service: str(url.with_password(None)) for service, url in urls.items()},
        name=row.name,
        is_again=True,
        operators=[] if secret.by_member else [Endpoint.of(url) for url in urls.values()],
        client=grants[0].client if grants else None,
    )
    if graph := urls.get(Service.GRAPH):
        draft.user, draft.microsoft = graph.user or "", MicrosoftKind.WORK
        if graph_setting.is_shared(graph):
            draft.microsoft = MicrosoftKind.SHARED
        elif draft.client and graph_account.PERSONAL in URL(draft.client.token_url).parts:
            draft.microsoft = MicrosoftKind.PERSONAL
    elif draft.provider and draft.provider.name == "Microsoft":  # An older login, over IMAP.
        draft.microsoft, draft.client = MicrosoftKind.WORK, None
    return draft


def require_key(db: Db, vault: Vault) -> None:
    if connecting.blocking_key_fault(db, vault):
        raise Refusal(_(NO_KEY))


def keep(db: Db, vault: Vault, person: Person, draft: Draft, state: str = "") -> None:
    """Store a draft in place of the person's earlier one, with the `state` of its login."""
    require_key(db, vault)
    sealed = vault.encrypt(draft.model_dump_json(), _bound_to(person))
    connection_drafts.put(db, person.id, sealed, state and codes.hashed(state))


def load(db: Db, vault: Vault, person: Person) -> Stored | None:
    if not (row := connection_drafts.get(db, person.id)):
        return None
    try:
        draft = Draft.model_validate_json(vault.decrypt(row.secret, _bound_to(person)))
    except KeyFault:
        return None
    return Stored(row.id, draft, bool(row.state_hash))


def awaits(db: Db, person: Person, answer: Answer) -> bool:
    """Whether this is the answer to a login that this person has under way."""
    row = connection_drafts.get(db, person.id)
    return bool(row and row.state_hash == answer.state_hash)


def take_answer(db: Db, vault: Vault, person: Person, answer: Answer) -> Draft:
    """Use up the login that this answers, and return its draft."""
    stored = load(db, vault, person)
    if not stored or not connection_drafts.spend_state(db, person.id, answer.state_hash):
        raise Refusal(_(ENDED))
    return stored.draft


def _bound_to(person: Person) -> str:
    return f"draft of {person.id}"
