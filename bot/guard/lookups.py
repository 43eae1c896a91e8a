"""Keeps private data from leaving in a lookup, such as a web search or the fetch of a page.

A lookup needs no yes, but sends its arguments out. A model that has read both private and untrusted
content may obey the one and spell out the other, in any code. So nothing here looks for private
values: a lookup is free only if it cannot have come of both.
"""

from collections.abc import Mapping

from bot.chat import urls
from bot.guard import known_urls
from bot.guard.history import History
from bot.guard.labels import Label, is_paste, typed_part, words_of
from tools import Tool
from tools.interface import Arguments

# Each choice among links or words tells an observer a little, so a turn gets only so many.
MOST_FOUND_LINKS = 2
MOST_IN_OWN_WORDS = 4


def what_to_leave_out(history: History) -> list[Label]:
    """The kinds of content to ask the model again without, the likelier to help first."""
    private, untrusted = Label(private=True), Label(untrusted=True)
    if any(not turn.trusted or is_paste(turn.text) for turn in history.present):
        return [private]  # The message itself is untrusted, and cannot be left out.
    steps = (step for turn in history.turns for step in turn.steps)
    if not any(c.is_public and (c.brings_untrusted or s.untrusted) for s in steps for c in s.calls):
        # All that is untrusted is private too, as mail is. A prompt without private content would
        # then hold nothing that this one lacks, so it is not worth a second call to the model.
        return [untrusted]
    calls = (call for turn in history.present for call in turn.calls)
    is_researching = any(call.is_public and call.brings_untrusted for call in calls)
    return [private, untrusted] if is_researching else [untrusted, private]


class Allowance:
    """Judges the lookups of one answer, and counts them together with the turn's earlier ones."""

    def __init__(self, history: History, tools: Mapping[str, Tool]) -> None:
        self._history = history
        self._made = [
            (tool, call.arguments)
            for turn in history.present
            for call in turn.calls
            if (tool := tools.get(call.tool)) and call.runs
        ]

    def was_made(self, tool: Tool, arguments: Arguments) -> bool:
        return (tool, arguments) in self._made

    def is_made_up(self, tool: Tool, arguments: Arguments) -> bool:
        """Whether the call fetches a URL that was neither typed nor found."""
        keys = self._untyped_links(tool, arguments)
        return bool(keys and keys - known_urls.found(self._history.turns, keys))

    def take(self, tool: Tool, arguments: Arguments, label: Label) -> bool:
        """Whether a lookup from a prompt with this label may run. If so, it is counted."""
        if tool.fetches and label.private:
            is_free = self._has_links_left(tool, arguments, label) and (
                not label.untrusted or self._has_only_own_words(tool, arguments)
            )
        elif label.private and label.untrusted:
            count = sum(one.reads_outside and not one.fetches for one, _arguments in self._made)
            is_free = count < MOST_IN_OWN_WORDS and self._has_only_own_words(tool, arguments)
        else:
            is_free = True
        if is_free:
            self._made.append((tool, arguments))
        return is_free

    def _has_links_left(self, tool: Tool, arguments: Arguments, label: Label) -> bool:
        """Repeated fetches count too, since two links taken by turns can spell anything."""
        if not (wanted := self._untyped_links(tool, arguments)):
            return True
        if self._history.turn.unattended and label.untrusted and label.sources:
            return False  # With nobody there, a little more could be told in every run.
        used = sum(len(self._untyped_links(*call)) for call in self._made)
        return used + len(wanted) <= MOST_FOUND_LINKS

    def _untyped_links(self, tool: Tool, arguments: Arguments) -> set[str]:
        """The keys of the URLs that the call fetches and that no person typed."""
        fetched = tool.destinations_of(arguments) if tool.fetches else []
        if tool.plugin:
            keys = {urls.key(url) or url for url in fetched}
        else:  # Sayso itself sends no fragment, and fetches nothing that is not a proper URL.
            keys = {key for url in fetched if (key := urls.key(url.partition("#")[0]))}
        turns = self._history.turns
        if self._history.is_scripted:  # Its links are counted, like those that a page offers.
            turns = [turn for turn in turns if turn.trusted]
        return keys - known_urls.typed(turns, keys) if keys and turns else keys

    def _has_only_own_words(self, tool: Tool, arguments: Arguments) -> bool:
        """Whether each value is a default or the person's words. Even an enum's value can leak."""
        if tool.fetches and not tool.plugin:
            return True  # Sayso sends the URL and nothing else.
        typed = [] if self._history.is_scripted else self._history.present
        said = " ".join(typed_part(turn.text) for turn in typed)
        for name, value in arguments.items():
            if not isinstance(schema := tool.parameters.get("properties", {}).get(name), dict):
                return False  # The name of an undeclared argument could itself carry data.
            is_url = tool.fetches and name in tool.destinations
            if not (is_url or value in (schema.get("default"), "", []) or _is_from(said, value)):
                return False
        return True


def _is_from(said: str, value: object) -> bool:
    """Whether a value is words of `said`, in their order and spelt as they were.

    The spelling matters because capitals and punctuation could carry a code.
    """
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
