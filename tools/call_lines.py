"""A stored call in one line, for the model: its tool, destinations, subject and outcome.

    send_email(to: "noor@example.net", subject: "The quote"): done. The mail was sent.

A line repeats the call's arguments, so only a reader who has `resources_of` the call may get it.
"""

import json
from collections.abc import Iterable

from storage.calls import Call
from storage.values import CallState
from tools import resources
from tools.interface import Tool, leaves

LONGEST_VALUE = 120  # Characters of a destination or a subject.
LONGEST_DETAIL = 60  # Characters of any other value.
LONGEST_RESULT = 160
MOST_DESTINATIONS = 50  # In one argument.
MOST_DETAILS = 6  # Other arguments, and values in each of them.

_WAITING = "waiting for approval, not done yet"
OUTCOMES = {
    CallState.INVALID: "not run, as the call was wrong",
    CallState.PENDING: _WAITING,
    CallState.JOINED: _WAITING,
    CallState.SCHEDULED: "approved for a later time, not done yet",
    CallState.APPROVED: "under way",
    CallState.STARTED: "under way",
    CallState.RUNNING: "under way",
    CallState.DONE: "done",
    CallState.FAILED: "failed",
    CallState.UNKNOWN: "outcome unknown",
    CallState.DENIED: "denied, not done",
    CallState.EXPIRED: "expired, not done",
    CallState.WITHDRAWN: "withdrawn, not done",
}


def line(call: Call, tool: Tool | None) -> str:
    """Describe a call. `tool` is None if the call's tool no longer exists.

    The line ends with the start of an action's report, unless that may hold strangers' words. So
    it is untrusted only if the prompt that the call came of was.
    """
    shown = ", ".join(f"{name}: {value}" for name, value in main_arguments(call, tool).items())
    reports = is_action(call, tool) and not call.brings_untrusted
    report = _short(call.result, LONGEST_RESULT) if reports else ""
    return f"{call.tool}({shown}): {OUTCOMES[call.state]}. {report}".strip()


def main_arguments(call: Call, tool: Tool | None) -> dict[str, str]:
    """The destinations, the subject, and then the start of a few other arguments, each quoted."""
    given = {
        name: values
        for name, value in call.arguments.items()
        if not (tool and tool.is_default(name, value))
        and (values := [leaf for leaf in leaves(value) if leaf not in (None, "")])
    }
    leading = [*tool.destinations, *tool.internal.audited] if tool else []
    shown = {
        name: _listed(given[name], MOST_DESTINATIONS, LONGEST_VALUE)
        for name in leading
        if name in given
    }
    if call.subject and call.subject not in leaves(call.arguments):
        shown["about"] = _listed([call.subject], 1, LONGEST_VALUE)
    for name in [name for name in given if name not in shown][:MOST_DETAILS]:
        shown[_short(name, LONGEST_DETAIL)] = _listed(given[name], MOST_DETAILS, LONGEST_DETAIL)
    return shown


def is_action(call: Call, tool: Tool | None) -> bool:
    """Whether a call was meant to change something. One whose tool is gone may have been."""
    return call.state != CallState.INVALID and not (tool and tool.read_only)


def resources_of(call: Call, tool: Tool | None, of_prompt: Iterable[str] | None) -> frozenset[str]:
    """The resources that a reader needs for a call's line.

    `of_prompt` are those of the call's step, since the arguments may repeat anything in its prompt.
    A call that has no result, such as a denied one, needs what its result would have needed.
    """
    needed = {*(of_prompt or ()), *(call.resources or ())}
    if call.state == CallState.DONE:
        return frozenset(needed)
    if tool is None:
        needed |= {resources.MEMBERS, resources.own_data(call.requester)}
        if call.plugin:
            needed.add(resources.plugin_resource(call.plugin, call.tool))
        if call.connection_id is not None:
            needed.add(resources.through(call.connection_id, resources.MAIL))
        return frozenset(needed)
    if call.connection_id is not None or not (tool.public or tool.guests or tool.internal.local):
        needed.add(resources.through(call.connection_id, tool.resource))
    if tool.is_personal:
        needed.add(resources.own_data(call.requester))
    return frozenset(needed)


def _listed(values: list[object], most: int, longest: int) -> str:
    shown = [
        json.dumps(_short(value, longest) if isinstance(value, str) else value, ensure_ascii=False)
        for value in values[:most]
    ]
    return " ".join(shown) + (f" and {len(values) - most} more" if len(values) > most else "")


def _short(text: str, longest: int) -> str:
    text = " ".join(text[: 4 * longest].split())
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
