"""How a service refuses to do something."""

from storage import people
from storage.people import Person
from storage.values import Role
from tools.i18n import _


class Refusal(Exception):
    """The reason why something was not done, already in the language of the person who asked.

    It is raised before anything is changed, so the caller may catch it and still commit.
    """


def require_admin(person: Person) -> None:
    """Raise `Refusal` unless the person is an admin, or the operator at the terminal."""
    if person.role != Role.ADMIN and person.id != people.OPERATOR:
        raise Refusal(_("An admin must decide."))
