"""A mail tool does what its card showed, and its card shows only what the asker may read."""

import random

import pytest

from tests.doubles.model import call, mail, together
from tests.servers.dovecot import letter
from tests.tools.test_mailbox import card_for, ids
from tests.world import MEMBER, until
from tools import Context, Requester, resources
from tools.builtin.mail import replies
from tools.connections.imap import moves

pytestmark = pytest.mark.both_stores


@pytest.fixture
async def office(world, dovecot):
    world.env["SAYSO_IMAP_URL"] = dovecot.url()
    await world.start()
    return dovecot


def move_by_hand(office, folder, origin="INBOX"):
    with office.client() as client:
        client.select_folder(origin)
        client.move(client.search()[:1], folder)


async def opened(person, card):
    """The files that the card's Open button sends, by name."""
    before = len(person.sees)
    if any("Open" in label for label in card.buttons):
        await person.taps(card, "Open")
    return dict(message.file for message in person.sees[before:] if message.file)


async def planned(world, tool, **arguments):
    asker = Requester(1, "Ada", "admin")
    context = Context(
        asker, 1, world.app.store, resources={resources.MAIL}, free_resources={resources.MAIL}
    )
    tool = world.app.policy.tools[tool]
    return await tool.plan(context, tool.validate(arguments))


async def test_whatever_leaves_could_be_seen_before_the_yes(office, admin, mails, monkeypatch):
    monkeypatch.setattr(replies, "SHOWN", 300)
    dice = random.Random(23)

    def words(count):
        stems = ["price", "счёт", "发票", "*a_b*", "<i>"]
        return " ".join(f"{dice.choice(stems)}{dice.getrandbits(32)}" for _ in range(count))

    def people(most):
        return [f"p{dice.getrandbits(24)}@example.org" for _ in range(dice.randint(0, most))]

    await admin.uploads("a.txt", "Our own file.")
    for number in range(16):
        names = dice.sample(["a.txt", "forwarded-text.txt", "счёт.pdf"], dice.randint(0, 3))
        files = {name: words(3).encode() for name in names}
        office.deliver(letter(f"M{number}", "Hi " + words(dice.choice([2, 60])), files=files))
        id = (await ids(admin))[f"M{number}"]
        made = {"to": ["kim@example.org", *people(2)], "subject": words(2), "body": words(5)}
        made |= {"reply_to": dice.choice(["", id])}
        is_draft = number % 4 == 3
        if not is_draft:
            made |= {"cc": people(2), "bcc": people(1), "forward": dice.choice(["", id, id])}
            made |= {"attachments": dice.choice([[], ["a.txt"]])}
        card = await card_for(admin, call("save_draft" if is_draft else "send_email", **made))
        shown, seen_files = card.text, await opened(admin, card)
        move_by_hand(office, "Trash")
        count = len(mails)
        await admin.taps(card, "Approve")
        (left,) = office.mails("Drafts")[-1:] if is_draft else mails[count:]
        recipients = [a.addr_spec for a in left["To"].addresses] if is_draft else left.recipients
        assert recipients == [*made["to"], *made.get("cc", ()), *made.get("bcc", ())]
        assert all(address in shown for address in recipients)
        assert left["Subject"] in shown
        readable = "\n".join([shown, *(content.decode() for content in seen_files.values())])
        lines = left.get_body(["plain"]).get_content().splitlines()
        assert [line for line in lines if line not in readable] == []
        assert ("Open shows it as" in shown) == any(line not in shown for line in lines)
        attached = {p.get_filename(): p.get_payload(decode=True) for p in left.iter_attachments()}
        assert attached.items() <= seen_files.items()
        assert all(name in shown for name in attached)
        passed_on = len(files) if made.get("forward") else 0
        assert len(attached) == passed_on + len(made.get("attachments", ()))


async def test_a_forward_for_later_needs_no_mailbox(office, world, admin, mails):
    office.deliver(letter("Bill", "word " * 999 + "End.", files={"a.pdf": b"%PDF", "empty": b""}))
    card = await card_for(admin, mail(forward=(await ids(admin))["Bill"], send_at="in 1 hour"))
    assert (await opened(admin, card))["a.pdf"] == b"%PDF"
    await admin.taps(card, "Approve")
    office.stop()
    world.later = 3700
    await world.start()
    await until(lambda: mails)
    assert "End." in mails[0].get_body(["plain"]).get_content()
    assert [part.get_filename() for part in mails[0].iter_attachments()] == ["a.pdf", "empty"]


@pytest.mark.parametrize("reading", ["requester", "never"])
async def test_a_card_tells_nothing_to_who_may_not_read_freely(
    office, world, admin, member, reading
):
    office.deliver(
        letter("Salaries", "Ninety.", "Pay <pay@example.net>", Reply_To="hr@example.net")
    )
    office.deliver(letter("Other"), "Lawsuit")
    id = (await ids(admin))["Salaries"]
    await world.with_rules(
        f'tool = "read_mail"; people = [{MEMBER}]; decide = "{reading}"',
        f'tool = ["move_mail", "mark_mail", "save_draft"]; people = [{MEMBER}]',
    )
    world.model.requests.clear()
    for reply in (
        mail(forward=id),
        mail(reply_to=id),
        call("save_draft", to="kim@example.org", subject="Re", body="Yes", reply_to=id),
        call("move_mail", ids=id, folder="Archive"),
        call("move_mail", ids=id, folder="Nowhere"),
        call("mark_mail", ids=id, mark="read"),
    ):
        await member.gets(reply)
    told = member.reads + world.model.last.text
    assert [w for w in ("Salaries", "Ninety", "pay@", "hr@", "Lawsuit") if w in told] == []
    assert sum(id in card.text for card in member.cards) == (5 if reading == "requester" else 0)


@pytest.mark.parametrize("capabilities", ["", "IMAP4rev1"])
@pytest.mark.parametrize("order", [1, -1])
async def test_archiving_and_marking_both_happen_to_that_mail_alone(
    office, admin, order, capabilities
):
    office.capabilities = capabilities
    office.restart()
    office.deliver(letter("Offer"))
    with office.client() as client:
        client.select_folder("INBOX")
        client.copy([1], "Archive")  # An exact copy, which no card names.
    id = (await ids(admin))["Offer"]
    both = [call("move_mail", ids=id, folder="Archive"), call("mark_mail", ids=id, mark="read")]
    await admin.taps(await card_for(admin, together(*both[::order])), "Approve all")
    assert [one.flags for one in office.mails("Archive")] == [set(), {r"\Seen"}]


async def test_an_id_still_serves_after_saysos_own_moves(office, admin):
    office.deliver(letter("Offer", "Ten boxes."))
    id = (await ids(admin))["Offer"]
    for folder in ("Archive", "Trash", "INBOX"):
        card = await card_for(admin, call("move_mail", ids=id, folder=folder))
        await admin.taps(card, "Approve")
        assert office.subjects(folder) == ["Offer"]
    assert "Ten boxes." in await admin.gets(call("read_mail", id=id))


@pytest.mark.parametrize("has_a_copy", [False, True])
async def test_a_mail_that_moved_before_the_yes_is_found_unless_in_doubt(
    office, admin, monkeypatch, has_a_copy
):
    monkeypatch.setattr(moves, "LATEST", 2)
    office.deliver(letter("Offer", Message_ID="<1@x>"))
    card = await card_for(admin, call("mark_mail", ids=(await ids(admin))["Offer"], mark="read"))
    if has_a_copy:
        with office.client() as client:
            client.select_folder("INBOX")
            client.copy([1], "Sent")
    move_by_hand(office, "Archive")
    for headers in ({"Message_ID": "<1@x>"}, {}, {}):
        office.deliver(letter("Another", **headers), "Archive")
    await admin.taps(card, "Approve")
    marked = [one["Subject"] for one in office.mails("Archive") + office.mails("Sent") if one.flags]
    assert marked == ([] if has_a_copy else ["Offer"])


async def test_a_forward_and_a_deletion_always_ask(office, world, admin):
    office.deliver(letter("Offer"))
    office.deliver(letter("Old"), "Trash.Old")
    id = (await ids(admin))["Offer"]
    for folder, asks in (("trash", True), ("Trash.Old", True), ("Archive", False)):
        assert (await planned(world, "move_mail", ids=id, folder=folder)).always_asks == asks
    words = {"to": "kim@example.org", "subject": "Hi", "body": "See."}
    assert (await planned(world, "send_email", forward=id, **words)).always_asks
    assert not (await planned(world, "send_email", reply_to=id, **words)).always_asks


async def test_a_result_says_which_mail_it_holds(office, world, admin):
    office.deliver(letter("Offer", files={"a.png": b"picture"}))
    id = (await ids(admin))["Offer"]
    context = Context(Requester(1, "Ada", "admin"), 1, world.app.store)
    search, read = (world.app.policy.tools[name] for name in ("search_mail", "read_mail"))
    assert (await search.run(context, {})).is_listing
    one = await read.run(context, {"id": id})
    assert (one.item, one.kept_from) == (id, "kim@example.org")
    assert (await read.run(context, {"id": id, "thread": True})).item == ""
