"""Turns text into the terms by which it is found. Documents and queries are treated alike.

A change here must come with a migration that has every stored passage indexed again.
"""

import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator

import regex

REUSABLE = True  # See `worker.run`.
PREFIX = 5  # In most languages, the forms of a word share this many first letters.
LONGEST_TERM = 64

# These scripts put no spaces between words, or, in Korean, none before a word's particles.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+"
_TOKEN = regex.compile(rf"(?V1)({_UNSPACED}+)|{_WORD}(?:[\p{{Pd}}_./]{_WORD})*")
_MARKABLE = regex.compile(rf"(?V1){_UNSPACED}|{_WORD}")
_LETTERS_OR_DIGITS = regex.compile(r"[\p{L}\p{M}]+|\p{N}+")
_INVISIBLE = regex.compile(r"\p{Cf}")  # Such as a soft hyphen.
_CYRILLIC = regex.compile(r"\p{Cyrillic}")
_ACCENTS = regex.compile(r"[\u0300-\u036f]")


def terms_of(text: str) -> Iterator[str]:
    """Yield a text's terms in order, with repeats."""
    folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
    for token in _TOKEN.finditer(folded):
        if unspaced := token[1]:
            yield from unspaced
            yield from map("".join, itertools.pairwise(unspaced))
        else:
            yield from _terms_of_word(token[0][: 4 * LONGEST_TERM])


def marked(text: str, query: str) -> Iterator[tuple[str, bool]]:
    """Cut a text into parts, and tell of each whether it is a word that the query finds."""
    wanted, end = set(terms_of(query)), 0
    # Finding a word's stem is slow, so only words that begin like a term are tried.
    starts = {term[:2] for term in wanted}
    for word in _MARKABLE.finditer(text):
        if word[0][:2].casefold() in starts and not wanted.isdisjoint(terms_of(word[0])):
            yield text[end : word.start()], False
            yield word[0], True
            end = word.end()
    yield text[end:], False


def count_terms(texts: list[str]) -> list[dict[str, int]]:
    """Return how often each term occurs in each text. It runs in a worker."""
    return [dict(Counter(terms_of(text))) for text in texts]


def warm_up() -> None:
    """Load the stemmers."""
    count_terms(["words слова"])


@functools.lru_cache(maxsize=4096)
def _terms_of_word(word: str) -> tuple[str, ...]:
    """Return the stems of a word's parts. A code such as PX-4821 is also one term, px4821."""
    parts = _LETTERS_OR_DIGITS.findall(word)
    terms = ["".join(parts)] if len(parts) > 1 else []
    for part in parts:
        if part[0].isnumeric():
            terms.append(part)
        elif stem := _stem(part):
            terms += [stem[:PREFIX], stem]
    return tuple(dict.fromkeys(term[:LONGEST_TERM] for term in terms))


def _stem(word: str) -> str:
    import snowballstemmer

    if _CYRILLIC.match(word):
        return str(snowballstemmer.stemmer("russian").stemWord(_ACCENTS.sub("", word)))
    plain = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return str(snowballstemmer.stemmer("english").stemWord(plain))
