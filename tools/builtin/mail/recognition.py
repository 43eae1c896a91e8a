"""Says what the asker's connection knows of an address or a domain, for cards and for the model."""

import asyncio
from collections.abc import Collection, Sequence

from storage import people
from storage.values import TRUSTED
from tools import Context, resources
from tools.builtin.mail import access
from tools.connections import look_alikes
from tools.connections.address_book import StoredAddressBook
from tools.connections.correspondents import domains_in, domains_of, normalized
from tools.connections.pool import Backends, Pool
from tools.documents.mail import Mail
from tools.interface import Recognition

MOST_SEARCHED = 20  # How many of one call's addresses are searched for in Sent.


async def recognize(
    pool: Pool, context: Context, names: Collection[str], doubted: Collection[str]
) -> dict[str, Recognition]:
    """Implement `Internal.recognize`. It uses only what the asker may read without a yes."""
    backends = await pool.of(context)
    own = await _own_addresses(context, backends)
    known, written = await asyncio.gather(
        _known_domains(context, backends), _written_to(context, backends, set(doubted) - own)
    )
    known |= domains_of(own)
    imitated = await asyncio.to_thread(
        lambda: {name: look_alikes.imitated(name.rpartition("@")[2], known) for name in names}
    )
    # Known domains come from the latest mails only. An older one may vouch for this very address.
    suspects = {name for name in names if imitated[name] and "@" in name}
    written |= await _written_to(context, backends, suspects - written.keys())
    return {
        name: Recognition(
            is_own=name in own,
            was_written_to=written.get(name),
            imitates="" if written.get(name) else imitated[name],
        )
        for name in names
    }


async def cautions(pool: Pool, context: Context, mails: Sequence[Mail]) -> list[list[str]]:
    """Tell the model, for each mail, why it may not be from whom it seems to be."""
    writers = [_writers(mail) for mail in mails]
    names = {name for some in writers for name in some}
    known = await recognize(pool, context, names, ()) if names else {}
    found = []
    for mail, some in zip(mails, writers, strict=True):
        lines = []
        if mail.failed_dmarc:
            lines.append("The sender failed the mail server's DMARC check, so From may be forged.")
        for name in some:
            if imitated := known[name].imitates:
                domain = name.rpartition("@")[2][:250]
                lines.append(f"{domain} looks like the known domain {imitated}, but is not it.")
        found.append(list(dict.fromkeys(lines)))
    return found


def _writers(mail: Mail) -> list[str]:
    addresses = [one for name in ("From", "Reply-To") for _name, one in mail.addresses(name)]
    return [normalized(address) for address in addresses[:MOST_SEARCHED]]


async def _own_addresses(context: Context, backends: Backends) -> set[str]:
    asker = await context.store.read(people.get, context.requester.id)
    addresses = [
        asker.mail if context.requester.role in TRUSTED else "",
        backends.address if context.connection or access.may_list(context) else "",
    ]
    return {normalized(address) for address in addresses if address}


async def _known_domains(context: Context, backends: Backends) -> set[str]:
    searches = []
    if access.may_list(context):
        searches.append(backends.correspondents.sent_domains())
    if resources.CONTACTS in context.free_resources:
        searches.append(backends.correspondents.contact_domains())
        if not (context.connection or backends.address_book):
            searches.append(domains_in(StoredAddressBook(context.store)))
    return set().union(*await asyncio.gather(*searches))


async def _written_to(
    context: Context, backends: Backends, addresses: Collection[str]
) -> dict[str, bool | None]:
    if not backends.mailbox:
        return dict.fromkeys(addresses, False)
    searched = sorted(addresses)[:MOST_SEARCHED] if access.may_list(context) else []
    answers = await asyncio.gather(*map(backends.correspondents.has_written_to, searched))
    return dict(zip(searched, answers, strict=True))
