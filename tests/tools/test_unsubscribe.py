"""Leaving mailing lists, with a real IMAP server and a list's server of the test's own."""

import random

import pytest
from aiohttp import web
from yarl import URL

from tests.doubles.model import call, mail
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import card_for, ids
from tools import ToolError
from tools.builtin.mail.list_headers import ONE_CLICK, Exit, exits_of
from tools.builtin.web import fetch
from tools.documents.mail import Mail

OUT = "out@shop.example.org"


def newsletter(links, subject="Offers", one_click=True):
    promise = "List-Unsubscribe-Post: List-Unsubscribe=One-Click\r\n" if one_click else ""
    return f"List-Unsubscribe: {links}\r\n{promise}".encode() + letter(subject)


@pytest.fixture
async def office(world, dovecot):
    await world.start(SAYSO_IMAP_URL=dovecot.url())
    return dovecot


async def leaving(person):
    return call("unsubscribe", ids=list((await ids(person)).values()))


@pytest.mark.parametrize(
    ("links", "exit"),
    [
        ("<https://a.example/x?t=a%2Fb\r\n c#d>", Exit("https://a.example/x?t=a%2Fbc")),
        (f"<mailto:{OUT}>, <https://a.example/x>", Exit("https://a.example/x")),
        (f"<mailto:{OUT}?Subject=a+b%0Ac&cc=k@example.org>", Exit("", OUT, "a+b c", "unsubscribe")),
        ("<http://a.example/x>", None),
        ("<https://bank.example@a.example/x>", None),
        (f"<mailto:{OUT},kim@example.org>", None),
        (f"<mailto:{OUT}?body={'x' * 600}>", None),
    ],
)
def test_the_header_is_read(links, exit):
    offered = exits_of(Mail(newsletter(links)))
    assert (offered.one_click or offered.by_mail) == exit


def test_no_header_breaks_the_reader_or_gives_an_unsafe_exit():
    chance = random.Random(1)
    pieces = [*"<>@:/?#[]%&=, é\\", "%0A", "a.example", "<https://", "<mailto:", OUT, "subject="]
    for _ in range(2000):
        start = chance.choice(["<https://", "<https://a.example", f"<mailto:{OUT}"])
        offered = exits_of(Mail(newsletter(start + "".join(chance.choices(pieces, k=4)) + ">")))
        assert not offered.one_click or offered.one_click.destination.startswith("https://")
        assert not offered.by_mail or offered.by_mail.subject.isprintable()


async def test_a_post_follows_no_redirect_and_reaches_no_private_host_unless_allowed(world):
    asked = []

    async def answer(request):
        asked.append((request.path, dict(await request.post())))
        raise web.HTTPTemporaryRedirect("/elsewhere")

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", answer)
    url = URL(str(await world.serve(application))) / "leave"
    with pytest.raises(ToolError, match="private address"):
        await fetch.post(url, ONE_CLICK, [])
    assert await fetch.post(url, ONE_CLICK, [url.host]) == 307
    assert asked == [("/leave", ONE_CLICK)]


async def test_a_mail_goes_once_as_shown_and_vouches_for_nobody(world, office, admin):
    office.deliver(newsletter(f"<mailto:{OUT}?subject=u-4471>"))
    office.deliver(newsletter(f"<mailto:{OUT}?subject=u-4471>", "More offers"))
    office.deliver(newsletter("<https://a.example/x>", "News", one_click=False))
    card = await card_for(admin, await leaving(admin))
    assert "u-4471" in card.text
    assert "only a web page" in card.text
    assert office.mails("Sent") == []
    await admin.taps(card, "Approve")
    assert office.subjects("Sent") == ["u-4471"]
    assert "⚠" in (await card_for(admin, mail(to=[OUT]))).text


async def test_a_list_with_only_a_page_is_said_to_have_one(office, admin):
    office.deliver(newsletter("<https://a.example/x>", one_click=False))
    assert "only a web page" in await admin.gets(await leaving(admin))


@pytest.mark.parametrize(
    ("tool", "link"),
    [
        ("unsubscribe", "https://shop.example.org/x"),
        ("unsubscribe", f"mailto:{OUT}"),
        ("send_email", f"mailto:{OUT}"),
    ],
)
async def test_rules_on_destinations_apply(world, office, admin, tool, link):
    office.deliver(newsletter(f"<{link}>"))
    await world.with_rules(f'tool = "{tool}"; destinations = "*shop.example.org"; decide = "never"')
    assert "A rule forbids" in await admin.gets(await leaving(admin))
