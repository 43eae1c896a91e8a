"""The tool-calling loop.

It keeps no state of its own: each move reads the conversation's rows, does one thing, and commits.
So recovering from a crash is only calling `advance` again.
"""

import asyncio
import dataclasses
import json
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from bot import metrics
from bot.agent import exchanges, failures, reply, turn_view
from bot.agent.ask import Asker, TurnRefused
from bot.agent.attachments import Attachments
from bot.agent.budgets import Budgets
from bot.agent.calls import CallChecker, Checked
from bot.agent.summaries import Summaries
from bot.agent.turn_view import TurnView
from bot.approval import proposals, standing
from bot.approval.policy import Policy
from bot.chat.outgoing import tell
from bot.guard import labels
from bot.guard.labels import Label
from bot.model import Answer, ModelError
from storage import Db, Lane, Store, cards, conversations, outbox, turns, usage
from storage.calls import UNDER_WAY, Call
from storage.ids import ConversationId
from storage.turns import NextTurn, Turn
from storage.values import ADMITTED, TurnKind
from tools.i18n import speaking
from tools.workers import worker

log = logging.getLogger(__name__)

MOST_ROUNDS = 40
MOST_REPEATS = 3
MOST_FAILURES = 3


@dataclass(frozen=True)
class Agent:
    store: Store
    policy: Policy
    budgets: Budgets
    attachments: Attachments
    asker: Asker
    checker: CallChecker
    summaries: Summaries
    # Some commands wait their turn. The first of these does such a command's slow work, and the
    # second carries the command out with what the first found.
    look_up: Callable[[NextTurn], Awaitable[Any]]
    obey: Callable[[Db, NextTurn, Any], None]
    persona: str  # The operator's, from the settings.
    _moves: dict[int, asyncio.Timeout] = dataclasses.field(default_factory=dict)

    async def advance(self, conversation_id: ConversationId) -> None:
        """Make moves until the conversation has nothing left to do."""
        worker.chat.set(conversation_id)
        attempts: Counter[int] = Counter()
        more = True
        while more:
            view = None
            try:
                async with asyncio.timeout(None) as move:
                    self._moves[conversation_id] = move
                    view = await self.store.read(turn_view.load, conversation_id, self.persona)
                    more = view is not None and await self._move(view)
            except Exception:
                if move.expired():
                    continue
                if view is None:
                    raise
                log.exception("Turn %d failed.", view.turn.id)
                attempts[view.turn.id] += 1
                if attempts[view.turn.id] >= MOST_FAILURES:
                    await self.store.write(failures.set_aside, view.due)
            finally:
                self._moves.pop(conversation_id, None)

    async def interrupt(self, conversation_id: ConversationId) -> None:
        """Drop the move under way, so that the loop reads its rows again."""
        if (move := self._moves.get(conversation_id)) and not move.expired():
            move.reschedule(0)

    async def _move(self, view: TurnView) -> bool:
        """Make the turn's next move. False when there is no more to do until the next wake."""
        due, write = view.due, self.store.write
        latest = view.turn.steps[-1].calls if view.turn.steps else []
        if not self._is_entitled(view):
            await write(turns.end, due.turn)
        elif due.turn.kind == TurnKind.COMMAND:
            await write(self.obey, due, await self.look_up(due))
        elif wait := view.seconds_to_gather(self.store.clock()):
            await asyncio.sleep(min(wait, 1))
        elif any(call.state in UNDER_WAY and not call.was_asked for call in latest):
            return False
        elif self._ends_at_cards(latest):
            await write(turns.end, due.turn)
        elif len(view.turn.steps) >= MOST_ROUNDS or _repeats(view.turn) >= MOST_REPEATS:
            await write(failures.give_up, due)
        elif spent := self.budgets.spent(view):
            await write(self.budgets.refuse, view, spent)
        elif due.turn.attachments:
            await self.attachments.take_next(due)
        else:
            return await self._ask_model(view)
        return True

    async def _ask_model(self, view: TurnView) -> bool:
        tools = view.usable(self.policy.offered(view.seat))
        exchanged = exchanges.begin()
        try:
            answer, label = await self.asker.ask(view, tools)
            if answer is None:  # The server refused the prompt, and the cause has been removed.
                return True
            answer, calls = await self.checker.check(view, tools, answer, label)
        except ModelError as error:
            await self.store.write(failures.explain, view, error, isinstance(error, TurnRefused))
            return True
        await self.store.write(self._record, view, answer, label, calls, exchanged)
        if not answer.calls:
            metrics.observe("turn", self.store.clock() - view.turn.at)
        return bool(answer.calls) or not view.due.is_last

    def _is_entitled(self, view: TurnView) -> bool:
        """False if the requester lost the right to this turn while it waited."""
        needed = labels.resources_to_run(view.turn)
        return view.role in ADMITTED and (not needed or needed <= self.policy.resources(view.seat))

    def _ends_at_cards(self, latest: list[Call]) -> bool:
        """A turn ends when it has made a card, unless it also looked something up to tell of."""
        tools = (self.policy.tools.get(c.tool) for c in latest if c.runs and c.request_id is None)
        return any(c.was_asked for c in latest) and not any(t and t.read_only for t in tools)

    def _record(
        self,
        db: Db,
        view: TurnView,
        answer: Answer,
        label: Label,
        calls: Checked,
        exchanged: exchanges.Log,
    ) -> None:
        """Store the answer, its calls and the messages for the chat, all in one transaction."""
        due = view.due
        usage.add(db, due.requester.id, answer.model, **vars(answer.usage))
        if answer.in_place_of:
            failures.alert_if_lasting(db, answer.in_place_of)
        step_id = turns.add_step(
            db,
            due.turn,
            answer.text,
            answer.echo,
            bool(calls),
            label.untrusted,
            label.resources,
            standing.sources_of(label, view),
            trace=exchanged.trace(db.now),
        )
        if step_id is None:
            return
        if label.untrusted and not due.here.has_untrusted:
            conversations.change(db, due.here.id, has_untrusted=True)
        is_awaited = not due.turn.unattended or due.turn.message_id is not None
        with speaking(due.requester.language), outbox.unhurried(db, not is_awaited):
            if not reply.is_silent(view, self.policy.tools, answer):
                cards.mark_not_latest(db, due.here.place)
                tell(db, due.here.place, reply.of(view, self.policy.tools, answer))
            if answer.calls:
                proposals.Step(db, self.policy, view, step_id, label).store(calls)
            elif self.summaries.is_due(view, answer):
                db.wake(Lane.SUMMARY, due.conversation.id)


def _repeats(turn: Turn) -> int:
    """The most rounds in which one call was made with the same arguments and result."""
    seen: Counter[str] = Counter()
    for step in turn.steps:
        seen.update(
            {json.dumps([c.tool, c.arguments, c.result], sort_keys=True) for c in step.calls}
        )
    return max(seen.values(), default=0)
