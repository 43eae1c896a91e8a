"""A message that format 2 queued keeps its priority, which moves from its JSON to a column."""

import pytest

from tests.storage.old_store import dump, fill
from tests.storage.test_upgrade import open_once, rows_in

pytestmark = pytest.mark.own_store


async def test_a_queued_message_keeps_its_priority_and_its_text(url):
    old = dump(2)
    body = {"spans": [["can_wait", "", "", []]]}
    row = {"chat": old["tables"]["chats"][0]["id"], "topic": "", "at": old["now"]}
    row |= {"is_edit": False, "parts_sent": 0, "in_doubt": False}
    old["tables"]["outbox"] = [
        row | {"id": 1, "body": body | {"can_wait": True}},
        row | {"id": 2, "body": body},
    ]
    fill(url, old, 2)
    await open_once(url)
    found = {row["id"]: (row["can_wait"], row["body"]) for row in rows_in(url)["outbox"]}
    assert found == {1: (True, body), 2: (False, body)}
