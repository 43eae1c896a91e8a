"""Lookups send their arguments out, so private and untrusted content together get no free way out.

A model that has read both may obey the one and spell out the other, in any code. So nothing here
looks for private values: a call is free only if it cannot have come of both.
"""

import dataclasses
import json
from collections.abc import Sequence

from bot.agent.asker import Asker
from bot.agent.preparing import Prepared, prepare
from bot.agent.turn_view import TurnView
from bot.approval import urls
from bot.approval.labels import Label, is_paste, own_words, words_of
from bot.approval.policy import Policy
from bot.chat import links
from bot.model import Answer, Usage
from storage.values import Audience, Decide
from tools import Tool
from tools.interface import leaves

# In one turn. The model's choice among links or words tells a little each time.
MOST_FOUND_LINKS, MOST_IN_OWN_WORDS = 2, 4


async def vet(
    asker: Asker, policy: Policy, view: TurnView, answer: Answer, label: Label, made: list[Prepared]
) -> tuple[Answer, list[Prepared]]:
    """Replaces the lookups that could leak with safer ones, or marks them as needing a yes."""
    judge, held = _Judge(policy, view), []
    for place, new in enumerate(made):
        if judge.is_lookup(new):
            if judge.is_made_up(new):
                made[place] = dataclasses.replace(new, needs_a_yes=True)
            elif not judge.is_free(new, label):
                held.append(new)
    if not held:
        return answer, made
    tools, kept = view.usable(policy.offered(view.seat)), [new for new in made if new not in held]
    for private in _what_to_leave_out(view):
        if second := await asker.ask_without(view, tools, private=private, untrusted=not private):
            spent = (
                a + b
                for a, b in zip(
                    *map(dataclasses.astuple, (answer.usage, second.usage)), strict=True
                )
            )
            answer = dataclasses.replace(answer, usage=Usage(*spent))
            # All of its lookups run, so that the first answer cannot choose among them.
            again = await prepare(view, tools, second.calls)
            if safe := [
                new
                for new in again
                if judge.is_lookup(new) and judge.is_new(new, kept) and not judge.is_made_up(new)
            ]:
                return dataclasses.replace(answer, echo=None), [*kept, *safe]
    return answer, [_in_need_of_a_yes(new) if new in held else new for new in made]


def _what_to_leave_out(view: TurnView) -> list[bool]:
    """True for the private content and False for the untrusted, the likelier to help first."""
    if any(not turn.trusted or is_paste(turn.text) for turn in view.present):
        return [True]
    calls = (call for turn in view.present for call in turn.calls)
    researching = any(c.audience == Audience.PUBLIC and c.brings_untrusted for c in calls)
    return [researching, not researching]


def _in_need_of_a_yes(new: Prepared) -> Prepared:
    assert new.content
    content = dataclasses.replace(new.content, leaks=True)
    return dataclasses.replace(new, needs_a_yes=True, content=content)


class _Judge:
    def __init__(self, policy: Policy, view: TurnView) -> None:
        self._policy, self._view = policy, view
        self._earlier = [
            (tool, call.arguments)
            for turn in view.present
            for call in turn.calls
            if (tool := policy.tools.get(call.tool)) and call.runs
        ]

    def is_lookup(self, new: Prepared) -> bool:
        """Whether it would go out with neither a yes nor a rule."""
        if new.fault or not new.tool or not (new.tool.reads_outside or new.tool.fetches):
            return False
        verdict = self._policy.judge(new.tool, self._view.seat, new.arguments)
        return verdict.decide == Decide.NONE and not verdict.by_rule

    def is_new(self, new: Prepared, beside: Sequence[Prepared]) -> bool:
        made = [*self._earlier, *((other.tool, other.arguments) for other in beside)]
        return (new.tool, new.arguments) not in made

    def is_made_up(self, new: Prepared) -> bool:
        """Whether it fetches a URL that was neither typed nor found."""
        assert new.tool
        keys = self._untyped_links(new.tool, new.arguments)
        return bool(keys and keys - urls.found(self._view.history, keys))

    def is_free(self, new: Prepared, label: Label) -> bool:
        """If so, it counts against the turn's allowance."""
        tool = new.tool
        assert tool
        if tool.fetches and label.private:
            mine = self._untyped_links(tool, new.arguments)
            before = {key for call in self._earlier for key in self._untyped_links(*call)}
            within = mine <= before or len(mine | before) <= MOST_FOUND_LINKS
            free = within and (not label.untrusted or self._has_only_own_words(new))
        elif label.private and label.untrusted:
            lookups = sum(t.reads_outside and not t.fetches for t, _arguments in self._earlier)
            free = lookups < MOST_IN_OWN_WORDS and self._has_only_own_words(new)
        else:
            free = True
        if free:
            self._earlier.append((tool, new.arguments))
        return free

    def _untyped_links(self, tool: Tool, arguments: dict[str, object]) -> set[str]:
        found = tool.destinations_of(arguments) if tool.fetches else []
        # Sayso itself fetches nothing that has no key, but a plugin might.
        keys = {links.key(url) or url for url in found if tool.plugin or links.key(url)}
        return keys and keys - urls.typed(self._view.history, keys)

    def _has_only_own_words(self, new: Prepared) -> bool:
        """Whether each value is a default, a choice, or the person's words in their order."""
        assert new.tool
        said, schemas = own_words(self._view.present), new.tool.parameters.get("properties", {})
        for name, value in new.arguments.items():
            if not isinstance(schema := schemas.get(name), dict):
                return False  # Its very name may carry data.
            is_url = new.tool.fetches and name in new.tool.destinations
            if (
                is_url
                or value in (schema.get("default"), "", [], *schema.get("enum", ())[:10])
                or isinstance(value, bool)
            ):
                continue
            if isinstance(value, int) and 0 <= value <= 20 and not new.tool.plugin:
                continue  # A page's part, or a number of days.
            remaining = iter(said)
            if not all(word in remaining for word in words_of(_written(value))) or not _is_plain(
                value
            ):
                return False
        return True


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_plain(value: object) -> bool:
    """Whether it has no room for a code in its punctuation, spacing or shape."""
    text = " ".join(map(str, leaves(value)))
    return len(text) <= sum(len(word) + 2 for word in words_of(text)) and len(leaves(value)) <= 5
