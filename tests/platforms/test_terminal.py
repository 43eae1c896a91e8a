"""`sayso chat` on a real terminal."""

import asyncio
import contextlib
import os
import pty
import stat
import sys

import pytest

from bot.chat.events import AttachmentKind
from bot.chat.platform import Refused
from bot.platforms.terminal.uploads import Uploads
from tests.doubles.model import mail, never, say, together
from tests.world import until


class Screen:
    def __init__(self, descriptor):
        self._descriptor, self._unread = descriptor, b""

    def read(self):
        with contextlib.suppress(OSError):  # The program has left.
            self._unread += os.read(self._descriptor, 65536)

    def type(self, keys):
        os.write(self._descriptor, keys.encode())

    async def shows(self, *texts):
        for text in map(str.encode, texts):
            await until(lambda text=text: text in self._unread, 60)
            self._unread = self._unread.partition(text)[2]


@pytest.fixture
async def screen(world):
    ours, theirs = pty.openpty()
    env = os.environ | world.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    env |= {"COLUMNS": "80", "LINES": "24"}
    command = sys.executable, "-m", "bot", "chat"
    process = await asyncio.create_subprocess_exec(
        *command, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    screen = Screen(ours)
    screen.process = process
    asyncio.get_running_loop().add_reader(ours, screen.read)
    try:
        await screen.shows("You>")
        yield screen
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def test_a_paste_is_one_turn_which_is_recalled_until_it_is_forgotten(world, model, screen):
    model.script(say("First."), say("Second."), say("Third."))
    screen.type("\x1b[200~plum\rpear\x1b[201~\r")
    await screen.shows("First.", "You>")
    assert "plum\npear" in model.last.asked
    screen.type("\x1b[Ax\x7fs\r")
    await screen.shows("Second.", "You>")
    assert "plum\npears" in model.last.asked
    history = world.home / "chat-history"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    screen.type("/forget\r")
    await screen.shows("Approve?")
    screen.type("y\r")
    await screen.shows("is erased", "You>")
    screen.type("\x1b[A\x1b[A\x1b[Afig\r")
    await screen.shows("Third.", "You>")
    assert "plum" not in model.last.text
    assert "plum" not in history.read_text()
    screen.type("\x04")
    assert await asyncio.wait_for(screen.process.wait(), 60) == 0


async def test_an_answer_streams_and_ctrl_c_stops_only_the_turn(world, model, screen, tmp_path):
    model.script(say("Once upon a time " * 5000, pause=0.05), never, say("Read."))
    for _turn in ("that is being written", "that has not begun"):
        asked = len(model.requests)
        screen.type("Tell a story\r")
        await until(lambda asked=asked: len(model.requests) > asked, 60)
        if not asked:
            await screen.shows("Once")
        screen.type("\x03")
        await screen.shows("Stopped.", "You>")
    (tmp_path / "my notes.txt").write_text("The key is under the mat.")
    screen.type(f"/file '{tmp_path}/my notes.txt' What's this?\r")
    await screen.shows("Read.")
    assert "under the mat" in model.last.text
    assert "What's this?" in model.last.text


async def test_a_yes_typed_before_the_card_does_not_approve_it(model, screen, mails):
    model.script(mail())
    screen.type("Mail Kim\ry\r")
    await screen.shows("Approve?")
    screen.type("n\r")
    await screen.shows("Denied")
    assert not mails


async def test_only_a_named_file_of_a_fit_size_is_sent(tmp_path):
    (photo := tmp_path / "a b.png").write_bytes(b"12345")
    uploads = Uploads(5)
    attachment, words = uploads.offer(f"{tmp_path}/a\\ b.png")
    assert (attachment.kind, words) == (AttachmentKind.PHOTO, "")
    assert await uploads.read(attachment.handle) == b"12345"
    with pytest.raises(Refused, match="again"):
        await uploads.read(str(photo))
    for typed, said in [("", "Write"), ("'a", "quotation"), (str(tmp_path), "no file")]:
        with pytest.raises(Refused, match=said):
            uploads.offer(typed)
    with pytest.raises(Refused, match="larger"):
        Uploads(4).offer(f"'{photo}'")


@pytest.mark.own_store
async def test_an_ascii_locale_stops_no_other_character(world, model):
    (world.home / ".env").write_text("SAYSO_SYSTEM_PROMPT=Sé 友好\n", encoding="utf-8")
    model.script(say("你好"))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    code, output = await world.command(
        "chat", typed="Olá\n", SAYSO_MAIL_FROM="Zoë <zoe@example.com>", **ascii_only
    )
    assert (code, "你好" in output) == (0, True), output
    assert model.last.system.startswith("Sé 友好")
    assert model.last.words[-1].startswith("Olá")


@pytest.mark.own_store
async def test_a_card_is_decided_by_y_and_one_for_many_by_its_command(model, screen, mails):
    many = together(*(mail(subject=str(number)) for number in range(4)))
    model.script(many, say("Four went."), mail(), say("One went."))
    screen.type("Mail them\r")
    await screen.shows("Approve all 4: /approve all 1", "You>")
    screen.type("/approve all 1\r")
    await screen.shows("Four went.", "You>")
    screen.type("Mail Kim\r")
    await screen.shows("Approve?")
    screen.type("y\r")
    await screen.shows("One went.")
    assert len(mails) == 5
