"""The loop. It advances a conversation from what its rows say; recovery is calling it again."""

import dataclasses
import json
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from bot.agent import prompt, trouble
from bot.agent.policy import Policy
from bot.agent.presence import Presence
from bot.agent.proposals import Proposals
from bot.agent.roles import role_of
from bot.messages import Message, Span, tell
from bot.model import Answer, Model, ModelError, Trouble
from bot.words import _, speaking
from storage import Db, Store, turns, usage
from storage.calls import UNDER_WAY
from storage.turns import Due, Kind, Turn
from tools import Tool

log = logging.getLogger(__name__)

MOST_ROUNDS = 40
MOST_REPEATS = 3
MOST_FAILURES = 3


@dataclass(frozen=True)
class Agent:
    store: Store
    model: Model
    policy: Policy
    proposals: Proposals
    presence: Presence
    obey: Callable[[Db, Due], None]  # Carries out a command that waited its turn.
    persona: str
    history_tokens: int

    async def advance(self, conversation_id: int) -> None:
        failures: Counter[int] = Counter()
        while loaded := await self.store.read(_load, conversation_id):
            due, history = loaded
            if due.conversation.platform != self.presence.platform:
                return
            try:
                if not await self._move(due, history):
                    return
            except Exception:
                log.exception("Turn %d failed.", due.turn.id)
                failures[due.turn.id] += 1
                if failures[due.turn.id] >= MOST_FAILURES:
                    await self.store.write(trouble.set_aside, due)

    async def _move(self, due: Due, history: list[Turn]) -> bool:
        """Make the turn's next move. False when there is no more to do until the next wake."""
        if due.turn.kind == Kind.COMMAND:
            await self.store.write(self.obey, due)
            return True
        steps = history[-1].steps
        latest = steps[-1].calls if steps else []
        if any(call.state in UNDER_WAY and call.request_id is None for call in latest):
            return False
        if any(call.request_id is not None for call in latest):
            await self.store.write(turns.end, due.turn)  # A turn ends at its cards.
        elif len(steps) >= MOST_ROUNDS or _repeats(history[-1]) >= MOST_REPEATS:
            await self.store.write(trouble.give_up, due)
        else:
            tools = self.policy.offered(role_of(due.requester, due.conversation.address))
            tools = [] if due.turn.tool_choice == "" else tools
            try:
                answer = await self._ask(due, history, tools)
            except ModelError as error:
                await self.store.write(trouble.explain, due, error)
            else:
                await self.store.write(self._record, due, history[-1], tools, answer)
                return bool(answer.calls) or not due.is_last
        return True

    async def _ask(self, due: Due, history: list[Turn], tools: list[Tool]) -> Answer:
        asked = prompt.build(self.persona, history, tools, self.history_tokens)
        with self.presence.working(due.conversation.address) as progress:
            while True:
                try:
                    return await self.model.answer(asked, progress)
                except ModelError as error:
                    size = prompt.tokens(asked.messages)
                    asked = prompt.build(self.persona, history, tools, size // 2)
                    if (
                        error.trouble is not Trouble.TOO_LONG
                        or prompt.tokens(asked.messages) >= size
                    ):
                        raise

    def _record(self, db: Db, due: Due, turn: Turn, tools: list[Tool], answer: Answer) -> None:
        """The answer, its calls and what the chat will see of them commit together."""
        usage.add(db, turn.requester, answer.model, **dataclasses.asdict(answer.usage))
        step_id = turns.add_step(db, due.turn, answer.text, answer.echo, bool(answer.calls))
        if step_id is None:
            return
        with speaking(due.requester.language):
            if not answer.calls:
                tell(db, due.conversation.address, _reply(turn, answer))
            elif answer.text:
                tell(db, due.conversation.address, Message([Span(answer.text, "markdown")]))
            self.proposals.consider(db, due, step_id, tools, answer.calls)


def _load(db: Db, conversation_id: int) -> tuple[Due, list[Turn]] | None:
    due = turns.due(db, conversation_id)
    return (due, turns.history(db, due.conversation, due.turn)) if due else None


def _repeats(turn: Turn) -> int:
    """In how many rounds the most repeated call had the same result."""
    seen: Counter[str] = Counter()
    for step in turn.steps:
        seen.update(
            {json.dumps([c.tool, c.arguments, c.result], sort_keys=True) for c in step.calls}
        )
    return max(seen.values(), default=0)


def _reply(turn: Turn, answer: Answer) -> Message:
    spans = [Span(answer.text, "markdown")]
    if answer.cut_short:
        spans.append(Span("\n\n" + _("The model stopped before the end of its answer."), "italic"))
    elif not answer.text:
        spans.append(Span(_("The model gave no answer. Please try again."), "italic"))
    sources = [
        source for step in turn.steps for call in step.calls for source in call.sources or ()
    ]
    for place, (title, url) in enumerate(dict.fromkeys(map(tuple, sources))):
        spans += [Span("\n" if place else "\n\n"), Span(title, "link", url)]
    return Message(spans)
