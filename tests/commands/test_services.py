"""The services work without a chat message, and check the rights of whoever calls them."""

import pytest

from bot.services import access, audit_report, groups, invites, pause_switch, privacy
from bot.services.errors import Refusal
from storage import audit, chats, conversations, people
from storage.ids import External, Place
from storage.values import DetailKind, Role
from tests.doubles.model import mail


def conversation_of(db, person_id):
    return conversations.find(db, Place(chats.private(db, person_id).id))


FOR_ADMINS = {
    "set_role": lambda db, by: access.set_role(db, people.get(db, 12), Role.BLOCKED, by),
    "invite": lambda db, by: invites.create(db, by, External("telegram", str(by.id)), 1),
    "pause": pause_switch.pause,
    "listen": lambda db, by: groups.set_listening(db, conversation_of(db, 1), True, by),
    "erase": lambda db, by: privacy.erase(db, conversation_of(db, 1), by),
}


@pytest.mark.parametrize("action", FOR_ADMINS.values(), ids=FOR_ADMINS)
async def test_an_admin_may_do_what_a_member_is_refused(bot, admin, member, action):
    await admin.says("Hello")

    def act(db, person_id):
        action(db, people.get(db, person_id))

    with pytest.raises(Refusal, match="An admin must decide"):
        await bot.app.store.write(act, member.id)
    assert await bot.audited() == []
    await bot.app.store.write(act, admin.id)
    assert [row.actor for row in await bot.audited()] == [admin.id]


def test_every_kind_of_detail_is_translated_from_the_words_that_are_stored():
    assert set(audit.ENGLISH) == set(DetailKind)
    assert audit_report.DETAILS == audit.ENGLISH


async def test_a_detail_is_stored_in_english_and_shown_in_the_readers_language(bot, admin):
    await admin.says("/invite 3")
    assert [row.detail for row in await bot.audited()] == ["invitation 1, for 3"]
    await admin.says("/language es")
    assert "invitación 1, plazas: 3" in (await admin.says("/audit")).text


async def test_erasing_a_conversation_removes_the_values_of_its_details(bot, model, admin):
    model.script(mail())
    await admin.says("Mail Kim")
    await admin.says("/deny 1 It is a secret")
    (before,) = await bot.app.store.read(audit.rows, [2])
    assert before.detail_values == ["It is a secret"]
    await admin.says("/forget")
    await admin.says("/forget yes")
    (after,) = await bot.app.store.read(audit.rows, [2])
    assert (after.detail, after.detail_kind, after.detail_values) == ("", None, None)
