"""Asks the model for a turn's next step, and recovers when its server refuses the prompt.

Servers word their refusals in any way, so the cause is found by sending less: fewer pictures, less
history, shorter results, and at last fewer tools.
"""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from bot import metrics
from bot.agent import exchanges, failures, prompt, sizes
from bot.agent.presence import Presence
from bot.agent.turn_view import TurnView
from bot.agent.turn_writer import Fit
from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.guard.labels import Label
from bot.model import Answer, Failure, Model, ModelError, Progress, Prompt, User
from storage import Store
from storage.conversations import Conversation
from storage.ids import ConversationId
from tools import Tool, tool

SMALLEST_BUDGET = 500
# How much of the history's budget one turn may take. The rest is for notes and what came before.
TURNS_SHARE = 5 / 6
REMEMBERED = 3600  # Seconds for which a conversation keeps to a smaller budget.
OF_THE_PROMPT = (Failure.TOO_LONG, Failure.REFUSED)  # The failures that a prompt can cause.

# Every server that takes tools at all takes this one.
PLAINEST_TOOL = tool(name="echo", description="Repeat a text.", read_only=True)(lambda text: text)


class TurnRefused(ModelError):
    """The server takes other messages, but not this one."""


@dataclass(frozen=True)
class Asker:
    store: Store
    policy: Policy
    model: Model
    presence: Presence
    persona: Callable[[Seat], str]  # The start of the system text, for whoever is asking.
    history_tokens: int
    # For each conversation whose prompt was too long: its model, the budget, and until when.
    _learnt: dict[ConversationId, tuple[str, int, float]] = field(default_factory=dict)
    # The models that have ignored a forced choice of tool.
    _ignores_choice: set[str] = field(default_factory=set)

    def budget(self, conversation: Conversation) -> int:
        """How many tokens of history a prompt may hold. It is less after a refusal."""
        model, budget, until = self._learnt.get(conversation.id, ("", 0, 0))
        holds = budget and model == conversation.model and time.monotonic() < until
        return budget if holds else self.history_tokens

    async def ask(self, view: TurnView, tools: Sequence[Tool]) -> tuple[Answer | None, Label]:
        """The answer and its labels. None if a refusal's cause was removed: then ask again."""
        fit = await self._fit(view)
        if fit.small_context and self.policy.offer_finder():
            return None, Label()
        asked, label = self._build(view, tools, fit)
        with self.presence.working(view.due.here) as progress, metrics.timed("model"):
            try:
                return await self._answer(asked, progress), label
            except ModelError as error:
                if error.failure not in OF_THE_PROMPT:
                    raise
                if (await self._fit(view)).small_context and not fit.small_context:
                    return None, label  # The refusal has shown how small the context is.
                return await self._recover(view, tools, fit, asked, error, progress), label

    async def ask_without(
        self, view: TurnView, tools: Sequence[Tool], left_out: Label
    ) -> Answer | None:
        """Ask with the private or the untrusted content left out. None if that is refused."""
        exchanges.guard_takes_over()
        fit = dataclasses.replace(
            await self._fit(view), private=not left_out.private, untrusted=not left_out.untrusted
        )
        with self.presence.working(view.due.here), metrics.timed("model"):
            return await self._try(self._build(view, tools, fit)[0])

    async def _answer(self, asked: Prompt, progress: Progress) -> Answer:
        """Get an answer that makes the forced call, if there is one and the model can be made to.

        Some servers ignore a forced choice, but cannot call a tool that is not listed. A shorter
        list loses the cache, so it is sent only to a server that has shown the need.
        """
        if not asked.must_call:
            return await self._send(asked, progress)
        only = [tool for tool in asked.tools if tool.name == asked.must_call]
        narrowed = dataclasses.replace(asked, tools=only, must_call=only[0].name if only else None)
        if asked.model in self._ignores_choice or not only:
            return await self._send(narrowed, progress)
        first = await self._send(asked, lambda text: None)
        if {call.name for call in first.calls} == {asked.must_call}:
            return first
        self._ignores_choice.add(asked.model)
        second = await self._send(narrowed, progress)
        return dataclasses.replace(second, usage=first.usage + second.usage)

    async def _send(self, asked: Prompt, progress: Progress) -> Answer:
        """Every request of a turn goes through here, so that /why can tell of it."""
        return await exchanges.answer(self.model, asked, progress)

    async def _fit(self, view: TurnView) -> Fit:
        return Fit(
            self.budget(view.conversation),
            int(self.history_tokens * TURNS_SHARE),
            small_context=await self.model.has_small_context(view.conversation.model),
        )

    def _build(self, view: TurnView, tools: Sequence[Tool], fit: Fit) -> tuple[Prompt, Label]:
        return prompt.build(
            self.persona(view.seat), view, tools, self.policy.resources(view.seat), fit
        )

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
        for smaller in _smaller_fits(view, fit, sizes.tokens(asked.messages)):
            less = self._build(view, tools, smaller)[0]
            if less.messages in tried:
                continue
            tried.append(less.messages)
            of_this_turn = not smaller.pictures or smaller.longest_result is not None
            # If the cause is in this turn, the history was left out in vain. The answer is then
            # dropped, and the loop asks again with the history and without the cause.
            with_history = dataclasses.replace(smaller, budget=fit.budget)
            in_vain = of_this_turn and less != self._build(view, tools, with_history)[0]
            if answer := await self._try(less, (lambda text: None) if in_vain else progress):
                if smaller.budget < fit.budget and not of_this_turn:
                    self._learn(view.conversation, smaller.budget)
                await self.store.write(
                    failures.keep_out, view, smaller, refusal, answer if in_vain else None
                )
                return None if in_vain else answer

        greeting = dataclasses.replace(asked, messages=[User("Hello")], must_call=None)
        if await self._try(greeting):
            raise TurnRefused(refusal.failure, str(refusal))
        if refusal.failure == Failure.REFUSED and (refused := await self._refused_tools(greeting)):
            self.policy.set_aside(refused)
            await self.store.write(failures.tell_of_tools, refused)
            return None
        await self.store.write(failures.tell_of_server, view, refusal)
        raise refusal

    async def _refused_tools(self, refused: Prompt) -> list[Tool]:
        """Find the tools whose schemas the server refuses, by halving the list.

        The result is empty if the server refuses even the plainest tool, or no tool by itself.
        """

        async def takes(tools: Sequence[Tool]) -> bool:
            return await self._try(dataclasses.replace(refused, tools=tools)) is not None

        async def among(tools: Sequence[Tool]) -> list[Tool]:
            if len(tools) <= 1:
                return list(tools)
            halves = tools[: len(tools) // 2], tools[len(tools) // 2 :]
            return [one for half in halves if not await takes(half) for one in await among(half)]

        return await among(refused.tools) if refused.tools and await takes([PLAINEST_TOOL]) else []

    async def _try(self, asked: Prompt, progress: Progress = lambda text: None) -> Answer | None:
        """None if the server refuses this prompt."""
        try:
            return await self._answer(asked, progress)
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
    """Ever smaller prompts. The oldest content is dropped first, and the turn's own last."""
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
