"""Which tools a person gets, and whose yes a call needs."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bot.approval.roles import ADMITTED
from bot.approval.rules import Rule, places
from storage.values import Decide, Role
from tools import Tool
from tools.interface import Arguments
from tools.plugins.finder import MOST_LISTED, finder
from tools.plugins.toolbox import Toolbox


@dataclass(frozen=True)
class Verdict:
    decide: Decide
    approvals: int = 1
    by_rule: bool = field(default=False, compare=False)


NEVER = Verdict(Decide.NEVER)


def asking(role: Role) -> Verdict:
    """Whose yes a call needs when no rule says."""
    return Verdict(Decide.ADMIN if role == Role.GUEST else Decide.REQUESTER)


class Policy:
    def __init__(
        self, toolbox: Toolbox, rules: Sequence[Rule] = (), lifetime: float = 86400
    ) -> None:
        self.toolbox, self.rules = toolbox, rules
        self.lifetime = lifetime  # Of a request, in seconds.
        self._finder = finder(list(toolbox.plugins), self.offered)
        self._source: object = None
        self._tools: dict[str, Tool] = {}
        self._offered: dict[Role, list[Tool]] = {}
        self.aside: dict[str, Tool] = {}  # Refused by the model's server, so offered to nobody.

    @property
    def tools(self) -> dict[str, Tool]:
        if self._source is not self.toolbox.tools:
            self._source, self._offered = self.toolbox.tools, {}
            many = sum(bool(tool.plugin) for tool in self.toolbox.tools.values()) > MOST_LISTED
            self._tools = self.toolbox.tools | ({self._finder.name: self._finder} if many else {})
        return self._tools

    def offered(self, role: Role) -> list[Tool]:
        tools = self.tools.values()
        if role not in self._offered:
            usable = (t for t in tools if any(v != NEVER for _where, v in self.prospects(t, role)))
            self._offered[role] = [tool for tool in usable if not self.is_aside(tool)]
        return self._offered[role]

    def set_aside(self, tools: Sequence[Tool]) -> None:
        """Until their schemas change, or Sayso starts again."""
        self.aside |= {tool.name: tool for tool in tools}
        self._offered = {}

    def is_aside(self, tool: Tool) -> bool:
        return tool.name in self.aside and self.aside[tool.name].parameters == tool.parameters

    def judge(self, tool: Tool, role: Role, arguments: Arguments) -> Verdict:
        """Each destination is judged alone, and the strictest verdict holds for the call."""
        named = [rule for rule in self.rules if rule.names(tool)]
        each: Sequence[str | None] = places(tool, arguments) if named else []
        verdicts = [
            _verdict(tool, role, [rule for rule in named if rule.covers(place)])
            for place in each or [None]
        ]
        decide = max((verdict.decide for verdict in verdicts), key=list(Decide).index)
        if decide == Decide.NEVER:
            return NEVER
        return Verdict(decide, max(v.approvals for v in verdicts), all(v.by_rule for v in verdicts))

    def allows_tasks(self, role: Role) -> bool:
        return any(tool.name == "schedule_task" for tool in self.offered(role))

    def prospects(self, tool: Tool, role: Role) -> Iterator[tuple[Sequence[str], Verdict]]:
        """The verdict for each set of destinations that a rule names, and last for all others."""
        named = [rule for rule in self.rules if rule.names(tool)]
        for rule in named if tool.destinations else ():
            if rule.destinations:
                matching = [r for r in named if r is rule or not r.destinations]
                yield rule.destinations, _verdict(tool, role, matching)
        yield (), _verdict(tool, role, [rule for rule in named if not rule.destinations])

    def misspelt(self) -> Iterator[tuple[str, str]]:
        """Each name in a rule that is nearly a tool's, and the tool. Such a rule guards nothing."""
        if any(plugin.state != "ready" for plugin in self.toolbox.plugins.values()):
            return  # The name may be that plugin's.
        names = [name.lower() for name in self.tools]
        for pattern in (pattern for rule in self.rules for pattern in rule.tool):
            if pattern not in names and not set("*?[") & set(pattern):
                yield from (
                    (pattern, n) for n in difflib.get_close_matches(pattern, names, 1, 0.85)
                )


def _verdict(tool: Tool, role: Role, matching: Sequence[Rule]) -> Verdict:
    if role not in ADMITTED:
        return NEVER
    if role == Role.GUEST:
        if not tool.guests and not any(rule.guests for rule in matching):
            return NEVER
        matching = [
            rule for rule in matching if rule.guests or rule.decide in (Decide.ADMIN, Decide.NEVER)
        ]
    rule = matching[0] if matching else None
    if tool.needs_admin and not (rule and rule.decide == Decide.NEVER):
        return Verdict(Decide.ADMIN, rule.approvals if rule else 1)
    if rule:
        return Verdict(rule.decide, rule.approvals, by_rule=True)
    return asking(role) if tool.acts else Verdict(Decide.NONE)
