"""A call in doubt that left a trace is settled by asking its tool, and never by acting again."""

import asyncio

import pytest

from storage import calls, connections
from tests.connected import connect
from tests.doubles.model import mail, never
from tests.world import until
from tools import OutcomeUnknown, ToolError

ANSWERS = [
    (True, "✅ Done"),
    (False, "❌ Failed"),
    (None, "unknown"),
    (ToolError("The login was refused."), "unknown"),
    (KeyError("id"), "unknown"),
]


class Service:
    """Stands in for every sender. A send hangs past its point of no return, or raises `fault`."""

    def __init__(self):
        self.trace, self.fault, self.answer = "draft-1", None, True
        self.sends, self.questions = [], []  # Each has the sender's host, and the trace.
        self.answering = asyncio.Event()
        self.answering.set()


class Sender:
    largest_text = None

    def __init__(self, service, login):
        self.service, self.identity, self.host = service, login.identity, login.url.host

    async def send(self, sender, recipients, content, point_of_no_return, on_sent, keep_copy):
        await point_of_no_return(self.service.trace)
        self.service.sends.append((self.host, self.service.trace))
        if self.service.fault:
            raise self.service.fault
        await never()

    async def was_sent(self, trace):
        self.service.questions.append((self.host, trace))
        await self.service.answering.wait()
        if isinstance(self.service.answer, Exception):
            raise self.service.answer
        return self.service.answer


@pytest.fixture
async def service(world, monkeypatch):
    service = Service()
    monkeypatch.setattr(
        "tools.connections.pool.SmtpSender", lambda login, _: Sender(service, login)
    )
    await world.start()
    return service


async def sending(world, service, person, **arguments):
    world.model.script(mail(**arguments))
    person.presses(card := await person.says("Mail Kim"), "Approve")
    await until(lambda: service.sends)
    return card


async def restart(world, **settings):
    await world.kill()
    await world.start(**settings)
    await world.settled()


@pytest.mark.parametrize(("answer", "outcome"), ANSWERS)
async def test_a_send_is_settled_after_a_kill(world, service, member, answer, outcome):
    service.answer = answer
    card = await sending(world, service, member)
    (stored,) = await world.app.store.read(calls.under_way)
    assert (stored.state, stored.trace) == ("running", "draft-1")
    await restart(world)
    assert outcome in card.text
    assert len(service.sends) == 1 and service.questions == service.sends


@pytest.mark.parametrize("fault", [OutcomeUnknown("No answer."), TimeoutError()])
@pytest.mark.parametrize(("answer", "outcome"), ANSWERS[:3])
async def test_a_send_that_ends_in_doubt_is_settled(world, service, member, fault, answer, outcome):
    service.fault, service.answer = fault, answer
    card = await sending(world, service, member)
    await world.settled()
    assert outcome in card.text
    assert len(service.sends) == 1 and service.questions == service.sends
    if answer:
        assert world.model.last.results == ["The mail was sent to kim@example.org."]


@pytest.mark.parametrize(
    ("trace", "fault", "outcome"),
    [("", OutcomeUnknown("No answer."), "unknown"), ("draft-1", ToolError("No."), "❌ Failed")],
)
async def test_asking_needs_a_trace_and_a_doubt(world, service, member, trace, fault, outcome):
    service.trace, service.fault = trace, fault
    card = await sending(world, service, member)
    await world.settled()
    assert outcome in card.text and not service.questions


async def test_a_kill_while_settling_is_harmless(world, service, member):
    service.fault = OutcomeUnknown("No answer.")
    service.answering.clear()
    card = await sending(world, service, member)
    await until(lambda: service.questions)
    await world.kill()
    service.answering.set()
    await world.start()
    await world.settled()
    assert "✅ Done" in card.text
    assert (len(service.sends), len(service.questions)) == (1, 2)


async def test_other_chats_go_on_while_a_call_is_settled(world, service, member, admin):
    service.fault = OutcomeUnknown("No answer.")
    service.answering.clear()
    card = await sending(world, service, member)
    await until(lambda: service.questions)
    before = len(world.model.requests)
    admin.sends("Hello")
    await until(lambda: len(world.model.requests) > before)
    service.answering.set()
    await world.settled()
    assert "✅ Done" in card.text


async def test_a_server_that_never_answers_leaves_it_unknown(world, service, member, monkeypatch):
    monkeypatch.setattr("bot.agent.runner.SETTLE_SECONDS", 0)
    service.answering.clear()
    card = await sending(world, service, member)
    await restart(world)
    assert "unknown" in card.text and len(service.sends) == 1


async def test_another_server_is_not_asked(world, service, member):
    card = await sending(world, service, member)
    await restart(world, SAYSO_SMTP_URL="smtp://127.0.0.1:1")
    assert "unknown" in card.text and not service.questions


@pytest.mark.parametrize("is_gone", [False, True])
async def test_only_the_connection_of_the_call_is_asked(world, service, member, is_gone):
    await member.says("Hello")
    row = await connect(member, "work", SAYSO_SMTP_URL="smtps://kim:secret-word@work.example")
    card = await sending(world, service, member, account="work")
    if is_gone:
        await world.app.store.write(connections.remove, row.id)
    await restart(world)
    assert ("unknown" if is_gone else "✅ Done") in card.text
    assert service.questions == ([] if is_gone else [("work.example", "draft-1")])
