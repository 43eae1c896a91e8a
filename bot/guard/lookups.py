"""Lookups send their arguments out, so private and untrusted content together get no free way out.

A model that has read both may obey the one and spell out the other, in any code. So nothing here
looks for private values: a call is free only if it cannot have come of both.
"""

import dataclasses
from collections.abc import Sequence

from bot.agent.ask import Asker
from bot.agent.preparing import Prepared, prepare
from bot.agent.turn_view import TurnView
from bot.approval.policy import Policy
from bot.chat import urls as links
from bot.guard import known_urls
from bot.guard.labels import Label, is_paste, typed_part, words_of
from bot.model import Answer
from storage.values import Audience, Decide
from tools import Tool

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
            answer = dataclasses.replace(answer, usage=answer.usage + second.usage)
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
        return bool(keys and keys - known_urls.found(self._view.history, keys))

    def is_free(self, new: Prepared, label: Label) -> bool:
        """If so, it counts against the turn's allowance."""
        tool = new.tool
        assert tool
        if tool.fetches and label.private:
            # Each fetch counts, since two links taken by turns can spell anything.
            mine = self._untyped_links(tool, new.arguments)
            before = sum(len(self._untyped_links(*call)) for call in self._earlier)
            # With nobody there, even that little could be told again in every run.
            unwatched = self._view.turn.unattended and label.untrusted and label.sources
            within = not mine or (before + len(mine) <= MOST_FOUND_LINKS and not unwatched)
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
        # Sayso itself sends no fragment, and fetches nothing that has no key. A plugin might.
        found = found if tool.plugin else [url.partition("#")[0] for url in found]
        keys = {links.key(url) or url for url in found if tool.plugin or links.key(url)}
        return keys and keys - known_urls.typed(self._view.history, keys)

    def _has_only_own_words(self, new: Prepared) -> bool:
        """Whether each value is a default or the person's words. An option can spell a digit."""
        tool = new.tool
        assert tool
        said = " ".join(typed_part(turn.text) for turn in self._view.present)
        if tool.fetches and not tool.plugin:
            return True  # Sayso sends the URL and nothing else.
        for name, value in new.arguments.items():
            if not isinstance(schema := tool.parameters.get("properties", {}).get(name), dict):
                return False  # Its very name may carry data.
            is_url = tool.fetches and name in tool.destinations
            if not (is_url or value in (schema.get("default"), "", []) or _is_from(said, value)):
                return False
        return True


def _is_from(said: str, value: object) -> bool:
    """Whether it is words of `said` in their order, with no code in capitals or punctuation."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int | float) and item != "" for item in items):
        return False
    text, remaining = " ".join(map(str, items)), iter(words_of(said))
    if not (words := words_of(text)) or not all(word in remaining for word in words):
        return False
    pieces = text.split(", ") if ", " in text else text.split(" ")
    forms = said, said.lower(), said.title()
    return any(
        all(piece in form and words_of(piece) for piece in pieces) or text in form for form in forms
    )
