"""Conversations with a process of Sayso's on a real Synapse, with real kills."""

import asyncio
import io

import nio
import pytest

from bot.platforms.matrix.rooms import ENCRYPTION
from tests.doubles.model import call, mail, say
from tests.servers import synapse
from tests.servers.synapse import PASSWORD, Account, Relay, as_edited

pytestmark = pytest.mark.own_store


async def until(found):
    async with asyncio.timeout(90):
        while not (result := await value if asyncio.iscoroutine(value := found()) else value):
            await asyncio.sleep(0.05)
    return result


class Scene:
    """Sayso's account, and its admin Ann in a room with it."""

    def __init__(self, world):
        self.world, self.relay = world, Relay()
        self.bot, self.ann = Account("sayso"), Account("ann")

    async def start(self):
        self.relay.since = None
        await self.world.spawn("run")
        await until(lambda: self.relay.since)

    async def open_room(self, **options):
        self.room = self.ann.make_room(self.bot, is_direct=True, **options)
        await until(lambda: self.bot.id in self.ann.members(self.room))

    async def read(self):
        return self.ann.read(self.room, self.bot)

    async def sees(self, words):
        """The ids of Sayso's messages that hold the words, once there is one."""

        async def found():
            return [key for key, content in (await self.read()).items() if words in content["body"]]

        return await until(found)


class EncryptedScene(Scene):
    """Ann's app is nio's own client."""

    async def open_room(self):
        store = str(self.world.home)
        self.app = nio.AsyncClient(synapse.url(), self.ann.id, self.ann.device, store)
        self.app.restore_login(self.ann.id, self.ann.device, self.ann.token)
        await self.app.keys_upload()
        await super().open_room(initial_state=[ENCRYPTION])

    async def say(self, text, **more):
        await self.app.sync()
        content = {"msgtype": "m.text", "body": text} | more
        sent = await self.app.room_send(
            self.room, "m.room.message", content, ignore_unverified_devices=True
        )
        return sent.event_id

    async def read(self):
        """Fails on a message of Sayso's that is not encrypted, or that Ann cannot decrypt."""
        events = [e for e in self.ann.events(self.room) if e["sender"] == self.bot.id]
        await self.app.sync()
        sealed = (nio.Event.parse_event(e) for e in events if "state_key" not in e)
        return as_edited(self.app.decrypt_event(event).source for event in sealed)


async def started(scene):
    scene.world.env |= {
        "TELEGRAM_BOT_TOKEN": "",
        "MATRIX_HOMESERVER": await scene.world.serve(scene.relay.app),
        "MATRIX_USER": scene.bot.id,
        "MATRIX_PASSWORD": PASSWORD,
        "SAYSO_ADMINS": f"matrix:{scene.ann.id}",
    }
    await scene.start()
    await scene.open_room()
    return scene


@pytest.fixture
async def plain(world):
    return await started(Scene(world))


@pytest.fixture
async def encrypted(world):
    yield (scene := await started(EncryptedScene(world)))
    await scene.app.close()


async def test_a_card_cut_off_by_a_kill_is_single_and_a_reaction_meanwhile_counts(
    plain, world, model, mails
):
    def reactions():
        events = plain.ann.events(plain.room)
        ours = (e for e in events if (e["type"], e["sender"]) == ("m.reaction", plain.bot.id))
        return [event["content"]["m.relates_to"]["key"] for event in ours]

    model.script(mail(), say("It went."))
    plain.relay.withheld = asyncio.Event()
    plain.ann.say(plain.room, "Mail Kim")
    [card] = await plain.sees("Or react with ✅ or 🚫.")
    await world.kill()
    plain.ann.react(plain.room, card, "✅")
    await plain.start()
    await plain.sees("It went.")
    assert len(mails) == 1
    assert await plain.sees("kim@example.org") == [card]
    await until(lambda: reactions() == ["✅", "🚫"])


async def test_a_chat_that_gains_a_third_person_goes_on_in_a_new_room(plain, model, mails):
    ann, old = plain.ann, plain.room
    model.script(call("set_reminder", text="Pills", at="2090-01-01T08:00Z"), say("It is set."))
    ann.say(old, "Remind me")
    await plain.sees("It is set.")
    model.script(mail(), say("It went."))
    ann.say(old, "Mail Kim")
    await plain.sees("kim@example.org")
    before = await plain.read()

    ann.invite(old, Account("bob"))
    [plain.room] = await until(
        lambda: {*plain.bot.call("GET", "joined_rooms")["joined_rooms"]} - {old}
    )
    await until(lambda: plain.bot.read(plain.room, plain.bot))  # By then, Ann has been invited.
    ann.join(plain.room)
    [card] = await plain.sees("kim@example.org")
    ann.react(plain.room, card, "✅")
    await plain.sees("It went.")
    ann.say(plain.room, "!reminders")
    await plain.sees("Pills")
    assert len(mails) == 1
    assert len(await plain.sees("Whoever joins that room can read its past messages.")) == 1
    assert ann.read(old, plain.bot) == before


async def test_a_threads_reminder_moves_into_the_chat_that_they_already_have(plain, model):
    ann, first = plain.ann, plain.room
    model.script(call("set_reminder", text="Tea", at="2090-01-01T08:00Z"), say("Tea is set."))
    ann.say(first, "Remind me of tea")
    await plain.sees("Tea is set.")
    await plain.open_room()
    root = ann.say(plain.room, "!whoami")
    model.script(call("set_reminder", text="Pills", at="2090-01-02T08:00Z"), say("So are they."))
    ann.say(plain.room, "And pills", **{"m.relates_to": {"rel_type": "m.thread", "event_id": root}})
    await plain.sees("So are they.")

    ann.call("PUT", "rooms", plain.room, "state", "m.room.join_rules", body={"join_rule": "public"})
    plain.room = first
    await plain.sees("is no longer private")
    ann.say(first, "!reminders")
    [listing] = await plain.sees("Pills")
    assert "Tea" in (await plain.read())[listing]["body"]


async def test_what_is_due_waits_until_a_room_can_be_opened(plain, world, model):
    ann, old = plain.ann, plain.room
    model.script(mail())
    ann.say(old, "Mail Kim")
    await plain.sees("kim@example.org")
    plain.relay.bars_new_rooms = True
    ann.invite(old, Account("bob"))
    await until(lambda: any(path.endswith("/createRoom") for path in plain.relay.paths))
    await world.kill()
    await plain.start()
    await plain.open_room()
    assert len(await plain.sees("kim@example.org")) == 1
    assert len(await plain.sees("is no longer private")) == 1


async def test_an_encrypted_conversation_with_a_card_and_a_kill(encrypted, world, model, mails):
    scene, ann, room = encrypted, encrypted.ann, encrypted.room
    model.script(mail(), say("It went."))
    await scene.say("Mail Kim")
    [card] = await scene.sees("Reactions do not count in an encrypted room.")
    ann.react(room, card, "✅")
    ann.say(room, "!approve 1")
    await scene.say("!whoami")
    await scene.sees(ann.id)
    assert not mails

    await world.kill()
    scene.app.invalidate_outbound_session(room)  # Its next key arrives while Sayso is down.
    await scene.say("✅", **{"m.relates_to": {"m.in_reply_to": {"event_id": card}}})
    await scene.start()
    assert len(await scene.sees("It went.")) == 1
    assert await scene.sees("✅ Done") == [card]
    assert len(mails) == 1
    assert sum(path.endswith("/login") for path in scene.relay.paths) == 1


async def test_an_encrypted_file_a_lost_key_and_a_replay(encrypted, model):
    scene, ann, room = encrypted, encrypted.ann, encrypted.room
    model.script(say("I have read it."), say("Still here."))
    stored, key = await scene.app.upload(
        io.BytesIO(b"The code is 4471."), encrypt=True, filesize=17
    )
    file = key | {"url": stored.content_uri}
    sent = await scene.say("Read this", msgtype="m.file", filename="code.txt", file=file)
    await scene.sees("I have read it.")
    assert "The code is 4471." in str(model.last.messages)

    sealed = ann.call("GET", "rooms", room, "event", sent)["content"]
    ann.send(room, sealed | {"session_id": "unknown"}, "m.room.encrypted")
    await scene.sees("I have set it aside.")
    ann.send(room, sealed, "m.room.encrypted")
    await scene.say("Are you there?")
    await scene.sees("Still here.")
    assert str(model.last.messages).count("Read this") == 1


async def test_a_message_is_decrypted_without_its_deprecated_fields(encrypted, model):
    scene = encrypted
    model.script(say("Hello."), say("I can read it."))
    await scene.say("Hello")
    await scene.sees("Hello.")
    content = {"msgtype": "m.text", "body": "Who sent this?"}
    kind, sealed = scene.app.encrypt(scene.room, "m.room.message", content)
    del sealed["sender_key"], sealed["device_id"]
    scene.ann.send(scene.room, sealed, kind)
    await scene.sees("I can read it.")
    assert "Who sent this?" in model.last.text
