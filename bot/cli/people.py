"""Finds the person whom the operator names on the command line."""

import pydantic

from bot.chat.written_ids import OfPerson
from bot.settings import TOGETHER, Settings, SettingsError
from storage import Db, people
from storage.ids import External
from storage.people import Person
from storage.values import Role


def listed_person(db: Db, settings: Settings, account: External) -> Person | None:
    """Return an account's person, even if Sayso has not started since the settings listed them."""
    if role := settings.listed_roles.get(account):
        person = people.meet(db, account)
        if not person.role and not person.listed:
            people.change(db, person.id, role=role, listed=role)
    return people.find(db, account)


def first_admin(db: Db, settings: Settings) -> Person | None:
    """Return the first admin in the settings, or else any other."""
    listed = (listed_person(db, settings, account) for account in settings.admins)
    admins = [one for one in listed if one and one.role == Role.ADMIN] or people.admins(db)
    return admins[0] if admins else None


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
