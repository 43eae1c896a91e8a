"""Finds the person whom the operator names on the command line."""

import pydantic

from bot.chat.written_ids import OfPerson
from bot.settings import TOGETHER, Settings, SettingsError
from storage import Db, people
from storage.ids import External
from storage.people import Person


def listed_person(db: Db, settings: Settings, account: External) -> Person | None:
    """Return an account's person, even if Sayso has not started since the settings listed them."""
    if role := settings.listed_roles.get(account):
        person = people.meet(db, account)
        if not person.role and not person.listed:
            people.change(db, person.id, role=role, listed=role)
    return people.find(db, account)


def account_named(db: Db, written: str) -> External:
    """Return the account that an id or an @name stands for."""
    if written.startswith("@") and ":" not in written:
        found = [
            _parsed(f"{platform}:{people.accounts(db, person.id)[platform]}")
            for platform in TOGETHER
            if (person := people.with_username(db, platform, written[1:]))
        ]
        if len(found) != 1:
            fault = "several accounts" if found else "nobody whom Sayso has met"
            raise SettingsError(f"{written} names {fault}. Give their id, which /whoami shows.")
        return found[0]
    return _parsed(f"matrix:{written}" if written.startswith("@") else written)


def _parsed(written: str) -> External:
    try:
        account: External = pydantic.TypeAdapter(OfPerson).validate_python(written)
    except pydantic.ValidationError:
        raise SettingsError("--for takes a person's id, as /whoami shows it, or @name.") from None
    return account
