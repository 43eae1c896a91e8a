"""What is particular to Matrix, below the seam."""

import asyncio
import json
import re
import stat
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.chat.events import (
    Address,
    Edited,
    Exposed,
    External,
    Garbled,
    Membership,
    Past,
    Reacted,
    Said,
)
from bot.chat.markup import Styled
from bot.chat.messages import Button, Message, Span, Verb
from bot.chat.platform import (
    ChatExposed,
    ChatMoved,
    MessageGone,
    Part,
    Refused,
    RetryAfter,
    Unavailable,
)
from bot.platforms.matrix import send
from bot.platforms.matrix.ids import Chat
from bot.platforms.matrix.platform import Matrix
from bot.platforms.matrix.rooms import ENCRYPTION
from tests.platforms.drivers import Inbox, listening, until
from tests.platforms.matrix_driver import MatrixDriver
from tests.servers.synapse import PASSWORD, Account

HELLO = Part(Styled("Hello."))


@pytest.fixture
async def driver(tmp_path):
    async with (driver := MatrixDriver()).running(tmp_path):
        driver.say("This is from before the first start.")
        await driver.platform.connect()
        yield driver


async def heard(driver, inbox=None):
    """All that has happened in the private room, and in any other up to then."""
    inbox, last = inbox or Inbox(), driver.say("That is all.")
    async with listening(driver.platform, inbox):
        await until(lambda: last in dict(inbox.taken) and not driver.unconfirmed())
    return [event for event_id, event in inbox.taken if event_id != last]


def at(position):
    inbox = Inbox()
    inbox.position = position
    return inbox


def group(driver, *others):
    room = driver.ann.make_room(driver.bot, *others, name="Family")
    for one in (driver.bot, *others):
        one.join(room)
    return room


async def test_a_third_person_makes_the_room_another_chat(driver):
    await driver.platform.send(driver.here, HELLO, "before")
    driver.ann.invite(driver.room, Account("bob"))
    with pytest.raises(ChatExposed):
        await driver.platform.send(driver.here, HELLO, "after")
    driver.say("Who is here?")
    exposed, said = await heard(driver)
    assert exposed == Exposed(driver.here, said.sender, past=Past.READABLE)
    assert said.address.chat == External("matrix", driver.room)
    assert (said.address.is_group, said.addressed) == (True, False)
    assert driver.shown() == "Hello."


def set_state(person, room, kind, **content):
    person.call("PUT", "rooms", room, "state", f"m.room.{kind}", body=content)


def private_address(person, room):
    return Address(External("matrix", f"{person.id}/{room}"), is_group=False)


async def assert_given_up(driver, room):
    """Nothing private goes there, and Ann's private chat is now another room."""
    with pytest.raises(ChatExposed):
        await driver.platform.send(private_address(driver.ann, room), HELLO, "key")
    assert not driver.ann.read(room, driver.bot)
    assert room not in (await driver.platform.private_chat(driver.ann.id)).chat.id


SPACE = [{"type": "m.room_membership", "room_id": "!space:localhost"}]


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("join_rules", {"join_rule": "public"}),
        ("join_rules", {"join_rule": "restricted", "allow": SPACE}),
        ("join_rules", {"join_rule": "knock_restricted", "allow": SPACE}),
        ("join_rules", {"join_rule": "a rule of the future"}),
        ("history_visibility", {"history_visibility": "world_readable"}),
    ],
)
async def test_a_room_that_is_opened_to_others_stops_being_private(driver, kind, content):
    assert await driver.platform.private_chat(driver.ann.id) == driver.here
    set_state(driver.ann, driver.room, kind, **content)
    await assert_given_up(driver, driver.room)
    driver.say("Hello")
    exposed, said = await heard(driver)
    assert (type(exposed), exposed.address) == (Exposed, driver.here)
    assert said.address.is_group


async def test_a_room_in_which_another_has_power_is_not_private(driver):
    levels = driver.ann.call("GET", "rooms", driver.room, "state", "m.room.power_levels")
    levels["users"]["@bob:localhost"] = 50
    set_state(driver.ann, driver.room, "power_levels", **levels)
    await assert_given_up(driver, driver.room)


async def test_a_room_in_which_another_has_been_is_not_private(driver):
    driver.ann.invite(driver.room, bob := Account("bob"))
    bob.join(driver.room)
    bob.call("POST", "rooms", driver.room, "leave", body={})
    await assert_given_up(driver, driver.room)


@pytest.mark.parametrize("opened_by_sayso", [False, True])
async def test_one_person_cannot_hand_their_room_to_another(driver, opened_by_sayso):
    bob = Account("bob")
    driver.ann.call("POST", "rooms", driver.room, "leave", body={})
    if opened_by_sayso:
        bob.join(room := Chat.at(await driver.platform.private_chat(bob.id)).room)
    else:
        driver.bot.join(room := bob.make_room(driver.bot))
    bob.invite(room, driver.ann)
    driver.ann.join(room)
    bob.call("POST", "rooms", room, "leave", body={})
    await assert_given_up(driver, room)


@pytest.mark.parametrize(
    ("at_first", "kind", "past"),
    [
        ("shared", "m.room.message", Past.READABLE),
        ("shared", "m.room.encrypted", Past.ENCRYPTED),
        ("invited", "m.room.message", Past.HIDDEN),
        ("joined", "m.room.message", Past.HIDDEN),
    ],
)
async def test_what_is_told_of_the_past_is_what_a_newcomer_gets(driver, at_first, kind, past):
    ann, bob = driver.ann, Account("bob")
    driver.bot.join(room := ann.make_room(driver.bot))
    set_state(ann, room, "history_visibility", history_visibility=at_first)
    secret = ann.send(room, {"msgtype": "m.text", "body": "A secret"}, kind)
    set_state(ann, room, "history_visibility", history_visibility="joined")
    ann.invite(room, bob)
    bob.join(room)
    with pytest.raises(ChatExposed) as raised:
        await driver.platform.send(private_address(ann, room), HELLO, "key")
    assert raised.value.past == past
    assert (secret in [event["event_id"] for event in bob.events(room)]) == (past != Past.HIDDEN)


async def test_a_chat_of_their_own_replaces_an_invitation_that_they_ignored(driver):
    offered = await driver.platform.private_chat((bob := Account("bob")).id)
    await driver.platform.send(offered, HELLO, "first")
    driver.bot.join(own := bob.make_room(driver.bot))
    with pytest.raises(ChatMoved) as raised:
        await driver.platform.send(offered, HELLO, "second")
    assert raised.value.new == private_address(bob, own).chat


async def test_a_group_of_two_is_nobodys_private_chat(driver):
    inbox = Inbox()
    inbox.groups.append(External("matrix", driver.room))
    driver.say("Hello")
    [said] = await heard(driver, inbox)
    assert said.address.is_group
    opened = await driver.platform.private_chat(driver.ann.id)
    assert driver.room not in opened.chat.id
    assert await driver.platform.private_chat(driver.ann.id) == opened


async def test_it_joins_for_a_member_and_hears_only_what_followed_the_invitation(driver):
    inbox, stranger = Inbox(), Account("eve")
    inbox.accounts.append(driver.ann.id)
    unwelcome, room = stranger.make_room(driver.bot), driver.ann.make_room(stranger, name="Family")
    driver.ann.say(room, "Before")
    driver.ann.invite(room, driver.bot)
    driver.ann.say(room, "After")
    async with listening(driver.platform, inbox):
        await until(lambda: len(inbox.taken) == 2)
    added, said = (event for _, event in inbox.taken)
    assert added == Membership(said.address, said.sender, "Family", inside=True)
    assert said.text == "After"
    assert driver.bot.id not in stranger.members(unwelcome)


async def test_being_removed_is_told(driver):
    inbox, room = Inbox(), group(driver, Account("bob"))
    await heard(driver, inbox)
    driver.ann.call("POST", "rooms", room, "kick", body={"user_id": driver.bot.id})
    left = [event for event in await heard(driver, inbox) if isinstance(event, Membership)][-1]
    assert (left.address.chat.id, left.inside) == (room, False)


async def test_mentions_replies_and_threads(driver):
    ann, room = driver.ann, group(driver, bob := Account("bob"))
    pill = f'<a href="https://matrix.to/#/{driver.bot.id}">Say So</a>: !help'
    ann.say(room, "Say So: !help", formatted_body=pill)
    root = bob.say(room, "The plan")
    reply = {"m.in_reply_to": {"event_id": root}}
    ann.say(room, f"> <{bob.id}> The plan\n\n{driver.bot.id} Why?", **{"m.relates_to": reply})
    thread = {"rel_type": "m.thread", "event_id": root}
    ann.say(room, "And?", **{"m.relates_to": thread, "m.mentions": {"user_ids": [driver.bot.id]}})
    command, aside, asked, threaded = (e for e in await heard(driver) if isinstance(e, Said))
    assert (command.command, aside.addressed) == ("help", False)
    assert (asked.text, asked.addressed, asked.passages[0].text) == ("Why?", True, "The plan")
    assert asked.regarding.account.id == bob.id
    assert (threaded.address.topic, threaded.addressed) == (root, True)
    await driver.platform.send(threaded.address, HELLO, "key")
    [answer] = ann.read(room, driver.bot).values()
    assert answer["m.relates_to"].items() > thread.items()


async def test_people_who_are_picked_from_the_list_reach_a_command_as_ids(driver):
    bo = '<a href="https://matrix.to/#/%40bo%3Ax.org">Bo &amp; Co</a>'
    cy = '<a href="https://matrix.to/#/@cy:x.org">Cy</a>'
    driver.say("！allow Bo & Co, Cy", formatted_body=f"！allow {bo}, {cy}")
    driver.say("!deny ask Cy first", formatted_body=f"!deny ask {cy} first")
    assert [(said.command, said.text) for said in await heard(driver)] == [
        ("allow", "matrix:@bo:x.org matrix:@cy:x.org"),
        ("deny", "ask Cy first"),
    ]


@pytest.mark.parametrize(
    ("verb", "meant"),
    [(Verb.APPROVE, ("deny", "")), (Verb.APPROVE_ALL, ("deny", "all")), (Verb.UNDO, ("", "🚫"))],
)
async def test_a_sign_in_reply_decides_only_a_card(driver, verb, meant):
    part = Part(Styled("Well?"), buttons=[[Button.of("Do it", verb, 1)]])
    sent = await driver.platform.send(driver.here, part, "key")
    driver.say("🚫", **{"m.relates_to": {"m.in_reply_to": {"event_id": sent.id}}})
    inbox = Inbox()
    [said] = await heard(driver, inbox)
    await asyncio.gather(*inbox.tasks)
    assert (said.command, said.text) == meant
    assert said.answers == sent.id


async def test_only_its_author_edits_a_message(driver):
    room = group(driver, bob := Account("bob"))
    original = driver.ann.say(room, "Mail Kim")
    for person, text in [(bob, "Mail Eve"), (driver.ann, "Mail Lee")]:
        edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": original}}
        person.say(
            room, f"* {text}", **edit, **{"m.new_content": {"msgtype": "m.text", "body": text}}
        )
    [edited] = (event.said for event in await heard(driver) if isinstance(event, Edited))
    assert (edited.text, edited.message.id) == ("Mail Lee", original)


async def test_odd_events_stop_nothing(driver):
    driver.say("From a bot", msgtype="m.notice")
    driver.say("No file", msgtype="m.file", info="none")
    said = driver.say("Odd", **{"m.relates_to": "text"})
    for key in ("👍", "✅\ufe0f"):
        driver.ann.react(driver.room, said, key)
    garbled, odd, reacted = await heard(driver)
    assert (garbled, odd.text) == (Garbled(driver.here), "Odd")
    assert isinstance(reacted, Reacted)
    assert (reacted.to, reacted.is_yes) == (said, True)


async def test_a_file_goes_out_and_a_voice_comes_in(driver):
    await driver.platform.send(driver.here, Part(Styled(), file_name="a.ogg", file=b"abc"), "key")
    [sent] = driver.messages()
    driver.say("a.ogg", msgtype="m.audio", url=sent["url"], **{"org.matrix.msc3245.voice": {}})
    [said] = await heard(driver)
    assert (said.text, said.attachments[0].kind) == ("", "voice")
    assert await driver.platform.download(said.attachments[0].handle) == b"abc"


async def test_a_deleted_message_cannot_be_edited(driver):
    sent = await driver.platform.send(driver.here, HELLO, "key")
    await driver.platform.delete(driver.here, sent.id)
    with pytest.raises(MessageGone):
        await driver.platform.edit(driver.here, sent.id, HELLO)


async def test_nothing_is_sent_until_the_servers_wait_is_over(driver):
    driver.relay.refusal = 429, {"retry_after_ms": 600_000}
    for key in ("first", "second"):
        with pytest.raises(RetryAfter):
            await driver.platform.send(driver.here, HELLO, key)
    assert sum("/send/" in path for path in driver.relay.paths) == 1


async def test_the_device_is_private_cross_signed_and_outlives_a_logout(driver, tmp_path):
    def published():
        return driver.ann.call("POST", "keys", "query", body={"device_keys": {me: []}})

    me, inbox = driver.bot.id, Inbox()
    await heard(driver, inbox)
    before = published()
    [(device, keys)] = before["device_keys"][me].items()
    assert set(before["self_signing_keys"][me]["keys"]) < set(keys["signatures"][me])
    files = [tmp_path / "matrix", *(tmp_path / "matrix").iterdir()]
    assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in files} == {0}
    driver.bot.call("POST", "logout", "all", body={})
    driver.platform = Matrix(driver.http, driver.url, me, PASSWORD, tmp_path)
    with pytest.raises(RetryAfter):
        await driver.platform.connect()
    await driver.platform.connect()
    await heard(driver, inbox)
    after = published()["device_keys"][me][device]
    assert (after["keys"], after["signatures"]) == (keys["keys"], keys["signatures"])


async def test_a_lost_folder_is_told_and_a_wrong_password_refused(driver, tmp_path):
    await heard(driver)
    (home := tmp_path / "new").mkdir()
    with pytest.raises(Refused, match="MATRIX_PASSWORD"):
        await Matrix(driver.http, driver.url, driver.bot.id, "wrong", home).connect()
    findings = await Matrix(driver.http, driver.url, driver.bot.id, PASSWORD, home).check()
    assert [finding.verdict for finding in findings] == ["ok", "warning"]


async def test_encrypted_talk_is_read_after_more_keys_than_one_sync_holds(driver, tmp_path):
    inbox, bob = Inbox(), Account("bob")
    await heard(driver, inbox)
    room = bob.make_room(driver.bot, initial_state=[ENCRYPTION])
    driver.bot.join(room)
    (home := tmp_path / "bob").mkdir()
    app = Matrix(driver.http, driver.url, bob.id, PASSWORD, home)
    await app.connect()
    async with listening(app, Inbox()):
        await until(lambda: (home / "matrix/identity.json").exists())
    there = Address(External("matrix", room), is_group=True)
    noise = {"messages": {driver.bot.id: {"*": {}}}}
    for n in range(110):
        bob.call("PUT", "sendToDevice", "m.room.encrypted", str(n), body=noise)
    await app.send(there, Part(Styled(), file_name="a.txt", file=b"abc"), "key")
    async with listening(driver.platform, inbox := at(inbox.position)):
        await until(lambda: inbox.taken)
    [(_, said)] = inbox.taken
    assert await driver.platform.download(said.attachments[0].handle) == b"abc"
    assert "key" in json.loads(said.attachments[0].handle)


async def test_a_token_that_the_server_refuses_is_replaced(driver):
    inbox = at(json.dumps([driver.bot.id, "nonsense", "nonsense"]))
    with pytest.raises(Unavailable):
        await driver.platform.listen(inbox)
    assert await heard(driver, inbox) == []


def test_only_a_mention_alerts_anybody():
    spans = [Span("!ban @room [Bob](https://matrix.to/#/@bob:x.org) <b>", "markdown")]
    [part] = send.split(Message([*spans, Span("Ann", "mention", "@ann:x.org")]))
    content = send.text_content(part.whole)
    assert content["m.mentions"] == {"user_ids": ["@ann:x.org"]}
    assert re.findall('href="(.*?)"', content["formatted_body"]) == [
        "https://matrix.to/#/@ann:x.org"
    ]
    assert "&lt;b&gt;" in content["formatted_body"]
    assert not content["body"].startswith("!")


PIECES = st.sampled_from(
    ["**", "`", "\n", "\n> ", "```\n", "<b>", "&", " ", "a", "😀" * 900, "\1" * 900]
)


@given(st.lists(PIECES, max_size=30).map("".join))
def test_every_part_fits_and_its_html_says_what_its_text_does(text):
    for part in send.split(Message([Span(text, "markdown")])):
        content = send.text_content(part.whole)
        assert len(json.dumps(content)) <= send.BODY_BYTES
        bare = re.sub("<[^>]*>", "", content["formatted_body"].replace("<br>", "\n"))
        assert unescape(bare) == content["body"]


async def test_a_mention_that_is_a_markdown_link_counts_as_a_name(driver):
    room, sayso = group(driver, Account("bob")), f"[Say So](https://matrix.to/#/{driver.bot.id})"
    bo = r"[Bo\_B [away]](https://matrix.to/#/%40bo%3Ax.org?via=x.org)"
    for text in (f"{sayso}: !allow {bo}", f"{sayso} Ask {bo} about [this](https://a.org)"):
        driver.ann.say(room, text)
    said = [event for event in await heard(driver) if isinstance(event, Said)]
    assert [(one.addressed, one.command, one.text) for one in said] == [
        (True, "allow", "matrix:@bo:x.org"),
        (True, "", "Ask Bo_B [away] about [this](https://a.org)"),
    ]


async def test_one_person_s_ciphertext_is_not_read_as_another_s(driver, tmp_path):
    inbox, bob = Inbox(), Account("bob")
    await heard(driver, inbox)
    room = bob.make_room(driver.bot, driver.ann, initial_state=[ENCRYPTION])
    for one in (driver.bot, driver.ann):
        one.join(room)
    (home := tmp_path / "bob").mkdir()
    app = Matrix(driver.http, driver.url, bob.id, PASSWORD, home)
    await app.connect()
    async with listening(app, Inbox()):
        await until(lambda: (home / "matrix/identity.json").exists())
    there = Address(External("matrix", room), is_group=True)
    sent = await app.send(there, HELLO, "key")
    sealed = bob.call("GET", "rooms", room, "event", sent.id)["content"]
    bob.call("PUT", "rooms", room, "redact", sent.id, "once", body={})
    driver.ann.send(room, sealed, "m.room.encrypted")
    bare = {name: value for name, value in sealed.items() if name != "sender_key"}
    driver.ann.send(room, bare, "m.room.encrypted")
    await app.send(there, Part(Styled("That is all.")), "last")
    async with listening(driver.platform, inbox := at(inbox.position)):
        await until(lambda: any(isinstance(event, Said) for _, event in inbox.taken))
    *before, last = (event for _, event in inbox.taken)
    assert {type(event) for event in before} - {Membership} == {Garbled}
    assert (last.sender.account.id, last.text) == (bob.id, "That is all.")
