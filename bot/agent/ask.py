"""Asks the model for a turn's next step. A refusal is about one request, and ends no chat.

Servers word their refusals in any way, so the cause is found by leaving things out.
"""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bot import metrics
from bot.agent import failures, prompt, tool_probe
from bot.agent.presence import Presence
from bot.agent.prompt import Fit
from bot.agent.turn_view import TurnView
from bot.approval.policy import Policy
from bot.guard.labels import Label
from bot.model import Answer, Failure, Model, ModelError, Progress, Prompt, User
from storage import Store
from storage.conversations import Conversation
from storage.ids import ConversationId
from tools import Tool

SMALLEST_BUDGET = 500
REMEMBERED = 3600  # Seconds for which a conversation keeps to a smaller budget.
OF_THE_PROMPT = (Failure.TOO_LONG, Failure.REFUSED)


class TurnRefused(ModelError):
    """The server takes other messages, but not this one."""


@dataclass(frozen=True)
class Asker:
    store: Store
    policy: Policy
    model: Model
    presence: Presence
    persona: str
    history_tokens: int
    _learnt: dict[ConversationId, tuple[str, int, float]] = field(default_factory=dict)

    def budget(self, conversation: Conversation) -> int:
        model, budget, until = self._learnt.get(conversation.id, ("", 0, 0))
        holds = budget and model == conversation.model and time.monotonic() < until
        return budget if holds else self.history_tokens

    async def ask(self, view: TurnView, tools: Sequence[Tool]) -> tuple[Answer | None, Label]:
        """The answer and its labels. None if a refusal's cause was removed: then ask again."""
        fit = Fit(self.budget(view.due.conversation))
        asked, label = prompt.build(self.persona, view, tools, fit)
        with self.presence.working(view.due.here) as progress, metrics.timed("model"):
            try:
                return await self.model.answer(asked, progress), label
            except ModelError as error:
                if error.failure not in OF_THE_PROMPT:
                    raise
                return await self._recover(view, tools, fit, asked, error, progress), label

    async def ask_without(
        self, view: TurnView, tools: Sequence[Tool], *, private: bool, untrusted: bool
    ) -> Answer | None:
        """Ask with the private or the untrusted content left out. None if that is refused."""
        fit = Fit(self.budget(view.due.conversation), private=not private, untrusted=not untrusted)
        with self.presence.working(view.due.here), metrics.timed("model"):
            return await self._try(prompt.build(self.persona, view, tools, fit)[0])

    async def _recover(
        self,
        view: TurnView,
        tools: Sequence[Tool],
        fit: Fit,
        asked: Prompt,
        refusal: ModelError,
        progress: Progress,
    ) -> Answer | None:
        tried = [asked.messages]
        for smaller in _smaller_fits(view, fit, prompt.tokens(asked.messages)):
            less = prompt.build(self.persona, view, tools, smaller)[0]
            if less.messages in tried:
                continue
            tried.append(less.messages)
            of_this_turn = not smaller.pictures or smaller.longest_result is not None
            # With the cause in this turn, the history was left out for nothing. Ask again with it.
            in_vain = (
                of_this_turn
                and less
                != prompt.build(
                    self.persona, view, tools, dataclasses.replace(smaller, budget=fit.budget)
                )[0]
            )
            if answer := await self._try(less, (lambda text: None) if in_vain else progress):
                if smaller.budget < fit.budget and not of_this_turn:
                    self._learn(view.due.conversation, smaller.budget)
                await self.store.write(
                    failures.keep_out, view, smaller, refusal, answer if in_vain else None
                )
                return None if in_vain else answer

        greeting = dataclasses.replace(asked, messages=[User("Hello")], must_call=None)
        if await self._try(greeting):
            raise TurnRefused(refusal.failure, str(refusal))
        if refusal.failure == Failure.REFUSED and (
            refused := await tool_probe.refused_tools(greeting, self._try)
        ):
            self.policy.set_aside(refused)
            await self.store.write(failures.tell_of_tools, refused)
            return None
        await self.store.write(failures.tell_of_server, view, refusal)
        raise refusal

    async def _try(self, asked: Prompt, progress: Progress = lambda text: None) -> Answer | None:
        """None if the server refuses this prompt."""
        try:
            return await self.model.answer(asked, progress)
        except ModelError as error:
            if error.failure not in OF_THE_PROMPT:
                raise
        return None

    def _learn(self, conversation: Conversation, budget: int) -> None:
        now = time.monotonic()
        for lapsed in [
            key for key, (_model, _budget, until) in self._learnt.items() if until < now
        ]:
            del self._learnt[lapsed]
        budget = min(self.history_tokens, max(SMALLEST_BUDGET, budget))
        self._learnt[conversation.id] = conversation.model, budget, now + REMEMBERED


def _smaller_fits(view: TurnView, fit: Fit, size: int) -> Iterator[Fit]:
    """What is oldest goes first, and what the turn itself brought goes last."""
    fit = dataclasses.replace(fit, earlier_pictures=False)
    yield fit
    for budget in (size * 2 // 3, size // 3, size // 8, 0):
        yield (fit := dataclasses.replace(fit, budget=min(budget, fit.budget)))
    yield (fit := dataclasses.replace(fit, pictures=False))
    calls = (call for turn in view.present for call in turn.calls)
    longest = max((min(len(c.result), c.shown_length or len(c.result)) for c in calls), default=0)
    for length in (longest // 3, longest // 10):
        if length > 200:
            yield dataclasses.replace(fit, longest_result=length)
    yield dataclasses.replace(fit, longest_result=0)
