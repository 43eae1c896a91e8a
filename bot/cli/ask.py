"""`sayso ask`: one question from a script, as the first admin.

This process runs the turn itself, in a new conversation that no bot serves. So it needs no bot, and
disturbs neither a bot nor another `sayso ask`. Afterwards the conversation is erased, or left to
the bot if anything in it is still to happen.
"""

import asyncio
import contextlib
import json
import os
import signal
import stat
import sys
from collections.abc import Iterator

from bot.chat.scripts import Question, Reply, Unanswered, Upload
from bot.cli.people import first_admin
from bot.model import Progress
from bot.platforms.api import text
from bot.runtime import process
from bot.runtime.app import IN_FLIGHT_SECONDS, App
from bot.runtime.event_loop import EventLoop
from bot.runtime.lanes import Lanes
from bot.services import script_answers, script_questions
from bot.settings import Settings, SettingsError
from storage import Db, Lane, Store, calls, erasure, people
from storage.conversations import Conversation
from storage.ids import External, TurnId
from storage.keys import ASK
from storage.people import Person
from storage.values import Attachment, Role

LARGEST_INPUT = 20 << 20  # Bytes.
TERMINAL = External("terminal", str(people.OPERATOR), is_bare=True)


def ask(settings: Settings, words: str, as_json: bool) -> None:
    """Print the answer. Raises `SettingsError` if there is none."""
    if not words.strip():
        raise SettingsError("Say what to ask, as in: sayso ask What is on today?")
    question = Question(words, _piped())
    with (
        process.asking(process.place_of_store(settings)),
        asyncio.Runner(loop_factory=EventLoop) as runner,
    ):
        reply = runner.run(_answer(settings, question))
    if isinstance(reply, Unanswered):
        raise SettingsError(_printable(str(reply)))
    if as_json:
        waiting = [request._asdict() for request in reply.requests]
        print(json.dumps({"answer": text.of(reply), "requests": waiting}))
    else:
        print(_printable(text.of(reply)))


def _printable(words: str) -> str:
    """Replace the characters that a terminal would obey."""
    controls = {*range(0x20), *range(0x7F, 0xA0)} - {ord("\t"), ord("\n")}
    return words.translate(dict.fromkeys(controls, "\ufffd"))


def _piped() -> list[Upload]:
    """Read standard input, unless it is closed, a terminal or another device."""
    if sys.stdin is None or stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode):
        return []
    content = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    if len(content) > LARGEST_INPUT:
        raise SettingsError(f"Standard input may have {LARGEST_INPUT >> 20} MB. Nothing was asked.")
    return [Upload("input.txt", "text/plain", content)] if content.strip() else []


class _NoPresence:
    """A `Presence` that shows nothing, since standard output is for the answer alone."""

    @contextlib.contextmanager
    def working(self, conversation: Conversation, status: str = "") -> Iterator[Progress]:
        yield lambda text: None


async def _answer(settings: Settings, question: Question) -> Reply | Unanswered:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # Windows has no such handlers.
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        async with App.open(settings, lambda *_: []) as app:
            return await _run_turn(app, question)
    except asyncio.CancelledError:
        raise SettingsError("Stopped.") from None


async def _run_turn(app: App, question: Question) -> Reply | Unanswered:
    store = app.store
    store.platforms = [ASK]
    jobs = app.jobs(_NoPresence())
    lanes = Lanes({lane: jobs[lane] for lane in (Lane.TURNS, Lane.CALL)})
    person = await store.write(_asker, app.settings)
    conversation = await store.write(script_questions.new_conversation, person)
    attachments = await script_questions.store_uploads(store, conversation, question)
    turn = await store.write(_begin, person, conversation, question, attachments)
    store.on_wake = lanes.wake
    holding = asyncio.create_task(_keep_holding(store, turn))
    try:
        # There is no clock here, so this loop also starts a job again that has failed.
        while await store.read(script_answers.is_under_way, turn):
            lanes.start(Lane.TURNS, conversation.id)
            for call in await store.read(calls.of_turn, turn):
                if call.state in calls.UNDER_WAY:
                    lanes.start(Lane.CALL, call.id)
            await asyncio.gather(lanes.idle(), asyncio.sleep(0.05))
        return await store.write(script_answers.collect, turn)
    finally:
        holding.cancel()
        app.calls.close()
        await lanes.close(0, [app.calls], IN_FLIGHT_SECONDS)
        await store.write(script_questions.hand_over, turn)
        await erasure.sweep(store)  # There may be no bot to delete a large input.


async def _keep_holding(store: Store, turn: TurnId) -> None:
    while True:
        await asyncio.sleep(script_questions.HOLD / 6)
        await store.write(script_questions.hold, turn)


def _begin(
    db: Db,
    person: Person,
    conversation: Conversation,
    question: Question,
    attachments: list[Attachment],
) -> TurnId:
    turn = script_questions.begin(db, person, conversation, question, attachments, trusted=True)
    script_questions.hold(db, turn)
    return turn


def _asker(db: Db, settings: Settings) -> Person:
    """Return the first admin, or the operator if there is none."""
    if admin := first_admin(db, settings):
        return admin
    operator = people.meet(db, TERMINAL)
    people.change(db, operator.id, role=Role.ADMIN)
    return people.get(db, operator.id)
