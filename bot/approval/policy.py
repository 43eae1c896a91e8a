"""Which tools a person gets, and whose yes a call needs."""

import difflib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bot.approval.connection_choice import as_offered, usual_way
from bot.approval.hook_entries import Hook
from bot.approval.roles import Seat
from bot.approval.rules import Rule, places
from storage import Store
from storage.calls import Call
from storage.ids import ConversationId
from storage.people import Person
from storage.traces import Ground, Ruling
from storage.values import ADMITTED, TRUSTED, Decide, Role
from tools import Context, Requester, Tool
from tools.interface import Arguments
from tools.plugins.finder import MOST_LISTED, finder
from tools.plugins.toolbox import Toolbox
from tools.resources import LISTS, MEMBERS, OWN_LISTS, TASKS, group_lists, own_data, through


@dataclass(frozen=True)
class Verdict:
    """Whose yes a call needs, and from how many people."""

    decide: Decide
    approvals: int = 1
    by_rule: bool = field(default=False, compare=False)
    ground: Ground = field(default=Ground.NOT_GIVEN, compare=False)
    rule: Rule | None = field(default=None, compare=False)  # With `Ground.RULE`.


NEVER = Verdict(Decide.NEVER)
_READS = Verdict(Decide.NONE, ground=Ground.READS)
_LOCAL = Verdict(Decide.NONE, ground=Ground.LOCAL)


def usual_verdict(role: Role) -> Verdict:
    """Whose yes a call that acts needs when no rule decides."""
    if role == Role.GUEST:
        return Verdict(Decide.ADMIN, ground=Ground.GUEST)
    return Verdict(Decide.REQUESTER, ground=Ground.ACTS)


class Policy:
    def __init__(
        self, toolbox: Toolbox, rules: Sequence[Rule] = (), lifetime: float = 86400
    ) -> None:
        self.toolbox, self.rules = toolbox, rules
        self.hooks: Mapping[str, Hook] = {}  # By name. A reload replaces them, as it does rules.
        self.lifetime = lifetime  # Of a request, in seconds.
        self._source: object = None
        self._tools: dict[str, Tool] = {}
        self._offered: dict[Hashable, list[Tool]] = {}
        self._always_finds = False
        self.aside: dict[str, Tool] = {}  # Refused by the model's server, so offered to nobody.

    @property
    def tools(self) -> dict[str, Tool]:
        """Every tool that there is just now, by name."""
        if self._source is not self.toolbox.tools:
            self._source, self._offered = self.toolbox.tools, {}
            many = sum(bool(tool.plugin) for tool in self.toolbox.tools.values()) > MOST_LISTED
            many |= self._always_finds
            search = (
                [finder(list(self.toolbox.plugins), lambda: self.toolbox.tools)] if many else []
            )
            self._tools = {tool.name: tool for tool in search} | self.toolbox.tools
        return self._tools

    def offer_finder(self) -> bool:
        """Offer `find_tools` even with few plugin tools. Returns whether that is new."""
        if self._always_finds:
            return False
        self._always_finds, self._source = True, None
        return True

    def use(self, rules: Sequence[Rule]) -> None:
        self.rules, self._offered = rules, {}

    def offered(self, seat: Seat) -> list[Tool]:
        """The tools that this person has in this chat. People with the same rights share a list."""
        tools, cache = self.tools.values(), self._offered  # A reload replaces the cache.
        connected = tuple((*one.capabilities, one.read_only) for one in seat.connections)
        ruled = tuple(rule.holds_for(seat) for rule in self.rules)
        alike = seat.role, seat.in_group, seat.sees_colleagues, connected, ruled
        if alike not in cache:
            usable = ((tool, self.ways(tool, seat)) for tool in tools if not self.is_aside(tool))
            cache[alike] = [as_offered(tool, ways) for tool, ways in usable if ways]
        return cache[alike]

    def ways(self, tool: Tool, seat: Seat) -> list[Seat]:
        """A seat for each connection through which the person can use a tool, `main` last.

        Somebody who can use it only to ask about colleagues gets one seat without a connection.
        """
        ways = self._connected_ways(tool, seat)
        if ways or not tool.internal.colleagues:
            return ways
        unconnected = seat._replace(connection=None)
        return [unconnected] if self._can_use(tool, unconnected) else []

    def _connected_ways(self, tool: Tool, seat: Seat) -> list[Seat]:
        connections = [*seat.connections, None] if tool.internal.uses else [None]
        seats = (seat._replace(connection=connection) for connection in connections)
        return [one for one in seats if self._can_use(tool, one._replace(sees_colleagues=False))]

    def _can_use(self, tool: Tool, seat: Seat) -> bool:
        return any(verdict != NEVER for _to, verdict in self.prospects(tool, seat))

    def names(self, seat: Seat) -> set[str]:
        return {tool.name for tool in self.offered(seat)}

    def usual_way(self, tool: Tool, seat: Seat) -> Seat | None:
        """The way for a call that names no connection. None if it must name one."""
        ways = self.ways(tool, seat)
        if tool.internal.or_uses:
            # A connection that can only stand in comes after one that has the real thing.
            main = tool.internal.main if tool.internal.restricted else ()
            real = [
                way
                for way in ways
                if tool.internal.uses in (way.connection.capabilities if way.connection else main)
            ]
            own = [w for w in ways if not w.connection or w.connection.owner == w.person]
            ways = real or own or ways
        needed = tool.internal.needs_admin_without
        has_main = tool.internal.restricted or bool(needed and self._was_given(needed, seat))
        return usual_way(ways, has_main)

    def resources(self, seat: Seat) -> set[str]:
        """The resources that this person has in this chat."""
        given = (
            {own_data(seat.person), MEMBERS} if seat.role in TRUSTED else {own_data(seat.person)}
        )
        for tool in self.offered(seat):
            if tool.internal.uses and (seat.connections or seat.sees_colleagues):
                ways = self._connected_ways(tool, seat)
                given |= {through(way.connection_id, tool.resource) for way in ways}
            else:
                given.add(tool.resource)
        if LISTS in given and not seat.in_group:
            given |= {OWN_LISTS, *map(group_lists, seat.groups)}
        return given

    def free_tools(self, seat: Seat) -> list[Tool]:
        """The tools that this person can use without a yes, through the seat's connection."""
        return [t for t in self.offered(seat) if self.judge(t, seat, {}).decide == Decide.NONE]

    def context(
        self, store: Store, person: Person, seat: Seat, conversation: ConversationId, at: float
    ) -> Context:
        """What a tool is told of who is asking, and of their rights."""
        free, everything = self.free_tools(seat), self.resources(seat)
        here = {
            tool.resource
            for tool in self.offered(seat)
            if not tool.internal.uses or through(seat.connection_id, tool.resource) in everything
        }
        return Context(
            Requester(person.id, person.name, seat.role, person.language, person.zone),
            conversation,
            store,
            asked_at=at,
            tools=self.names(seat),
            free_tools={tool.name for tool in free},
            connection=seat.connection,
            resources=here,
            all_resources=everything,
            free_resources={tool.resource for tool in free} & here,
            asking_admins=self._asking_admins(seat) if seat.connection else (),
            in_group=seat.in_group,
            all_tools=self.tools,
        )

    def _asking_admins(self, seat: Seat) -> set[str]:
        return {
            tool.resource
            for tool in self.offered(seat)
            for _to, verdict in self.prospects(tool, seat)
            if verdict.decide == Decide.ADMIN or verdict.approvals > 1
        }

    def set_aside(self, tools: Sequence[Tool]) -> None:
        """Offer these tools to nobody, until their schemas change or Sayso starts again."""
        self.aside |= {tool.name: self.tools.get(tool.name, tool) for tool in tools}
        self._offered = {}

    def is_aside(self, tool: Tool) -> bool:
        return tool.name in self.aside and self.aside[tool.name].parameters == tool.parameters

    def judge(self, tool: Tool, seat: Seat, arguments: Arguments) -> Verdict:
        """Each destination is judged alone, and the strictest verdict holds for the call."""
        named = self._rules_for(tool, seat)
        each: Sequence[str | None] = places(tool, arguments) if named else []
        verdicts = [
            self._verdict(tool, seat, [rule for rule in named if rule.covers(place)])
            for place in each or [None]
        ]
        implied = tool.internal.amounts_to(arguments) if tool.internal.amounts_to else None
        if implied and (other := self.tools.get(implied[0])):
            verdicts.append(self.judge(other, seat, implied[1]))
        strictest = max(verdicts, key=lambda one: (one.decide.strictness, one.approvals))
        if strictest == NEVER or len(verdicts) == 1:
            return strictest
        approvals, by_rule = max(v.approvals for v in verdicts), all(v.by_rule for v in verdicts)
        return replace(strictest, approvals=approvals, by_rule=by_rule)

    def ruling(self, verdict: Verdict) -> Ruling:
        """A verdict as it is stored, with its rule's number."""
        number = next((n for n, rule in enumerate(self.rules, 1) if rule is verdict.rule), 0)
        return Ruling(verdict.ground, verdict.decide, verdict.approvals, number)

    def judge_stored(self, tool: Tool, seat: Seat, call: Call) -> Verdict:
        """Judge a stored call again. It is never allowed once its connection is out of reach."""
        through_it = seat.using(call.connection_id)
        return self.judge(tool, through_it, call.arguments) if through_it else NEVER

    def allows_tasks(self, seat: Seat) -> bool:
        return TASKS in self.resources(seat)

    def prospects(self, tool: Tool, seat: Seat) -> Iterator[tuple[Sequence[str], Verdict]]:
        """The verdict for each set of destinations that a rule names, and last for all others."""
        named = self._rules_for(tool, seat)
        for rule in named if tool.destinations else ():
            if rule.destinations:
                matching = [r for r in named if r is rule or not r.destinations]
                yield rule.destinations, self._verdict(tool, seat, matching)
        yield (), self._verdict(tool, seat, [rule for rule in named if not rule.destinations])

    def _verdict(self, tool: Tool, seat: Seat, matching: Sequence[Rule]) -> Verdict:
        if not _has(tool, seat, matching):
            return NEVER
        if seat.role == Role.GUEST:
            strict = (Decide.ADMIN, Decide.NEVER)
            matching = [r for r in matching if r.guests or r.people or r.decide in strict]
        ruled = (Verdict(r.decide, r.approvals, True, Ground.RULE, r) for r in matching if r.decide)
        verdict = next(ruled, None)
        if tool.needs_admin and not (verdict and verdict.decide == Decide.NEVER):
            approvals = verdict.approvals if verdict else 1
            return Verdict(Decide.ADMIN, approvals, ground=Ground.NEEDS_ADMIN)
        if verdict or not tool.acts:
            return verdict or (_READS if tool.read_only else _LOCAL)
        if self._lacks_main(tool, seat):
            return Verdict(Decide.ADMIN, ground=Ground.LACKS_MAIN)
        return usual_verdict(seat.role)

    def _lacks_main(self, tool: Tool, seat: Seat) -> bool:
        """Whether a call would act through `main` for somebody who has not been given it."""
        needed = tool.internal.needs_admin_without
        return bool(needed) and not seat.connection and not self._was_given(needed, seat)

    def _was_given(self, resource: str, seat: Seat) -> bool:
        """Whether the person has this resource, here or in their private chat."""
        giving = [tool for tool in self.tools.values() if tool.resource == resource]
        seats = (
            seat._replace(connection=None),
            seat._replace(connection=None, in_group=False, chat=""),
        )
        given = (self.judge(tool, one, {}) != NEVER for tool in giving for one in seats)
        return seat.role == Role.ADMIN or any(given)

    def _rules_for(self, tool: Tool, seat: Seat) -> list[Rule]:
        return [rule for rule in self.rules if rule.names(tool) and rule.holds_for(seat)]

    def misspelt(self) -> Iterator[tuple[str, str]]:
        """Each misspelt name in a rule, with the tool that was meant. Such a rule does nothing."""
        if any(plugin.state != "ready" for plugin in self.toolbox.plugins.values()):
            return  # The name may be that plugin's.
        names = [name.lower() for name in self.tools]
        for pattern in (pattern for rule in self.rules for pattern in rule.tool):
            if pattern not in names and not set("*?[") & set(pattern):
                yield from (
                    (pattern, n) for n in difflib.get_close_matches(pattern, names, 1, 0.85)
                )


def _has(tool: Tool, seat: Seat, matching: Sequence[Rule]) -> bool:
    """Whether the person has the tool at all, given the rules that match."""
    if seat.role not in ADMITTED:
        return False
    uses = tool.internal.uses
    if uses and (connection := seat.connection):  # No rank and no rule gives a person's connection.
        can = uses in connection.capabilities or tool.internal.or_uses in connection.capabilities
        return can and not (tool.acts and connection.read_only)
    if tool.internal.colleagues and seat.sees_colleagues:
        return True
    if uses and not {uses, tool.internal.or_uses} & set(tool.internal.main):
        return False
    if seat.role == Role.GUEST:
        matching = [rule for rule in matching if rule.guests or rule.people]
        if not (tool.guests or matching):
            return False
    if not tool.internal.restricted:
        return True
    if seat.in_group:  # Everybody there reads the answer, so the rule must name the group.
        return any(rule.chats for rule in matching)
    return seat.role == Role.ADMIN or any(rule.gives for rule in matching)
