"""The calls that earlier releases stored can be searched and explained."""

import pytest

from tests.doubles.model import call
from tests.storage import test_upgraded_bot
from tests.storage.test_upgrade_from_format_2 import upgraded  # noqa: F401

pytestmark = pytest.mark.own_store
start_on_format_1 = test_upgraded_bot.upgraded


async def test_mail_of_format_2_is_found_and_its_turn_explained(upgraded, admin):  # noqa: F811
    told = (await admin.says("/why")).text
    assert told.startswith("The last turn")
    assert "Tokens" not in told
    found = await admin.gets(call("search_history", query="week kim@"))
    assert 'send_email(to: "kim@example.org", subject: "Week 1", body: "At noon?"): done' in found
    # This one was written with mail in view, and the mailbox is no longer set up.
    assert "Nothing was found" in await admin.gets(call("search_history", query="spy@ send_email"))


async def test_mail_of_format_1_is_found(start_on_format_1, member):
    await start_on_format_1()
    found = await member.gets(call("search_history", query="send_email kim@example.org"))
    assert '"Done", body: "Words that went out"): done' in found
    assert '"Denied", body: "A denied draft"): denied' in found
