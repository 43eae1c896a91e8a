"""All that is worked out about the model's calls before the transaction that stores them."""

import asyncio
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.agent.ask import Asker
from bot.agent.preparing import Prepared, prepare
from bot.agent.turn_view import TurnView
from bot.approval import fingerprints
from bot.approval.card_content import lay_out, looked_up
from bot.approval.policy import Policy
from bot.approval.roles import requester_of
from bot.chat.file_quota import NO_ROOM
from bot.guard import lookups as outward
from bot.guard import origins, own_words, replies
from bot.guard.labels import Label
from bot.model import Answer
from storage import NoRoom, Store, blobs
from storage.files import Ready
from storage.values import Decide, Origin, OriginKind
from tools import Context, Tool, ToolError
from tools.interface import leaves
from tools.support.redaction import redact, scrub

log = logging.getLogger(__name__)

LOOKUP_SECONDS, PLAN_SECONDS = 10, 45


@dataclass(frozen=True)
class Vetting:
    store: Store
    policy: Policy
    asker: Asker

    async def vet(
        self, view: TurnView, tools: Sequence[Tool], answer: Answer, label: Label
    ) -> tuple[Answer, list[Prepared]]:
        if not answer.calls:
            return answer, []
        made = await prepare(view, tools, answer.calls)
        answer, made = await outward.vet(self.asker, self.policy, view, answer, label, made)
        made = await asyncio.gather(*(self._planned(view, new) for new in made))
        made = [await self._traced(view, _labelled(view, new, label), label) for new in made]
        doubted = {o.value for new in made for o in _origins(new) if o.warns and "@" in o.value}
        readable = [t for t in tools if t.lookup and self._is_free(view, t)] if doubted else []
        listed = await _look_up(self._context(view), readable, sorted(doubted))
        return answer, [_with_directory(new, listed) for new in made] if listed else made

    def _is_free(self, view: TurnView, tool: Tool) -> bool:
        return self.policy.judge(tool, view.seat, {}).decide == Decide.NONE

    def _context(self, view: TurnView) -> Context:
        requester = requester_of(view.due.requester, view.role)
        theirs = self.policy.names(view.seat)
        return Context(
            requester,
            view.due.conversation.id,
            self.store,
            view.turn.at,
            tools=theirs,
            resources=self.policy.resources(view.seat),
            in_group=view.seat.in_group,
        )

    async def _planned(self, view: TurnView, new: Prepared) -> Prepared:
        """With what its tool looks up for the card."""
        if new.fault or not (tool := new.tool) or not tool.plan:
            return new
        context, seat = self._context(view), view.seat
        free = self.policy.free_tools(seat)
        context.free_tools = {tool.name for tool in free}
        context.free_resources = {tool.resource for tool in free}
        try:
            async with asyncio.timeout(PLAN_SECONDS):
                plan = await tool.plan(context, new.arguments)
            # The blobs are swept away unless the call's row comes to refer to them.
            writer = blobs.Writer(self.store, view.due.conversation.id)
            added = [Ready(scrub(f.name), await writer.write(f.content)) for f in plan.files]
        except NoRoom:
            return dataclasses.replace(new, fault=NO_ROOM, content=None)
        except Exception as error:
            if not isinstance(error, ToolError):
                log.exception("%s could not plan a call.", tool.name)
            fault = (
                str(error)
                if isinstance(error, ToolError)
                else f"It failed ({type(error).__name__})."
            )
            return dataclasses.replace(new, fault=scrub(redact(fault)), content=None)
        arguments = new.arguments if plan.arguments is None else plan.arguments
        return dataclasses.replace(
            new,
            arguments=arguments,
            content=lay_out(tool, arguments, plan),
            fingerprint=fingerprints.of(tool, arguments),
            planned=plan.state,
            planned_files=added,
            looked_up=looked_up(arguments, plan),
            always_asks=plan.always_asks,
            not_before=plan.not_before,
            answers=plan.answers,
        )

    async def _traced(self, view: TurnView, new: Prepared, label: Label) -> Prepared:
        """With the origins of its destinations, if it may come to a card."""
        if not new.tool or not new.content:
            return new
        is_free = self.policy.judge(new.tool, view.seat, new.arguments).decide == Decide.NONE
        if is_free and not (new.tool.acts or new.needs_a_yes or view.turn.revises):
            return new
        conversation, tool = view.due.conversation, new.tool
        call = conversation, view.history, tool, new.arguments
        found = await self.store.read(origins.trace, *call)
        if new.content.files:
            found += await self.store.read(origins.of_files, conversation, new.content.files)
        elif new.answers and replies.holds_nothing_else(
            new.answers[0], new.arguments, label, view.history, view.present, _talk(view)
        ):
            found = replies.with_sender(found, new.answers[1])
        sources = view.standing_sources(label) or ()
        content = dataclasses.replace(new.content, origins=found, sources=sources)
        return dataclasses.replace(new, content=content)


def _talk(view: TurnView) -> Iterator[str]:
    """All that the prompt may hold beside results in full, files, and the present message."""
    conversation = view.due.conversation
    yield from (*conversation.notes, conversation.summary, conversation.persona)
    yield from (remark.text for remark in view.overheard)
    yield from (answer.step.text for answer in view.last_answers)
    for turn in view.history:
        yield from (call.result for call in turn.calls if call.is_listing)
        if turn not in view.present:
            yield from (turn.text, *(passage.text for passage in turn.passages))
            yield from (step.text for step in turn.steps)
            yield from (str(value) for call in turn.calls for value in leaves(call.arguments))


def _labelled(view: TurnView, new: Prepared, label: Label) -> Prepared:
    if not new.tool or new.fault:
        return dataclasses.replace(new, untrusted=label.untrusted)
    if not label.untrusted or own_words.is_own(new.tool, new.arguments, view.present):
        return dataclasses.replace(new, untrusted=False)
    needs = new.needs_a_yes or own_words.needs_a_yes(new.tool, label, view.history, view.present)
    return dataclasses.replace(new, needs_a_yes=needs)


async def _look_up(
    context: Context, tools: Sequence[Tool], addresses: Sequence[str]
) -> dict[str, str]:
    """In the directories of the requester's own tools. One that fails vouches for nothing."""
    lookups = (
        asyncio.wait_for(t.lookup(context, addresses), LOOKUP_SECONDS) for t in tools if t.lookup
    )
    listed: dict[str, str] = {}
    for found in await asyncio.gather(*lookups, return_exceptions=True):
        if isinstance(found, BaseException):
            log.warning("A directory could not be searched: %s", type(found).__name__)
        else:
            listed |= found
    return listed


def _origins(new: Prepared) -> Sequence[Origin]:
    return new.content.origins if new.content else ()


def _with_origins(new: Prepared, found: Sequence[Origin]) -> Prepared:
    content = new.content and dataclasses.replace(new.content, origins=found)
    return dataclasses.replace(new, content=content)


def _with_directory(new: Prepared, listed: dict[str, str]) -> Prepared:
    return _with_origins(
        new,
        [
            Origin(o.value, OriginKind.DIRECTORY, listed[o.value], is_target=o.is_target)
            if o.value in listed
            else o
            for o in _origins(new)
        ],
    )
