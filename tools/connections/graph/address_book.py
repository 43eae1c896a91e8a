"""The contacts of a Microsoft mailbox."""

import asyncio
import contextlib
import json
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta

from storage.contacts import Contact
from tools.connections.address_book import Addition, Query, matching
from tools.connections.addresses import bare_address
from tools.connections.graph.client import Graph, Json, segment
from tools.interface import ToolError

# Outlook has a fixed set of places for numbers and addresses. This is the label of each.
PHONES = {"businessPhones": "work", "homePhones": "home", "mobilePhone": "mobile"}
STREETS = {"otherAddress": "", "homeAddress": "home", "businessAddress": "work"}
ROOM = {"businessPhones": 2, "homePhones": 2}  # Every other place holds one value.
MOST_EMAILS = 3
STREET_PARTS = ("street", "city", "state", "postalCode", "countryOrRegion")
# The labels of a contact that Sayso adds are kept in this extended property, as JSON.
LABELS = "String {6f1d3c52-8a47-4b0e-9c35-d27e5a90b4f1} Name SaysoLabels"
NO_YEAR = "1604"  # Outlook's year for a birthday whose year is not known.
FIELDS = ("displayName", "nickName", "companyName", "emailAddresses", "birthday")
LISTING: dict[str, str | int] = {
    "$select": ",".join([*FIELDS, *PHONES, *STREETS]),
    "$expand": f"singleValueExtendedProperties($filter=id eq '{LABELS}')",
    "$top": 500,
}


class GraphAddressBook:
    """Graph's filters for contacts are weak, so all are read, and searched here."""

    def __init__(self, graph: Graph) -> None:
        self.identity = graph.login.identity
        self._graph = graph

    async def search(self, queries: Sequence[Query], *, saved_only: bool = False) -> list[Contact]:
        items = await self._all("/contacts", LISTING)
        # A program may fill any other folder, so only the main one counts as saved.
        if not saved_only:
            for folder in await self._all("/contactFolders", {"$select": "id", "$top": 100}):
                path = f"/contactFolders/{segment(folder['id'])}/contacts"
                items += await self._all(path, LISTING)
        return await asyncio.to_thread(matching, map(_read, items), queries)

    async def add(self, new: Sequence[Contact]) -> Addition:
        url = self._graph.url("/contacts")
        for done, contact in enumerate(new):
            try:
                await self._graph.request("POST", url, _written(contact), expect=201)
            except ToolError as error:
                if not done:
                    raise
                return Addition(done, failure=str(error))
        return Addition(len(new))

    async def _all(self, path: str, query: Mapping[str, str | int]) -> list[Json]:
        pages = self._graph.pages(self._graph.url(path, query))
        return [item async for page in pages for item in page.get("value", [])]


def _read(item: Json) -> Contact:
    emails = []
    for entry in item.get("emailAddresses") or ():
        with contextlib.suppress(ValueError):  # It may be one of Exchange's internal names.
            emails.append(bare_address(entry.get("address") or ""))
    phones: dict[str, str] = {}
    streets: dict[str, str] = {}
    for place, label in PHONES.items():
        numbers = item.get(place) if place in ROOM else [item.get(place)]
        phones |= {_line(number): label for number in numbers or () if _line(number)}
    for place, label in STREETS.items():
        parts = (_line((item.get(place) or {}).get(part)) for part in STREET_PARTS)
        if street := ", ".join(filter(None, parts)):
            streets[street] = label
    usual, own = dict.fromkeys(emails, "") | phones | streets, _own_labels(item)
    labels = {value: said for value in usual if (said := own.get(value, usual[value]))}
    company, nickname = _line(item.get("companyName")), _line(item.get("nickName"))
    name = next(filter(None, [_line(item.get("displayName")), nickname, company, *usual]), "")
    birthday = _read_birthday(item.get("birthday") or "")
    return Contact(name, emails, list(phones), company, nickname, list(streets), birthday, labels)


def _line(text: str | None) -> str:
    rows = (" ".join(row.split()) for row in (text or "").splitlines())
    return ", ".join(filter(None, rows))


def _own_labels(item: Json) -> dict[str, str]:
    for extended in item.get("singleValueExtendedProperties") or ():
        with contextlib.suppress(ValueError, AttributeError):
            return {value: _line(label) for value, label in json.loads(extended["value"]).items()}
    return {}


def _read_birthday(written: str) -> str:
    """Outlook writes 11:59 UTC, and other programs their own midnight, maybe on the UTC eve."""
    try:
        moment = datetime.fromisoformat(written[:19])
        day = (moment + timedelta(hours=11)).date().isoformat()
    except (ValueError, OverflowError):
        return ""
    return "" if moment.year == 1 else day.replace(NO_YEAR, "-")


def _written(contact: Contact) -> Json:
    """Raises `ToolError` if Outlook has no room for a detail, so that none is silently lost."""
    if len(contact.emails) > MOST_EMAILS:
        raise ToolError(f"{contact.name} has more than Outlook's {MOST_EMAILS} mail addresses.")
    given, _space, family = contact.name.rpartition(" ")
    values = (*contact.emails, *contact.phones, *contact.streets)
    labels = {value: contact.labels.get(value, "") for value in values}
    item: Json = {
        "displayName": contact.name,
        "givenName": given or family,
        "surname": family if given else "",
        "nickName": contact.nickname,
        "companyName": contact.company,
        "emailAddresses": [{"address": one, "name": contact.name} for one in contact.emails],
        "singleValueExtendedProperties": [{"id": LABELS, "value": json.dumps(labels)}],
    }
    for place, numbers in _placed(contact, contact.phones, PHONES, "phone numbers").items():
        item[place] = numbers if place in ROOM else numbers[0]
    for place, streets in _placed(contact, contact.streets, STREETS, "postal addresses").items():
        item[place] = {"street": streets[0]}
    if contact.birthday:
        try:
            day = date.fromisoformat(contact.birthday.replace("--", f"{NO_YEAR}-"))
        except ValueError:
            raise ToolError(f"The birthday of {contact.name} is no date.") from None
        item["birthday"] = f"{day}T11:59:00Z"
    return item


def _placed(
    contact: Contact, values: Sequence[str], places: Mapping[str, str], noun: str
) -> dict[str, list[str]]:
    """Put each value in the place that its label names, and the others wherever there is room."""

    def named(value: str) -> list[str]:
        words = contact.labels.get(value, "").lower().split()
        return [place for place in reversed(list(places)) if places[place] in words]

    placed: dict[str, list[str]] = {}
    for value in sorted(values, key=lambda value: not named(value)):
        choices = (*named(value), *places)
        if not (free := [one for one in choices if len(placed.get(one, ())) < ROOM.get(one, 1)]):
            raise ToolError(f"{contact.name} has more {noun} than Outlook holds.")
        placed.setdefault(free[0], []).append(value)
    return placed
