"""Chooses the connection that a call uses, from its `account`, its ids, or the asker's default.

A *way* is a seat with one of the connections through which the person can use the tool.
"""

import dataclasses
from collections.abc import Sequence

from bot.approval.roles import Seat
from storage.connections import MAIN
from storage.values import Capability, Role
from tools import InvalidArguments, Tool
from tools.interface import Arguments, leaves, split_id

ACCOUNT = "account"
_ACCOUNT_SCHEMA = {
    "type": "string",
    "description": "The name or address of the connection to use, if not the user's own.",
}


def as_offered(tool: Tool, ways: Sequence[Seat]) -> Tool:
    """The tool as the model sees it, without the arguments that this person has no use for."""
    if not tool.internal.uses:
        return tool
    properties = dict(tool.parameters["properties"])
    if len(ways) > 1:
        properties[ACCOUNT] = _ACCOUNT_SCHEMA
    if not ways[0].sees_colleagues:
        properties.pop(tool.internal.colleagues, None)
    each = (way.connection.capabilities if way.connection else tool.internal.main for way in ways)
    if tool.internal.uses == Capability.SENDER and not any(Capability.MAILBOX in c for c in each):
        properties = {k: v for k, v in properties.items() if k not in tool.internal.ids}
    return dataclasses.replace(tool, parameters=tool.parameters | {"properties": properties})


def choose(tool: Tool, ways: Sequence[Seat], arguments: Arguments, usual: Seat | None) -> Seat:
    """The way that a call means. `usual` is for a call that does not say.

    The error names only this person's own ways, and so tells nothing of anybody else's.
    """
    ids = leaves([arguments.get(name) for name in tool.internal.ids])
    carried = {split_id(str(id))[0] for id in ids if id}
    named = str(arguments.get(ACCOUNT) or "").strip().casefold()
    if not carried and not named and usual:
        return usual
    fitting = [
        way
        for way in ways
        if carried <= {way.connection_id} and (not named or named in _spellings(tool, way))
    ]
    # A connection's name wins over another's address, and one's own over a shared one.
    if fitting and (carried or named):
        return min(fitting, key=lambda way: name_of(way).casefold() != named)
    names = ", ".join(map(name_of, ways))
    if carried:
        raise InvalidArguments(
            "That id is not from a connection that can do this here, or the ids and the account "
            f"name different ones. The user has: {names}. Search again."
        )
    raise InvalidArguments(f"Give `account`, as one of the user's connections: {names}.")


def usual_way(ways: Sequence[Seat], has_main: bool) -> Seat | None:
    """The asker's own connection, or else the only one that they have. None if that is unclear.

    `has_main` is false if `main` is only open to them as it is to everybody.
    """
    own = [way for way in ways if way.connection and way.connection.owner == way.person]
    main = [way for way in ways if not way.connection and has_main]
    if own or (main and main[0].role == Role.ADMIN and not main[0].in_group):
        return (own or main)[0]
    theirs = [way for way in ways if way.connection or has_main] or ways
    return theirs[0] if len(theirs) == 1 else None


def name_of(way: Seat) -> str:
    return way.connection.name if way.connection else MAIN


def for_tool(tool: Tool, arguments: Arguments) -> Arguments:
    """The arguments that the tool's own code gets. `account` is for Sayso alone."""
    return {k: v for k, v in arguments.items() if not (tool.internal.uses and k == ACCOUNT)}


def _spellings(tool: Tool, way: Seat) -> set[str]:
    if way.connection:
        return {way.connection.name.casefold(), way.connection.address.casefold()}
    return {MAIN, tool.internal.main_address.casefold()}
