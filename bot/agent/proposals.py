"""Sorts the calls that the model proposes: invalid, refused, free to run, or in need of a yes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import storage.cards
from bot.agent import cards, guard, outcomes
from bot.agent.layout import lay_out
from bot.agent.policy import NEVER, Policy, Verdict, asking
from bot.agent.roles import role_of
from bot.agent.situation import Situation
from bot.messages import tell
from bot.model import NewCall
from storage import Db, audit, calls, files, people, requests
from storage.calls import UNDER_WAY, Call, State
from storage.conversations import Address
from storage.people import Role
from storage.requests import Request
from storage.turns import Kind
from tools import InvalidArguments, Tool
from tools.interface import Arguments
from tools.secrets import redact, scrub
from tools.words import _

MOST_CALLS = 32  # In one answer.
LONGEST_CARD = 30_000  # Characters. Nobody reads more before saying yes.


@dataclass(frozen=True)
class Proposals:
    policy: Policy
    lifetime: float  # Of a request, in seconds.

    def consider(
        self, db: Db, now: Situation, step_id: int, offered: Sequence[Tool], made: Sequence[NewCall]
    ) -> None:
        turn, address = now.due.turn, now.due.conversation.address
        tools = {} if turn.tool_choice == "" else {tool.name: tool for tool in offered}
        revised = requests.get(db, turn.revises) if turn.revises else None
        role = role_of(db, people.get(db, turn.requester), address)
        step = _Step(self, db, now, step_id, tools, role, revised)
        asked = list(filter(None, (step.sort(new, place) for place, new in enumerate(made))))
        also: list[Address] = []
        if asked and revised and revised.call.state == State.PENDING:
            # An admin who asked for the change from elsewhere sees what came of it.
            copies = (card.address for card in storage.cards.of_request(db, revised.id))
            also = [copy for copy in copies if people.get(db, copy.chat).role == Role.ADMIN]
            outcomes.close(db, revised, State.WITHDRAWN, detail="A revised request replaces it.")
        for request in asked:
            cards.post(db, request, also)


@dataclass(frozen=True)
class _Step:
    proposals: Proposals
    db: Db
    now: Situation
    id: int
    tools: dict[str, Tool]
    role: Role
    revised: Request | None

    def sort(self, new: NewCall, place: int) -> Request | None:
        db, due = self.db, self.now.due
        try:
            tool, arguments = self._validated(new, place)
        except InvalidArguments as error:
            self._add(new, new.arguments, State.INVALID, result=scrub(redact(str(error))))
            return None
        twins = calls.twins(db, due.conversation.id, due.turn.requester, tool.name, arguments)
        verdict = self._verdict(tool, arguments, twins)
        if verdict == NEVER:
            refused = self._add(new, arguments, State.DENIED, result="A rule forbids this call.")
            audit.add(db, "refused", refused)
        elif twin := next(filter(self._can_join, twins), None):
            self._add(new, arguments, State.JOINED, request_id=twin.request_id)
            if twin.step_id != self.id:
                words = _("That is already request {number}.", number=twin.request_id)
                tell(db, due.conversation.address, words)
        elif verdict.decide == "none":
            allowed = self._add(new, arguments, State.APPROVED)
            if tool.acts:
                audit.add(db, "allowed", allowed, detail="by a rule")
        else:
            return self._request(new, tool, arguments, verdict)
        return None

    def _validated(self, new: NewCall, place: int) -> tuple[Tool, Arguments]:
        if place >= MOST_CALLS:
            raise InvalidArguments(f"Make at most {MOST_CALLS} calls at once.")
        if not (tool := self.tools.get(new.name)):
            others = f"The tools are: {', '.join(self.tools)}." if self.tools else "Use no tools."
            raise InvalidArguments(f"There is no tool named {new.name} here. {others[:1000]}")
        if new.fault:
            raise InvalidArguments(new.fault)
        if tool.schedules and self.now.turn.unattended:
            raise InvalidArguments("A scheduled task cannot schedule anything.")
        if self.now.turn.kind == Kind.RETRY and not tool.read_only and self._used_before(tool):
            raise InvalidArguments("This message has had that done already. It is not done twice.")
        try:
            arguments = tool.validate(new.arguments)
        except Exception as error:  # A plugin's validator may raise anything.
            names = ", ".join(tool.parameters.get("properties", ()))
            raise InvalidArguments(
                f"Wrong arguments ({error}). Give values, not a schema, for these keys: {names}. "
                "If the user has not given a value that is required, ask for it."
            ) from error
        if attached := arguments.get(tool.attaches):
            kept = files.listing(self.db, self.now.due.conversation.id)
            if not set(attached) <= set(kept):
                raise InvalidArguments(f"This chat's files are: {', '.join(kept) or 'none'}.")
        return tool, arguments

    def _used_before(self, tool: Tool) -> bool:
        *earlier, turn = self.now.history
        made = (
            c
            for past in earlier
            if past.id >= (turn.about or 0)
            for step in past.steps
            for c in step.calls
        )
        return any(
            c.tool == tool.name and c.state in (*UNDER_WAY, State.DONE, State.UNKNOWN) for c in made
        )

    def _verdict(self, tool: Tool, arguments: Arguments, twins: Sequence[Call]) -> Verdict:
        verdict = self.proposals.policy.judge(tool, self.role, arguments)
        if verdict.decide != "none":
            return verdict
        revision = self.revised and (self.revised.call.tool == tool.name or tool.acts)
        if revision or any(twin.state == State.UNKNOWN for twin in twins):
            return asking(self.role)
        if not verdict.by_rule and guard.needs_a_yes(
            self.db, self.now.due, self.now.history, tool, arguments
        ):
            return asking(self.role)
        return verdict

    def _can_join(self, twin: Call) -> bool:
        replaced = (
            self.revised and self.revised.id == twin.request_id and twin.state == State.PENDING
        )
        return twin.request_id is not None and twin.state != State.UNKNOWN and not replaced

    def _request(
        self, new: NewCall, tool: Tool, arguments: Arguments, verdict: Verdict
    ) -> Request | None:
        layout = lay_out(tool, arguments)
        if sum(len(field.value) for field in layout["fields"]) > LONGEST_CARD:
            result = f"It is too long to be approved: the limit is {LONGEST_CARD} characters."
            self._add(new, arguments, State.INVALID, result=result)
            return None
        request = requests.add(
            self.db,
            self._add(new, arguments, State.PENDING),
            decide=verdict.decide,
            needed=verdict.approvals,
            layout=layout
            | {"unfamiliar": guard.unfamiliar(self.db, self.now.due, tool, arguments)},
            expires_at=self.db.now + self.proposals.lifetime,
        )
        audit.add(self.db, "requested", request.call)
        return request

    def _add(self, new: NewCall, arguments: Arguments, state: State, **more: Any) -> Call:
        due, tool = self.now.due, self.tools.get(new.name)
        return calls.add(
            self.db,
            conversation_id=due.conversation.id,
            turn_id=due.turn.id,
            step_id=self.id,
            requester=due.turn.requester,
            wire_id=new.id,
            tool=new.name,
            plugin=tool.plugin if tool else "",
            fingerprint=tool.fingerprint if tool else "",
            arguments=arguments,
            state=state,
            **more,
        )
