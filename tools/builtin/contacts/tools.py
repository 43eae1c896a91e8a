"""The tools that find, add and remove contacts."""

import asyncio
import dataclasses
import functools
import json
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic
from pydantic.json_schema import SkipJsonSchema

from storage import Db, contacts, files
from storage.contacts import Contact
from storage.values import Capability
from tools import Context, Field, Internal, Plan, Result, Tool, ToolError, resources, tool
from tools.builtin.contacts import correspondents
from tools.builtin.mail import access
from tools.connections import vcards
from tools.connections.address_book import Addition, AddressBook, StoredAddressBook
from tools.connections.addresses import bare_address
from tools.connections.pool import Pool
from tools.i18n import N_
from tools.interface import Arguments
from tools.support import long_results
from tools.support.text import fold

MOST_FOUND = 20
MOST_AT_ONCE = 300  # They must all fit on one card.
MAY_NOT_READ = (
    "The card would have to show the contacts, and this person may not use {tool} here "
    "without a yes. Somebody who may must ask for this."
)
NOT_IN_SHARED_BOOK = (
    "Nobody in the shared address book has exactly that name. A contact in a person's own "
    "connection cannot be removed from here."
)

Line = Annotated[str, pydantic.AfterValidator(lambda text: " ".join(text.split()))]
Address = Annotated[str, pydantic.AfterValidator(lambda text: text and bare_address(text))]
# The plan fills this hidden argument with every address that is saved, so the guard checks them.
Added = SkipJsonSchema[list[str]]


def contact_tools(pool: Pool) -> list[Tool]:
    """Make the contact tools. Each call works on the connection that was chosen for it.

    If `main` can send mail but has no server for contacts, its book is Sayso's own, which every
    member may read. A server's book is restricted, like the rest of `main`.
    """
    server = pool.main.address_book
    has_shared_book = bool(pool.main.sender) and not server
    internal = functools.partial(
        Internal,
        uses=Capability.ADDRESS_BOOK,
        main=[Capability.ADDRESS_BOOK] if server or has_shared_book else [],
        main_address=pool.main.address,
    )

    async def book(context: Context) -> AddressBook:
        if found := (await pool.of(context)).address_book:
            return found
        if context.connection:  # A person's contacts must never land in the shared book.
            raise ToolError("That connection has no address book.")
        return StoredAddressBook(context.store)

    async def books(context: Context) -> list[AddressBook]:
        """List the books that a search covers. A connection may have only a mailbox."""
        own = (await pool.of(context)).address_book
        found: list[AddressBook] = [own] if own else []
        if has_shared_book and (own or resources.CONTACTS in context.all_resources):
            found.append(StoredAddressBook(context.store))
        return found

    async def from_mailbox(
        context: Context, name: str, saved: Sequence[Contact]
    ) -> list[dict[str, Any]]:
        mailbox = (await pool.of(context)).mailbox
        if not (mailbox and access.may_list(context)):
            return []
        known = {email.casefold() for contact in saved for email in contact.emails}
        try:
            return await correspondents.find(mailbox, name, known)
        except ToolError:
            if saved:  # The contacts are worth having without the mailbox.
                return []
            raise

    async def look_up(context: Context, addresses: Sequence[str]) -> dict[str, str]:
        queries = [[address] for address in addresses]
        first = (await books(context))[:1]
        saved = [contact for one in first for contact in await one.search(queries, saved_only=True)]
        known = {email.casefold() for contact in saved for email in contact.emails}
        return {address: N_("the contacts") for address in addresses if address.casefold() in known}

    @tool(
        read_only=True,
        inside=True,
        internal=internal(
            restricted=not has_shared_book,
            resource=resources.CONTACTS,
            or_uses=Capability.MAILBOX,
            main=[*internal().main, *access.capabilities_of(pool.main)],
        ),
        untrusted=bool(server),
        lookup=look_up,
    )
    async def find_contact(context: Context, name: str, skip: int = 0) -> str | Result:
        """Find somebody's addresses, phone numbers and birthday in the contacts and the mailbox.

        Args:
            name: All or part of a name, nickname, company, address or phone number.
            skip: How many matches to pass over.
        """
        found: list[Contact] = []
        for one in await books(context):
            had = set(map(_key, found))
            found += [new for new in await one.search([name.split()]) if _key(new) not in had]
        others = await from_mailbox(context, name, found) if skip <= 0 else []
        if not (found or others):
            return "Nobody has that name. Ask the user for the address."
        best = await asyncio.to_thread(_best_first, found, name)
        rest = best[max(skip, 0) :]
        shown = [_shown(one) for one in rest[:MOST_FOUND]]
        shown = shown[: long_results.fitting(shown)]
        if more := len(rest) - len(shown):
            shown.append({"more": more, "to_get_them": f"Call again with skip={len(best) - more}."})
        return Result(
            json.dumps([*shown, *others], ensure_ascii=False),
            quotes=[context.full_name(_mail_resource(context))] if others else [],
            untrusted=bool(others),
        )

    async def only_new(context: Context, offered: Sequence[Contact]) -> list[Contact]:
        known = await (await book(context)).search([[one.name] for one in offered], saved_only=True)
        had = {_key(one) for one in known}
        if not (new := list({_key(one): one for one in offered if _key(one) not in had}.values())):
            raise ToolError("That is in the contacts already.")
        return new

    async def plan_adding(context: Context, given: Arguments) -> Plan:
        new, left_out = await _offered(context, given)
        if resources.CONTACTS in context.free_resources:
            new = await only_new(context, new)
        arguments = given | {"added": [email for one in new for email in one.emails]}
        plan = _plan(new, arguments)
        notice = Field(N_("Left out"), "\n".join(left_out), block=True)
        fields = [*plan.fields, notice] if left_out else plan.fields
        return dataclasses.replace(plan, fields=fields, arguments=arguments)

    @tool(
        internal=internal(restricted=True, resource=resources.CONTACT_CHANGES, rare=True),
        title=N_("Add to the contacts?"),
        destinations=["email", "added"],
        plan=plan_adding,
        untrusted=False,
        depends_on={"server": server.identity if server else ""},
    )
    async def add_contact(
        context: Context,
        name: Line = "",
        email: Address = "",
        phone: Line = "",
        file: str = "",
        added: Added = [],  # noqa: B006
    ) -> Result:
        """Add somebody to the contacts. Give a name with an email or a phone, or else the name of a
        .vcf file in this chat.
        """
        new = await only_new(context, [Contact(*one) for one in context.planned])
        return _added(await (await book(context)).add(new), len(new))

    return [find_contact, add_contact, *([remove_contact] if has_shared_book else [])]


def _mail_resource(context: Context) -> str:
    """Name the right by which the asker may see who has written."""
    return resources.MAIL_LIST if resources.MAIL_LIST in context.resources else resources.MAIL


def _best_first(found: Sequence[Contact], name: str) -> list[Contact]:
    """Sort contacts by how many of the searched words their names have as whole words."""
    words = set(map(fold, name.split()))

    def rank(one: Contact) -> tuple[int, bool]:
        names = list(map(fold, f"{one.name} {one.nickname}".split()))
        begins_a_name = any(name.startswith(word) for name in names for word in words)
        return len(words - set(names) - {""}), not begins_a_name

    return sorted(found, key=rank)


def _shown(contact: Contact) -> dict[str, Any]:
    """Describe a contact for the model, with each label beside its value."""
    fields = contact._asdict()
    labels = fields.pop("labels")
    for name in ("emails", "phones", "streets"):
        fields[name] = [{labels[one]: one} if one in labels else one for one in fields[name]]
    return {name: value for name, value in fields.items() if value}


def _added(addition: Addition, wanted: int) -> Result:
    """Tell the model what was added, once any write that the book left to us has committed."""
    if addition.failure:
        text = f"Only the first {addition.added} of {wanted} were added. {addition.failure}"
    elif addition.book:
        text = f"Added to {addition.book}: {addition.added}."
    else:
        text = f"Added: {addition.added}."
    if not (write := addition.commit):
        return Result(text)

    def commit(db: Db) -> Result:
        write(db)
        return Result(text)

    return Result(commit=commit)


async def _offered(context: Context, given: Arguments) -> tuple[list[Contact], list[str]]:
    """Read the contacts that the call would add, and name what is left out of its file."""
    if not (name := given["file"]):
        emails, phones = ([given[key]] if given[key] else [] for key in ("email", "phone"))
        if not (0 < len(given["name"]) <= vcards.LONGEST_NAME and (emails or phones)):
            raise ToolError("Give a short name, and an email address or a phone number.")
        return [Contact(given["name"], emails, phones)], []
    if resources.FILES not in context.free_resources:
        raise ToolError(MAY_NOT_READ.format(tool="read_file"))
    await context.open_files([name])
    text = await files.text(context.store, context.conversation, name)
    if len(cards := await asyncio.to_thread(vcards.split, text)) > MOST_AT_ONCE:
        raise ToolError(f"It has {len(cards)} contacts, and at most {MOST_AT_ONCE} can be added.")
    parsed = await asyncio.to_thread(list, map(vcards.parse, cards))
    if not (found := [card.contact for card in parsed if card.is_useful]):
        raise ToolError(f"This chat has no vCard {name} with an email address or a phone number.")
    left_out = [
        ": ".join(filter(None, [card.contact.name or f"vCard {number}", ", ".join(card.unread)]))
        for number, card in enumerate(parsed, 1)
        if card.unread or not card.is_useful
    ]
    return found, left_out


def _key(contact: Contact) -> str:
    """Tell contacts apart. A label or a birthday does not make somebody another person."""
    ways = [*contact.emails, *contact.phones] or [*contact.streets, contact.birthday]
    return ", ".join([contact.name, contact.company, *ways]).casefold()


def _line(contact: Contact) -> str:
    ways = [
        f"{one} ({contact.labels[one]})" if one in contact.labels else one
        for one in (*contact.emails, *contact.phones, *contact.streets)
    ]
    names = [contact.name, contact.nickname, contact.company]
    return ", ".join(filter(None, [*names, *ways, contact.birthday]))


def _plan(some: Sequence[Contact], given: Arguments) -> Plan:
    listed = Field("", "\n".join(map(_line, some)), block=True)
    return Plan(fields=[listed], worded=list(given), state=[list(one) for one in some])


async def _plan_removing(context: Context, given: Arguments) -> Plan:
    if resources.CONTACTS not in context.free_resources:
        raise ToolError(MAY_NOT_READ.format(tool="find_contact"))
    everybody = await context.store.read(contacts.everybody)
    if not (meant := [one for one in everybody if fold(one.name) == fold(given["name"])]):
        if resources.confidential(context.all_resources):
            raise ToolError(NOT_IN_SHARED_BOOK)
        raise ToolError("Nobody has exactly that name. Use find_contact.")
    return dataclasses.replace(_plan(meant, given), always_asks=True)


@tool(
    internal=Internal(restricted=True, resource=resources.CONTACT_CHANGES, rare=True),
    title=N_("Remove from the contacts?"),
    plan=_plan_removing,
    untrusted=False,
)
def remove_contact(context: Context, name: str) -> Result:
    """Remove somebody from the contacts. Give the exact name, as find_contact shows it."""

    def drop(db: Db) -> Result:
        contacts.remove(db, [fields[0] for fields in context.planned])
        return Result("Removed.")

    return Result(commit=drop)
