"""Sorts the calls that the model proposes: invalid, refused, free to run, or in need of a yes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import storage.cards
from bot.agent import cards, outcomes
from bot.agent.layout import lay_out
from bot.agent.policy import NEVER, Policy, asking
from bot.agent.roles import role_of
from bot.messages import tell
from bot.model import NewCall
from bot.secrets import redact
from bot.words import _
from storage import Db, audit, calls, people, requests
from storage.calls import State
from storage.conversations import Address
from storage.people import Role
from storage.requests import Request
from storage.turns import Due
from tools import InvalidArguments, Tool
from tools.interface import Arguments

log = logging.getLogger(__name__)

MOST_CALLS = 32  # In one answer.
LONGEST_CARD = 30_000  # Characters. Nobody reads more before saying yes.


@dataclass(frozen=True)
class Proposals:
    policy: Policy
    lifetime: float  # Of a request, in seconds.

    def consider(
        self, db: Db, due: Due, step_id: int, offered: Sequence[Tool], proposed: Sequence[NewCall]
    ) -> None:
        tools = {tool.name: tool for tool in offered}
        made: list[Request] = []
        also: list[Address] = []
        for place, call in enumerate(proposed):
            if request := self._consider(db, due, step_id, tools, call, place):
                made.append(request)
        old = requests.get(db, due.turn.revises) if due.turn.revises and made else None
        if old and old.call.state == State.PENDING:
            # An admin who asked for the change from elsewhere sees what came of it.
            copies = (card.address for card in storage.cards.of_request(db, old.id))
            also = [a for a in copies if people.get(db, a.chat).role == Role.ADMIN]
            outcomes.close(db, old, State.WITHDRAWN, detail="A revised request replaces it.")
        for request in made:
            cards.post(db, request, also)

    def _consider(
        self, db: Db, due: Due, step_id: int, tools: dict[str, Tool], new: NewCall, place: int
    ) -> Request | None:
        conversation, requester = due.conversation, people.get(db, due.requester.id)
        add = partial(
            calls.add,
            db,
            conversation_id=conversation.id,
            turn_id=due.turn.id,
            step_id=step_id,
            requester=requester.id,
            wire_id=new.id,
            tool=new.name,
        )
        try:
            tool, arguments = _validated(tools, new, place)
        except InvalidArguments as error:
            add(arguments=new.arguments, state=State.INVALID, result=redact(str(error)))
            return None
        add = partial(add, arguments=arguments, fingerprint=tool.fingerprint)

        role = role_of(db, requester, conversation.address)
        verdict = self.policy.judge(tool, role, arguments)
        if verdict == NEVER:
            audit.add(db, "refused", add(state=State.DENIED, result="A rule forbids this call."))
            return None
        twins = calls.twins(db, conversation.id, requester.id, tool.name, arguments)
        for twin in twins:
            revised = twin.request_id == due.turn.revises and twin.state == State.PENDING
            if twin.request_id and twin.state != State.UNKNOWN and not revised:
                add(state=State.JOINED, request_id=twin.request_id)
                if twin.step_id != step_id:
                    words = _("That is already request {number}.", number=twin.request_id)
                    tell(db, conversation.address, words)
                return None
        old = requests.get(db, due.turn.revises) if due.turn.revises else None
        revision = old is not None and (old.call.tool == tool.name or not tool.read_only)
        if verdict.decide == "none" and (revision or any(t.state == State.UNKNOWN for t in twins)):
            verdict = asking(role)
        if verdict.decide == "none":
            call = add(state=State.APPROVED)
            if not tool.read_only:
                audit.add(db, "allowed", call, detail="by a rule")
            return None

        layout = lay_out(tool, arguments)
        if sum(len(field[1]) for field in layout["fields"]) > LONGEST_CARD:
            result = f"It is too long to be approved: the limit is {LONGEST_CARD} characters."
            add(state=State.INVALID, result=result)
            return None
        request = requests.add(
            db,
            add(state=State.PENDING),
            decide=verdict.decide,
            needed=verdict.approvals,
            layout=layout,
            expires_at=db.now + self.lifetime,
        )
        audit.add(db, "requested", request.call)
        return request


def _validated(tools: dict[str, Tool], new: NewCall, place: int) -> tuple[Tool, Arguments]:
    if place >= MOST_CALLS:
        raise InvalidArguments(f"Make at most {MOST_CALLS} calls at once.")
    if new.name not in tools:
        others = f"The tools are: {', '.join(tools)}." if tools else "Answer without tools."
        raise InvalidArguments(f"There is no tool named {new.name} here. {others}")
    if new.fault:
        raise InvalidArguments(new.fault)
    tool = tools[new.name]
    try:
        return tool, tool.validate(new.arguments)
    except Exception as error:  # A plugin's validator may raise anything.
        names = ", ".join(tool.parameters.get("properties", ()))
        raise InvalidArguments(
            f"Wrong arguments ({error}). Give values, not a schema, for these keys: {names}. "
            "If the user has not given a value that is required, ask for it."
        ) from error
