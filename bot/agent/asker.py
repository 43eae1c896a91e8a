"""Asks the model for a turn's next step, within a budget of history that it learns to keep."""

from bot import metrics
from bot.agent import prompt
from bot.agent.presence import Presence
from bot.agent.turn_view import TurnView
from bot.model import Answer, Failure, Model, ModelError
from storage.conversations import Conversation
from tools import Tool

SMALLEST_BUDGET = 500


class Asker:
    def __init__(self, model: Model, presence: Presence, persona: str, history_tokens: int) -> None:
        self._model, self._presence, self._persona = model, presence, persona
        self._most = history_tokens
        self._learnt: dict[str, int] = {}

    def budget(self, conversation: Conversation) -> int:
        return self._learnt.get(conversation.model, self._most)

    async def ask(self, view: TurnView, tools: list[Tool]) -> Answer:
        asked = prompt.build(self._persona, view, tools, self.budget(view.due.conversation))
        with (
            self._presence.working(view.due.conversation) as progress,
            metrics.timed("model"),
        ):
            while True:
                try:
                    return await self._model.answer(asked, progress)
                except ModelError as error:
                    if error.failure != Failure.TOO_LONG:
                        raise
                    size = prompt.tokens(asked.messages)
                    fitting = min(
                        self.budget(view.due.conversation), max(SMALLEST_BUDGET, size * 3 // 4)
                    )
                    self._learnt[view.due.conversation.model] = fitting
                    asked = prompt.build(self._persona, view, tools, size // 2, clip=True)
                    if prompt.tokens(asked.messages) > 0.9 * size:
                        raise
