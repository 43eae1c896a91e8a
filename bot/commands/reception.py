"""Takes each event in, within the transaction that records its arrival."""

from bot.agent.approvals import Approvals
from bot.agent.policy import Policy
from bot.agent.roles import TRUSTED, role_of
from bot.commands import deciding, door, talking
from bot.commands.scene import Desk, Scene, collect
from bot.events import Event, Pressed, Reachable, Said, Sender
from bot.words import _, speaking
from storage import Db, conversations, inbox, people, turns
from storage.people import Person
from storage.turns import Due, Kind


class Reception:
    def __init__(self, policy: Policy, approvals: Approvals) -> None:
        self.desk = Desk(policy, approvals, collect([talking, deciding]))

    def receive(self, db: Db, event: Event, update_id: int | None = None) -> str:
        """Returns, for a press, the words that only the presser sees."""
        person = people.get(db, event.sender.id)
        with speaking(event.sender.language):
            match event:
                case Reachable() if person.role:
                    people.change(db, person.id, reachable=event.reachable)
                case Pressed() if _is_new(db, update_id):
                    return deciding.press(db, self.desk, person, event)
                case Said() if door.claim_admin(db, event):
                    _is_new(db, update_id)
                case Said() if role_of(person, event.address) not in TRUSTED:
                    door.knock(db, event)
                case Said() if _is_new(db, update_id):
                    person = _met(db, person, event.sender)
                    self._hear(
                        Scene(db, self.desk, conversations.at(db, event.address), person, event)
                    )
        return ""

    def obey(self, db: Db, due: Due) -> None:
        """Carry out a command whose turn has come."""
        if turns.end(db, due.turn):
            name, _space, text = due.turn.text.partition(" ")
            person = people.get(db, due.requester.id)
            sender = Sender(person.id, person.name)
            said = Said(due.conversation.address, sender, due.turn.message_id or 0, text, name)
            with speaking(person.language):
                self._hear(Scene(db, self.desk, due.conversation, person, said, due.turn.id))

    def _hear(self, scene: Scene) -> None:
        said, command = scene.said, self.desk.commands.get(scene.said.command)
        if said.unreadable:
            scene.reply(_("I cannot read that kind of message. Please write it as text."))
        elif not said.command:
            talking.begin_turn(scene, said.text)
        elif command is None:
            scene.reply(_("I do not know that command. /help lists those that I do."))
        elif not command.allows(scene.role):
            scene.reply(_("You may not use that command here."))
        elif command.queued and not scene.turn_id:
            text = f"{said.command} {said.text}"
            turns.add(scene.db, scene.conversation.id, Kind.COMMAND, scene.person.id, text)
        else:
            command.run(scene)


def _is_new(db: Db, update_id: int | None) -> bool:
    return update_id is None or inbox.add(db, update_id)


def _met(db: Db, person: Person, sender: Sender) -> Person:
    if (person.name, person.language, person.reachable) == (sender.name, sender.language, True):
        return person
    people.change(db, person.id, name=sender.name, language=sender.language, reachable=True)
    return people.get(db, person.id)
