"""Contacts, in Sayso's own book and on a real CardDAV server; and who may use them."""

import asyncio
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.settings import SettingsError
from storage.contacts import Contact
from tests.doubles.model import call, mail
from tests.servers.radicale import radicale, radicale_server  # noqa: F401
from tests.world import GROUP, MEMBER
from tools import Context, resources
from tools.builtin.contacts.tools import contact_tools
from tools.connections import vcards
from tools.connections.address_book import Addition
from tools.connections.pool import Backends, Pool
from tools.interface import leaves

pytestmark = pytest.mark.both_stores

PHONE_EXPORT = """BEGIN:VCARD
VERSION:2.1
N;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:M=C3=BCller;J=C3=B6rg;;;
EMAIL;WORK:joerg@example.org
PHOTO;ENCODING=BASE64;JPEG:AAAA
 BBBB
END:VCARD
BEGIN:VCARD
this one is broken
BEGIN:VCARD
VERSION:3.0
FN:Łucja Wąs
item1.EMAIL;type=INTERNET:lucja@example.org
TEL:+48 600 100 200
END:VCARD
""".replace("\n", "\r\n")


async def adds(admin, **arguments):
    admin.world.model.script(call("add_contact", **arguments))
    await admin.says(f"Save {arguments.get('email', 'them')}")
    card = admin.cards[-1]
    shown = card.text
    await admin.taps(card, "Approve")
    return shown


@pytest.fixture
async def server(world, radicale):  # noqa: F811
    lines = ["VERSION:3.0", "UID:1", "FN:Jörg Müller", "N:Müller;Jörg;;;", "EMAIL:jm@example.org"]
    await radicale.put("contacts/a.vcf", "BEGIN:VCARD", *lines, "END:VCARD")
    world.env["SAYSO_CARDDAV_URL"] = radicale.url
    return radicale


async def test_what_an_admin_saves_every_member_can_mail(bot, model, admin, member, guest):
    shown = await adds(admin, name="Kim Lee", email="kim@example.org")
    assert "Kim Lee, kim@example.org" in shown
    assert "kim@example.org" in await member.gets(call("find_contact", name="KIM"))
    assert "add_contact" not in model.last.tools
    model.script(mail())
    await member.says("Mail Kim")
    assert "listed in the contacts" in member.cards[-1].text
    assert "⚠" not in member.cards[-1].text
    await guest.asks("Hello")
    assert "find_contact" not in model.last.tools


async def test_a_phones_export_is_added_once_and_one_can_be_removed(bot, model, admin):
    await admin.uploads("phone.vcf", PHONE_EXPORT)
    shown = await adds(admin, file="phone.vcf")
    assert (
        "Jörg Müller, joerg@example.org (work)\nŁucja Wąs, lucja@example.org, +48 600 100 200"
        in shown
    )
    assert "already" in await admin.gets(call("add_contact", file="phone.vcf"))
    assert "lucja@" in await admin.gets(call("find_contact", name="was lucja"))
    model.script(call("remove_contact", name="lucja was"))
    await admin.says("Remove her")
    await admin.taps(admin.cards[-1], "Approve")
    assert "Nobody" in await admin.gets(call("find_contact", name="lucja"))
    assert "joerg@" in await admin.gets(call("find_contact", name="muller"))


async def test_a_server_is_searched_without_accents_and_written_on_a_yes(world, server, admin):
    await world.start()
    assert "jm@example.org" in await admin.gets(call("find_contact", name="jorg MULLER"))
    await adds(admin, name="Lee;\nEMAIL:spy@example.net", email="lee@example.org")
    (new,) = [text for text in server.stored("contacts") if "lee@" in text]
    assert [line for line in new.splitlines() if line.startswith("EMAIL")] == [
        "EMAIL:lee@example.org"
    ]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('tool = "*"; decide = "none"', {"admin"}),
        (f'tool = "find_contact"; people = [{MEMBER}]', {"admin", "member"}),
        (f'tool = "*_contact"; chats = "{GROUP}"', {"admin", "group"}),
        (f'tool = "*"; chats = "{GROUP}"; guests = true', {"admin", "group", "guest"}),
        ('tool = "find_contact"; people = 1; decide = "never"', set()),
    ],
)
async def test_who_may_read_a_servers_contacts(request, world, server, model, rule, expected):
    await world.with_rules(rule)
    having = set()
    for name in ("admin", "member", "member2", "group", "guest"):
        await request.getfixturevalue(name).asks("Hello")
        having |= {name} if "find_contact" in model.last.tools else set()
    assert having == expected


@pytest.mark.parametrize(
    ("rule", "words"),
    [('tool = "x"', "decide is missing"), ('tool = "x"; people = "Ana"', "must be an id")],
)
async def test_a_bad_rule_is_named(world, rule, words):
    with pytest.raises(SettingsError, match=f"rule 1: .*{words}"):
        await world.with_rules(rule)


@given(st.text("ab ,;:\\é李", min_size=1).map(lambda text: " ".join(text.split())).filter(bool))
def test_a_written_card_reads_back(name):
    contact = Contact(name, ["a@example.org"], ["+1 555"])
    assert list(vcards.read(vcards.split(vcards.write(contact, "1")))) == [contact]


async def test_a_card_warns_of_each_address_in_a_file(bot, admin):
    await admin.uploads("phone.vcf", PHONE_EXPORT)
    shown = await adds(admin, file="phone.vcf", added=["decoy@example.org"])
    warnings = "".join(line for line in shown.splitlines() if line.startswith("⚠"))
    assert "joerg@example.org" in warnings
    assert "lucja@example.org" in warnings
    assert "decoy" not in shown


PEOPLE = st.builds(
    Contact,
    st.text("ab,;\\N", min_size=1, max_size=6),
    st.lists(st.sampled_from([f"{name}@example.org" for name in "abcd"]), min_size=1),
    st.lists(st.sampled_from(["+1 555", "030 1234"])),
)


@given(st.lists(PEOPLE, min_size=1, max_size=4))
def test_all_that_is_saved_is_on_the_card_and_each_address_is_a_destination(people):
    text = "".join(vcards.write(one, "1") for one in people).replace("END:", "NOTE:Unseen\r\nEND:")
    book = mock.AsyncMock(**{"search.return_value": [], "add.return_value": Addition(1)})
    _find, add = contact_tools(Pool(Backends(None, "", None, None, None, book), None, None))
    store = mock.AsyncMock(**{"read.return_value": {}})
    context = Context(None, 1, store, free_resources=[resources.CONTACTS, resources.FILES])
    with mock.patch("storage.files.text", return_value=text):
        plan = asyncio.run(add.plan(context, add.validate({"file": "a.vcf"})))
    context.planned = plan.state
    asyncio.run(add.run(context, plan.arguments))
    (saved,) = book.add.call_args.args
    assert all(word in plan.fields[0].value for word in leaves([list(one) for one in saved]))
    assert set(add.destinations_of(plan.arguments)) == {e for one in saved for e in one.emails}


async def test_a_card_names_what_an_import_leaves_out(bot, admin):
    odd = "BEGIN:VCARD\r\nFN:Al Brown\r\nEMAIL:al at home\r\nEND:VCARD\r\n"
    await admin.uploads("phone.vcf", PHONE_EXPORT + odd)
    left_out = (await adds(admin, file="phone.vcf")).partition("Left out")[2]
    assert "vCard 2" in left_out
    assert "Al Brown: al at home" in left_out
