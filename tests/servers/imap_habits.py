"""Gives a real IMAP server the habits of hosted providers, by changing what it is asked."""

from imapclient import IMAPClient

WORDED = {"FROM": 1, "TO": 1, "CC": 1, "SUBJECT": 1, "BODY": 1, "TEXT": 1, "HEADER": 2}


def qq(keys):
    """Finds every mail, whatever the words."""
    rest, kept = iter(keys), []
    for key in rest:
        ignored = [next(rest) for _ in range(WORDED.get(key, 0))]
        kept.append("ALL" if ignored else key)
    return kept


def netease(keys):
    """Finds nothing by words."""
    return [*keys, "NOT", "ALL"] if WORDED.keys() & set(keys) else keys


def yahoo(keys):
    """Fails at a search by header."""
    if "HEADER" in keys:
        raise IMAPClient.Error("SEARCH failed: [SERVERBUG] Server error")
    return keys


def refusing(keys):
    """Fails at any search for words."""
    if WORDED.keys() & set(keys):
        raise IMAPClient.Error("SEARCH failed: Unsupported")
    return keys


def adopt(monkeypatch, habit):
    search = IMAPClient.search

    def changed(client, criteria=("ALL",), charset=None):
        return search(client, habit(list(criteria)), charset)

    monkeypatch.setattr(IMAPClient, "search", changed)
