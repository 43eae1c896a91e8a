"""What each person chooses for themselves, in a chat or in the console."""

from storage import Db, Lane, people
from storage.people import Person


def choose_language(db: Db, person: Person, code: str | None, of_app: str) -> str:
    """Set a person's language or, with None, follow their app's. Return the one now spoken."""
    spoken = code or of_app
    people.change(db, person.id, language=spoken, language_chosen=bool(code))
    db.wake(Lane.MENU, person.id)
    return spoken
