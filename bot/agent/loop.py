"""The loop. It advances a conversation from what its rows say; recovery is calling it again."""

import dataclasses
import json
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from bot.agent import prompt, reply, situation, trouble
from bot.agent.attachments import Attachments
from bot.agent.policy import Policy
from bot.agent.presence import Presence
from bot.agent.proposals import Proposals
from bot.agent.roles import ADMITTED
from bot.agent.situation import Situation
from bot.messages import tell
from bot.model import Answer, Model, ModelError, Trouble
from bot.words import speaking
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
    attachments: Attachments
    obey: Callable[[Db, Due], None]  # Carries out a command that waited its turn.
    persona: str
    history_tokens: int

    async def advance(self, conversation_id: int) -> None:
        failures: Counter[int] = Counter()
        while now := await self.store.read(situation.load, conversation_id):
            if now.due.conversation.platform != self.presence.platform:
                return
            try:
                if not await self._move(now):
                    return
            except Exception:
                log.exception("Turn %d failed.", now.turn.id)
                failures[now.turn.id] += 1
                if failures[now.turn.id] >= MOST_FAILURES:
                    await self.store.write(trouble.set_aside, now.due)

    async def _move(self, now: Situation) -> bool:
        """Make the turn's next move. False when there is no more to do until the next wake."""
        due, write = now.due, self.store.write
        latest = now.turn.steps[-1].calls if now.turn.steps else []
        if now.role not in ADMITTED:  # They were shut out while the turn waited.
            await write(turns.end, due.turn)
        elif due.turn.kind == Kind.COMMAND:
            await write(self.obey, due)
        elif due.turn.attachments:
            await self.attachments.take_next(due)
        elif any(call.state in UNDER_WAY and call.request_id is None for call in latest):
            return False
        elif any(call.request_id is not None for call in latest):  # A turn ends at its cards.
            await write(turns.end, due.turn)
        elif len(now.turn.steps) >= MOST_ROUNDS or _repeats(now.turn) >= MOST_REPEATS:
            await write(trouble.give_up, due)
        else:
            tools = self.policy.offered(now.role)
            try:
                answer = await self._ask(now, tools)
            except ModelError as error:
                await write(trouble.explain, due, error)
            else:
                await write(self._record, now, tools, answer)
                return bool(answer.calls) or not due.is_last
        return True

    async def _ask(self, now: Situation, tools: list[Tool]) -> Answer:
        asked = prompt.build(self.persona, now, tools, self.history_tokens)
        with self.presence.working(now.due.conversation.address) as progress:
            while True:
                try:
                    return await self.model.answer(asked, progress)
                except ModelError as error:
                    size = prompt.tokens(asked.messages)
                    asked = prompt.build(self.persona, now, tools, size // 2)
                    if error.trouble != Trouble.TOO_LONG or prompt.tokens(asked.messages) >= size:
                        raise

    def _record(self, db: Db, now: Situation, tools: list[Tool], answer: Answer) -> None:
        """The answer, its calls and what the chat will see of them commit together."""
        due = now.due
        usage.add(db, due.requester.id, answer.model, **dataclasses.asdict(answer.usage))
        step_id = turns.add_step(db, due.turn, answer.text, answer.echo, bool(answer.calls))
        if step_id is None:
            return
        with speaking(due.requester.language):
            if answer.text or not answer.calls:
                tell(db, due.conversation.address, reply.of(now, answer))
            if answer.calls:
                self.proposals.consider(db, now, step_id, tools, answer.calls)


def _repeats(turn: Turn) -> int:
    """In how many rounds the most repeated call had the same result."""
    seen: Counter[str] = Counter()
    for step in turn.steps:
        seen.update(
            {json.dumps([c.tool, c.arguments, c.result], sort_keys=True) for c in step.calls}
        )
    return max(seen.values(), default=0)
