"""What a person is in a conversation."""

from storage.conversations import Address
from storage.people import Person, Role

TRUSTED = (Role.ADMIN, Role.MEMBER)


def role_of(person: Person, address: Address) -> Role:
    return Role(person.role or Role.STRANGER)
