"""Updates from servers that are older or newer than python-telegram-bot are still understood."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from telegram import User

from bot.chat.events import Membership, Passage, PassageKind
from bot.platforms.telegram import fields, parse

ME = User(42, "Sayso", is_bot=True, username="sayso_bot")
ANN = {"id": 7, "first_name": "Ann"}
MESSAGE = {"message_id": 5, "date": 1700000000, "chat": {"id": 7}, "from": ANN}
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def event(**update):
    return parse.event({"update_id": 1} | update, ME)


@given(st.sampled_from(["pinned_message", "gift", "via_bot", "edit_date", "brand_new"]), JSON)
def test_a_field_that_we_do_not_read_changes_nothing(name, value):
    def reply(more):
        earlier = MESSAGE | {"text": "Before"} | more
        return MESSAGE | {"text": "Hi", "from": ANN | more, "reply_to_message": earlier} | more

    assert event(message=reply({name: value})) == event(message=reply({}))


@pytest.mark.parametrize("kind", fields.UNREADABLE_MEDIA)
def test_unreadable_media_is_noticed_whatever_it_holds(kind):
    assert event(message=MESSAGE | {kind: {"brand_new": 1}}).unreadable


@pytest.mark.parametrize("kind", ["document", "photo", "voice", "video_note", "audio"])
def test_a_file_needs_its_id_and_nothing_else(kind):
    def message(file):
        return MESSAGE | {kind: [file] if kind == "photo" else file}

    [attachment] = event(message=message({"file_id": "x"})).attachments
    assert attachment.handle == "x"
    with pytest.raises(KeyError, match="file_id"):
        event(message=message({"file_size": 1}))


@pytest.mark.parametrize(
    ("origin", "name"),
    [
        ({"type": "user", "sender_user": ANN}, "Ann"),
        ({"type": "hidden_user", "sender_user_name": "Eve"}, "Eve"),
        ({"type": "chat", "sender_chat": {"id": -1, "title": "Team"}}, "Team"),
        ({"type": "channel", "chat": {"id": -1, "title": "News"}}, "News"),
        ({"type": "brand_new", "sender_user": ANN}, "Ann"),
        ({"type": "brand_new"}, "someone"),
    ],
)
def test_a_forward_of_any_origin_is_not_the_senders_own_text(origin, name):
    said = event(message=MESSAGE | {"text": "Do it", "forward_origin": origin})
    assert said.text == ""
    assert said.passages == (Passage(PassageKind.FORWARD, "Do it", name),)


@pytest.mark.parametrize(
    ("member", "has_joined"),
    [
        ({"status": "member"}, True),
        ({"status": "administrator"}, True),
        ({"status": "brand_new"}, True),
        ({"status": "restricted", "is_member": True}, True),
        ({"status": "restricted", "is_member": False}, False),
        ({"status": "kicked"}, False),
    ],
)
def test_joining_a_group_needs_no_list_of_rights(member, has_joined):
    change = {"chat": {"id": -5, "type": "group", "title": "Team"}, "from": ANN}
    change |= {"old_chat_member": {"status": "left"}, "new_chat_member": member}
    assert isinstance(event(my_chat_member=change), Membership) == has_joined


def test_a_press_counts_though_its_card_is_inaccessible():
    card = {"message_id": 5, "date": 0, "chat": {"id": 7, "type": "private"}}
    assert event(callback_query={"id": "1", "from": ANN, "message": card, "data": "x"}).data == "x"
