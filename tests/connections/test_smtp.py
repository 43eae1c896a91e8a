"""The mail tool against real SMTP servers: what arrives, when, and how often."""

import asyncio
import email.header
import random
from types import SimpleNamespace

import pytest
from aiosmtpd.smtp import SMTP
from yarl import URL

from tests.doubles.services import Mailbox
from tools import Context, OutcomeUnknown, ToolError
from tools.builtin.mail.send import mail_tool
from tools.connections import smtp
from tools.connections.login import Login
from tools.connections.pool import Backends, Pool


class Server(Mailbox):
    """`faults` lists what goes wrong next, as (step, reply). With no reply it hangs up."""

    def __init__(self):
        super().__init__()
        self.faults, self.steps, self.open = [], [], set()
        self.limit, self.peak = 100, 0
        self.stuck, self.released, self.crowded = asyncio.Event(), asyncio.Event(), asyncio.Queue()

    def fault(self, step, session):
        self.steps.append(step)
        if not self.faults or self.faults[0][0] != step:
            return None
        if not (reply := self.faults.pop(0)[1]):
            session.transport.close()
        return reply or "421 Gone"

    async def handle_MAIL(self, server, session, envelope, address, options):
        if len(self.open) > self.limit:
            self.crowded.put_nowait(address)
            return "432 Too many connections"
        if reply := self.fault("MAIL", server):
            return reply
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == "busy@example.org":
            return "450 Mailbox busy"
        reply = self.fault("RCPT", server)
        return reply or await super().handle_RCPT(server, session, envelope, address, options)

    async def handle_DATA(self, server, session, envelope):
        self.steps.append("DATA")
        self.raw = envelope.content
        if envelope.rcpt_tos == ["slow@example.org"]:
            self.stuck.set()
            await self.released.wait()
        return await super().handle_DATA(server, session, envelope)

    async def mark(self, trace=""):
        self.steps.append("mark")

    async def done(self, result):
        self.open_when_done = len(self.open)

    async def send(self, to="kim@example.org", files=None, **changes):
        async def read(*query):
            return files or {}

        context = Context(
            None, 1, SimpleNamespace(read=read), on_point_of_no_return=self.mark, on_done=self.done
        )
        mail = {"to": to, "subject": "Hi", "body": "Hello", "attachments": list(files or ())}
        return await self.tool.run(context, self.tool.validate(mail | changes))


class Session(SMTP):
    async def _handle_client(self):
        server = self.event_handler
        server.open.add(self)
        server.peak = max(server.peak, len(server.open))
        if reply := server.fault("greeting", self):
            await self.push(reply)
            self.transport.close()
        else:
            await super()._handle_client()

    def connection_lost(self, error):
        self.event_handler.open.discard(self)
        super().connection_lost(error)

    async def smtp_QUIT(self, argument):
        self.event_handler.open.discard(self)
        await super().smtp_QUIT(argument)


def tool_for(login, sender_line):
    main = Backends(None, sender_line, None, smtp.SmtpSender(login), None, None)
    return mail_tool(Pool(main, None, None))


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setattr(smtp, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr(smtp, "CROWDED_PAUSE", 0)
    monkeypatch.setattr(smtp, "TURN_SECONDS", 300)
    server = Server()
    listener = await asyncio.get_running_loop().create_server(
        lambda: Session(server, hostname="test", enable_SMTPUTF8=True, timeout=3600), "127.0.0.1", 0
    )
    url = URL(f"smtp://127.0.0.1:{listener.sockets[0].getsockname()[1]}")
    server.login = Login("SAYSO_SMTP_URL", url)
    server.tool = tool_for(server.login, "bot@example.com")
    yield server
    listener.close()


WORDS = ["Приглашение", "на", "你好", "Grüße", "مرحبا", "🙂", "plain", "a-b", "x" * 90, "я" * 50]
MARKS = [" "] * 8 + ["  ", "", ".", ",", ";", "_", "=", "%41", "'", "(", "\u00a0"]


def text(dice, extra=()):
    words = dice.choice([WORDS, WORDS[6:8], WORDS[:2]])
    marks = dice.choice([[*MARKS, *extra], [" "]])
    pieces = [dice.choice(kind) for _ in range(dice.randint(1, 14)) for kind in (marks, words)]
    return "".join([*pieces, dice.choice(marks)][dice.randint(0, 1) : dice.choice([-1, None])])


async def test_every_text_arrives_as_it_was_shown(server):
    dice = random.Random(1)
    for _ in range(150):
        name = text(dice).replace("\u00a0", " ")[:60]
        subject = text(dice, ["\t", '"', "\\"])
        file = text(dice, ['"', "\\", "=?utf-8?q?a?="])
        body = text(dice, ["\n", " \n", "\n.\n", "\nFrom ", "\t", "\x0c", "\x85", "\u2028"]) + "!"
        to = dice.choice(["kim@example.org", "用户@example.org"])
        server.tool = tool_for(server.login, f'"{name}" <bot@example.com>')
        await server.send(to, {file: b"\0\n"}, subject=subject, body=body)
        mail = server.mails.pop()
        (attachment,) = mail.iter_attachments()
        assert mail["Subject"] == subject
        assert attachment["Content-Disposition"].params["filename"] == file
        assert attachment.get_content() == b"\0\n"
        assert mail.get_body(["plain"]).get_content().replace("\r\n", "\n") == body + "\n"
        assert mail["From"].addresses[0].display_name.split() == name.split()
        # The address parser joins a name's doubled spaces, and the older decoder does not.
        phrase = dict(mail.raw_items())["From"].removesuffix(" <bot@example.com>").strip('"')
        assert str(email.header.make_header(email.header.decode_header(phrase))) == name
        assert server.raw.isascii() == to.isascii()
        lines = server.raw.splitlines()
        assert all(len(line) <= 78 for line in lines if not line.startswith(b"From:"))


@pytest.mark.parametrize("step", ["greeting", "MAIL", "RCPT"])
@pytest.mark.parametrize("reply", ["421 Closing", "451 Later", ""])
async def test_a_passing_refusal_is_tried_again(server, step, reply):
    server.faults = [(step, reply)] * 2
    await server.send()
    assert len(server.mails) == 1
    assert server.steps.index("mark") == len(server.steps) - 2


@pytest.mark.parametrize("step", ["greeting", "MAIL", "RCPT"])
@pytest.mark.parametrize(("reply", "tries"), [("451 Later", 3), ("554 Never", 1)])
async def test_a_lasting_refusal_fails_before_the_mark(server, step, reply, tries):
    server.faults = [(step, reply)] * 9
    with pytest.raises(ToolError, match=reply[4:]):
        await server.send()
    assert server.steps.count("greeting") == tries
    assert "mark" not in server.steps


async def test_a_recipient_who_stays_busy_is_left_out_in_the_end(server):
    result = await server.send(["kim@example.org", "busy@example.org"])
    assert [mail.recipients for mail in server.mails] == [["kim@example.org"]]
    assert "busy@example.org (450" in result.receipt


@pytest.mark.parametrize(("verdict", "error"), [("451 Later", ToolError), ("", OutcomeUnknown)])
async def test_nothing_is_tried_again_after_the_mark(server, verdict, error):
    server.verdict = verdict
    with pytest.raises(error):
        await server.send()
    assert server.steps == ["greeting", "MAIL", "RCPT", "mark", "DATA"]


async def test_a_refused_mark_sends_nothing(server):
    async def paused(trace):
        raise ToolError("Paused.")

    server.mark = paused
    with pytest.raises(ToolError, match="Paused"):
        await server.send()
    assert server.steps == ["greeting", "MAIL", "RCPT"]


async def test_the_final_reply_may_take_ten_minutes(server, monkeypatch):
    loop = asyncio.get_running_loop()
    slow = asyncio.create_task(server.send("slow@example.org"))
    await server.stuck.wait()
    clock = loop.time
    monkeypatch.setattr(loop, "time", lambda: clock() + 540)
    await server.send()  # By its end, every timer that the leap made due has fired.
    server.released.set()
    assert "was sent" in (await slow).text
    assert server.tool.timeout > 600


async def test_many_mails_go_in_turn(server):
    await asyncio.gather(*(server.send(f"n{number}@example.org") for number in range(15)))
    assert len(server.mails) == 15
    assert server.peak == 1


async def test_slow_mails_open_only_a_few_connections(server, monkeypatch):
    monkeypatch.setattr(smtp, "TURN_SECONDS", 0)
    await asyncio.gather(*(server.send(f"n{number}@example.org") for number in range(15)))
    assert len(server.mails) == 15
    assert server.peak <= 3


async def test_a_stuck_mail_lets_the_next_one_by(server, monkeypatch):
    monkeypatch.setattr(smtp, "TURN_SECONDS", 0)
    slow = asyncio.create_task(server.send("slow@example.org"))
    await server.stuck.wait()
    await server.send()
    server.released.set()
    await slow
    assert [mail["To"] for mail in server.mails] == ["kim@example.org", "slow@example.org"]


async def test_waiting_for_a_servers_only_connection_uses_up_no_tries(server, monkeypatch):
    monkeypatch.setattr(smtp, "TURN_SECONDS", 0)
    server.limit = 1
    slow = asyncio.create_task(server.send("slow@example.org"))
    await server.stuck.wait()
    waiting = asyncio.create_task(server.send())
    for _ in range(5):
        await asyncio.wait_for(server.crowded.get(), 30)
    server.released.set()
    await asyncio.gather(slow, waiting)
    assert len(server.mails) == 2


def test_a_yes_is_for_the_sender_and_the_server_but_not_the_password():
    login = Login("SAYSO_SMTP_URL", URL("smtps://me:secret@mail.example.com"))
    tool = tool_for(login, "Shop <shop@example.com>")
    assert tool.depends_on == {
        "sender": "Shop <shop@example.com>",
        "server": "smtps://me@mail.example.com",
    }


async def test_the_outcome_is_recorded_before_the_goodbye(server):
    await server.send()
    assert (server.open_when_done, len(server.open)) == (1, 0)
