"""A person's signature, which ends each mail and draft that they ask for."""

from bot.services.errors import Refusal
from storage import Db, people
from storage.people import Person
from tools.i18n import _

LONGEST = 1000  # Characters. Every mail's card shows all of it.


def change(db: Db, person: Person, text: str) -> str | None:
    """Set a signature, or remove it if the text is empty. Returns what is stored."""
    if person.speaks_for is not None:  # Anybody may be behind an anonymous sender.
        raise Refusal(_("You may not use that command here."))
    signature = "\n".join(line.rstrip() for line in text.strip().splitlines()) or None
    if signature and len(signature) > LONGEST:
        raise Refusal(_("A signature can have at most {count} characters.", count=LONGEST))
    people.change(db, person.id, signature=signature)
    return signature
