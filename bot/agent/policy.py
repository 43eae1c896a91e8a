"""Which tools a person gets, and whose yes a call needs."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from bot.agent.roles import TRUSTED
from storage.people import Role
from tools import Tool

Decide = Literal["none", "requester", "admin", "never"]


class Verdict(NamedTuple):
    decide: Decide
    approvals: int = 1


class Policy:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = {tool.name: tool for tool in tools}

    def offered(self, role: Role) -> list[Tool]:
        return list(self.tools.values()) if role in TRUSTED else []

    def judge(self, tool: Tool, role: Role, arguments: dict[str, Any]) -> Verdict:
        if role not in TRUSTED:
            return Verdict("never")
        return Verdict("none" if tool.read_only else "requester")
