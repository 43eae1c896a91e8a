"""The API's back end: gives its routes what they need of the store and the model."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.agent import failures
from bot.chat.messages import Message, Span
from bot.chat.scripts import Question, Reason, Reply, Tokens, Unanswered
from bot.model import ModelError, Prompt, User
from bot.runtime.app import App
from bot.services import codes, script_answers, script_questions
from storage import Db, NoRoom, usage
from storage.ids import Place, TurnId
from storage.keys import Key
from storage.people import Person
from storage.values import Attachment
from tools.i18n import _, speaking
from tools.support.redaction import scrub

if TYPE_CHECKING:
    from aiohttp.web import RouteDef

log = logging.getLogger(__name__)

BACKGROUND = "Do the task in the message, and answer only with what it asks for."
BACKGROUND_PER_MESSAGE = 5  # Open WebUI makes several background requests for each message.
# Another process may be running the turn, so its row is polled. These are the pauses, in seconds.
FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.1


def routes(app: App) -> Sequence["RouteDef"]:
    """Return the routes under /v1."""
    from bot.platforms.api import platform

    return platform.routes(_Backend(app))


@dataclass(frozen=True)
class _Backend:
    app: App

    async def caller(self, secret: str) -> "_Caller":
        return _Caller(self.app, await self.app.store.read(script_questions.key_for, secret))


@dataclass(frozen=True)
class _Caller:
    app: App
    key: Key

    async def ask(self, question: Question) -> int:
        store = self.app.store
        if not question.uploads:
            return await store.write(self._join_or_begin, question)
        if turn := await store.read(script_questions.repeated, self.key, question):
            return turn
        await store.write(self._admit)
        place = Place(self.key.chat_id, question.topic)
        conversation = await store.write(script_questions.conversation_at, place)
        try:
            attachments = await script_questions.store_uploads(store, conversation, question)
        except NoRoom:
            raise Unanswered(Reason.TOO_LARGE, "Sayso's disk has no room for that.") from None
        return await store.write(self._join_or_begin, question, attachments)

    def _join_or_begin(
        self, db: Db, question: Question, attachments: Sequence[Attachment] = ()
    ) -> TurnId:
        """One transaction does both, so two copies that arrive together still make one turn."""
        if turn := script_questions.repeated(db, self.key, question):
            return turn
        # A question with attachments was counted before they were stored.
        person = script_questions.person_with(db, self.key) if attachments else self._admit(db)
        conversation = script_questions.conversation_at(db, Place(self.key.chat_id, question.topic))
        return script_questions.begin(db, person, conversation, question, attachments)

    def _admit(self, db: Db, is_background: bool = False) -> Person:
        per_minute, kind = self.app.settings.messages_per_minute, "messages"
        if is_background:
            per_minute, kind = per_minute * BACKGROUND_PER_MESSAGE, "background requests"
        return script_questions.admit(db, self.key, self.app.budgets, per_minute, kind)

    async def reply(self, turn: int, is_wanted: Callable[[], bool]) -> Reply | None:
        store, pause = self.app.store, FIRST_PAUSE
        while is_wanted() and await store.read(script_answers.is_under_way, TurnId(turn)):
            await asyncio.sleep(pause)
            pause = min(1.3 * pause, LONGEST_PAUSE)
        if not is_wanted():
            return None
        reply = await store.write(self._collect, TurnId(turn))
        if isinstance(reply, Unanswered):
            raise reply
        return reply

    def _collect(self, db: Db, turn: TurnId) -> Reply | Unanswered:
        script_questions.person_with(db, self.key)  # The key may have been revoked meanwhile.
        return script_answers.collect(db, turn)

    async def complete(self, text: str) -> Reply:
        store = self.app.store
        person = await store.write(self._admit, is_background=True)
        prompt = Prompt(BACKGROUND, [User(await store.read(codes.hide_in_text, scrub(text)))])
        try:
            answer = await self.app.model().answer(prompt, lambda _: None)
        except ModelError as error:
            log.warning("The model failed (%s): %s", error.failure.name, error)
            with speaking(person.language):
                words = _(failures.EXPLANATIONS.get(error.failure, failures.SET_ASIDE))
            raise Unanswered(Reason.FAILED, words) from None
        await store.write(usage.add, person.id, answer.model, **vars(answer.usage))
        tokens = Tokens(answer.usage.input, answer.usage.cached, answer.usage.output)
        return Reply([Message([Span(answer.text)])], [], tokens)
