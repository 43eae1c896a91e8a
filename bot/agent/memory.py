"""What a prompt holds beside its turns: notes, a summary, a task's last answers and group talk."""

from bot.agent import sizes
from bot.agent.turn_view import TurnView
from bot.agent.turn_writer import Section, TurnWriter
from bot.agent.wording import moment, quoted
from bot.guard.labels import Label
from bot.model import User
from storage.ids import TurnId
from storage.values import CallState
from tools.support import long_results

LONGEST_LAST_ANSWER = 2000  # Characters.


def notes(view: TurnView, writer: TurnWriter) -> dict[str, Label]:
    """The chat's notes that this prompt may hold, each with its label."""
    chat = view.conversation
    labelled = (
        (note, Label(note in chat.untrusted_notes, True, frozenset(chat.quoted_by(note))))
        for note in chat.notes
    )
    return {note: label for note, label in labelled if writer.admits(label)}


def saved_in(view: TurnView, writer: TurnWriter) -> dict[str, TurnId]:
    """For each text that a call in the history kept, the turn of that call."""
    places: dict[str, TurnId] = {}
    for call in (call for turn in view.turns for call in turn.calls):
        tool = writer.tools.get(call.tool)
        if tool and tool.plants and call.state == CallState.DONE:
            for value in call.arguments.values():
                places.setdefault(" ".join(str(value).split()), call.turn_id)
    return places


def of_notes(heading: str, some: dict[str, Label]) -> Section:
    section = Section([User(quoted(heading, "\n".join(some)))] if some else [], Label())
    for label in some.values():
        section.label |= label
    return section


def summary(view: TurnView, writer: TurnWriter) -> Section:
    chat = view.conversation
    label = Label(chat.summary_untrusted, True, frozenset(chat.summary_resources))
    if not chat.summary or view.turn.unattended or not writer.admits(label):
        return Section([], Label())
    return Section([User(quoted("A summary of earlier talk", chat.summary))], label)


def last_answers(view: TurnView, writer: TurnWriter) -> Section:
    section, lines = Section([], Label()), []
    for at, step in reversed(view.last_answers):
        label = Label(step.untrusted, True, frozenset(step.resources or ()))
        if writer.admits(label):
            text = min(step.text, long_results.cut(step.text, LONGEST_LAST_ANSWER), key=len)
            lines.append(f"{moment(at, view.turn.zone)}: {text}")
            section.label |= label
    if lines:
        heading = "What you answered in the last runs of this task"
        section.messages.append(User(quoted(heading, "\n".join(lines))))
    return section


def overheard(view: TurnView, budget: int) -> Section:
    """As much of the group's latest talk as fits in so many tokens."""
    lines: list[str] = []
    room = budget * sizes.BYTES_PER_TOKEN
    for remark in reversed(view.overheard):
        line = f"{moment(remark.at)}, {remark.speaker}: {' '.join(remark.text.split())}"
        room -= len(line.encode())
        if room < 0:
            break
        lines.append(line)
    if not lines:
        return Section([], Label())
    text = quoted("Recent talk in the group, not addressed to you", "\n".join(reversed(lines)))
    return Section([User(text)], Label(untrusted=True, private=True))
