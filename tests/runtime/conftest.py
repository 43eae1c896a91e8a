import pytest

from tools.connections.imap import pool


@pytest.fixture
def clients(monkeypatch):
    """Every IMAP client that has logged in."""
    made, log_in = [], pool._connect

    def noted(*given):
        client = log_in(*given)
        made.append(client)
        return client

    monkeypatch.setattr(pool, "_connect", noted)
    return made
