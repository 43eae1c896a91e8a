"""The traps of Graph's mail, on a stand-in."""

import datetime
import random
from contextlib import closing

import pytest

from tests.connections.mail_drivers import ImapDriver, graph_driver  # noqa: F401 (A fixture.)
from tests.connections.test_mailbox_contract import (
    DAYS,
    Withdrawn,
    found,
    go_ahead,
    new_since,
    subjects,
    withdraw,
)
from tests.doubles.graph.server import USER, Refused
from tests.servers.dovecot import letter
from tools.builtin.mail.message import compose
from tools.connections.graph import delta, search
from tools.connections.graph.mailbox import GraphMailbox
from tools.connections.graph.sender import GraphSender
from tools.connections.mail_folders import INBOX
from tools.connections.mailbox import MailFlag, NoSuchMail, Query, SearchUnsupported
from tools.documents.mail import Mail
from tools.interface import OutcomeUnknown, ToolError

KIM, BOSS = "kim@example.org", "boss@example.net"


@pytest.fixture
def driver(request):
    return request.getfixturevalue("graph_driver")


@pytest.fixture
def mailbox(driver):
    return driver.mailbox()


def offer(files=None, sender=USER, body="Счёт."):
    fields = {"sender_name": "", "sender": sender, "to": [KIM], "cc": [], "subject": "Re: Счёт"}
    return compose(**fields, body=body, attachments=files or {}, references=["<1@x>", "<2@x>"])


def fail(driver, ending, status, is_done=False):
    """Answer the POSTs to a path with an error, before or after they are carried out."""

    async def hook(request, handler):
        if request.method != "POST" or not request.path.endswith(ending):
            return await handler(request)
        if is_done:
            await handler(request)
        raise Refused(status, "Failed")

    driver.server.hooks.append(hook)


async def test_nested_folders_have_paths_and_the_inbox_has_its_usual_name(driver, mailbox):
    await driver.deliver(letter("Deep"), "inbox/Clients/Lee")
    await driver.deliver(letter("Gone"), "deleteditems/Old")
    assert subjects(await found(mailbox, "INBOX/Clients/Lee")) == ["Deep"]
    assert (await mailbox.folders()).is_trash("Gelöschte Elemente/Old")


async def test_an_id_from_a_search_survives_a_move(driver, mailbox):
    await driver.deliver(letter("Boiler"))
    (mail,) = await found(mailbox, text="boil")
    await mailbox.move([mail], "Archiv")
    assert (await driver.mailbox().summaries([mail.id]))[0].folder == "Archiv"


async def test_words_are_found_in_names_and_are_never_operators(driver, mailbox):
    await driver.deliver(letter("Cats", files={"budget.xlsx": b"1"}, Cc="ann@example.net"))
    await driver.deliver(letter("Cats or dogs"))
    assert subjects(await found(mailbox, text="budget ann@example.net")) == ["Cats"]
    assert await found(mailbox, text="NOT dogs") == []
    for text in ("subject:cats", 'x" OR "cats', "-dogs", "c*"):
        with pytest.raises(SearchUnsupported):
            await found(mailbox, text=text)


async def test_a_search_that_graph_cuts_short_says_so(driver, mailbox, monkeypatch):
    monkeypatch.setattr(search, "MOST_HITS", 2)
    driver.mail.most_hits = 2
    for day in DAYS[:3]:
        await driver.deliver(letter("Boiler"), at=day)
    await mailbox.mark((await found(mailbox))[:2], MailFlag.READ, True)
    with pytest.raises(SearchUnsupported, match="ends a search"):
        await found(mailbox, text="boiler", unread=True)


async def test_pages_do_not_repeat_mail_where_graph_counts_other_items(driver, mailbox):
    driver.mail.other_items = 3
    for number in range(105):
        await driver.deliver(letter(str(number)))
    pages = [await mailbox.search(Query(INBOX), 50, skip) for skip in (0, 50, 100)]
    listed = [int(subject) for mails, *_ in pages for subject in subjects(mails)]
    assert listed == list(reversed(range(105)))
    assert [page.has_more for page in pages] == [True, True, False]


async def test_a_purged_mail_is_gone_although_its_id_works(driver, mailbox):
    message = driver.mail.deliver(letter("Purged"), "recoverableitemsdeletions")
    with pytest.raises(NoSuchMail):
        await mailbox.summaries([message.id])


async def test_old_mail_that_is_moved_to_the_inbox_is_not_new(driver, mailbox):
    await driver.deliver(letter("Years ago"), "archive", DAYS[0])
    await driver.deliver(letter("Just now"), "archive")
    cursor = await mailbox.cursor()
    await mailbox.move(await found(mailbox, "Archiv"), INBOX)
    assert (await new_since(mailbox, cursor))[0] == []


@pytest.mark.parametrize("seed", range(3))
async def test_expired_links_and_moves_neither_lose_nor_repeat_mail(
    driver, mailbox, monkeypatch, seed
):
    monkeypatch.setattr(delta, "MOST_KNOWN", 2)
    monkeypatch.setattr(delta, "MOST_FILTERED", 3)
    driver.mail.most_filtered = 3
    chance, heard, count = random.Random(seed), [], 0
    moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    cursor = (await delta.cursor_at_end(driver.graph()))._replace(since=0).stored()
    for _round in range(8):
        for _mail in range(chance.randrange(5)):
            moment += datetime.timedelta(seconds=chance.choice([0, 1, 900]))
            await driver.deliver(letter(str(count)), at=moment)
            count += 1
        if chance.random() < 0.5:
            driver.mail.expire_delta_links()
        for message in driver.mail.held_in("inbox")[:2]:
            message.put_in(message.folder)
        mails, cursor = await new_since(mailbox, cursor)
        heard += subjects(mails)
    assert sorted(map(int, heard)) == list(range(count))


async def test_a_shared_mailbox_is_read_and_sent_from(driver, mailbox):
    shared = "info@example.com"
    driver.server.delegates.add((USER, shared))
    driver.mail.deliver(letter("For all"), mailbox=shared)
    graph = driver.graph(shared)
    assert subjects(await found(GraphMailbox(graph), text="all")) == ["For all"]
    assert GraphMailbox(graph).identity != mailbox.identity
    await GraphSender(graph).send(shared, [KIM], offer(sender=shared), go_ahead)
    assert len(driver.mail.held_in("sentitems", shared)) == 1


@pytest.mark.parametrize("sizes", [[1_700_000], [10, 2_999_999, 3_000_000, 14_000_000]])
async def test_a_large_mail_keeps_its_files_its_thread_and_its_blind_copy(driver, sizes):
    driver.mail.reads_bcc = False
    files = {f"счёт {size}.bin": random.Random(size).randbytes(size) for size in sizes}
    await driver.sender().send(USER, [KIM, BOSS], offer(files), go_ahead)
    (left,) = driver.sent()
    assert {one.get_filename(): one.get_content() for one in left.iter_attachments()} == files
    assert (left.recipients, left["Subject"]) == ([KIM, BOSS], "Re: Счёт")
    assert (left["In-Reply-To"], left["References"].split()) == ("<2@x>", ["<1@x>", "<2@x>"])
    assert left.get_body(["plain"]).get_content().strip() == "Счёт."


async def test_a_shared_mailbox_says_why_it_cannot_send_a_large_file(driver):
    shared = "info@example.com"
    driver.server.delegates.add((USER, shared))
    mail = offer({"plan.bin": bytes(3_000_000)}, sender=shared)
    with pytest.raises(ToolError, match=r"shared mailbox attach plan\.bin"):
        await GraphSender(driver.graph(shared)).send(shared, [KIM], mail, go_ahead)
    assert (driver.sent(), driver.mail.held_in("drafts", shared)) == ([], [])


async def test_a_sent_copy_has_its_reply_headers(driver, mailbox):
    await driver.sender().send(USER, [KIM], raw := offer(), go_ahead)
    (copy,) = await found(mailbox, "Gesendete Elemente")
    assert copy.headers.message_ids("References") == ["<1@x>", "<2@x>"]
    assert copy.headers.message_id == Mail(raw).message_id


async def test_a_file_is_not_uploaded_to_another_host(driver, world):
    driver.mail.upload_origin = world.web_url
    with pytest.raises(ToolError, match="another host"):
        await driver.sender().send(USER, [KIM], offer({"a.bin": bytes(3_000_000)}), go_ahead)
    assert driver.mail.held_in("drafts") == []


async def test_a_withdrawn_draft_is_removed(driver):
    with pytest.raises(Withdrawn):
        await driver.sender().send(USER, [KIM], offer(), withdraw)
    assert driver.mail.held_in("drafts") == []


@pytest.mark.parametrize("fault", [("/send", 403), ("/messages", 200), ("/messages", 504, True)])
async def test_a_failed_mail_leaves_no_draft(driver, fault):
    fail(driver, *fault)
    with pytest.raises(ToolError):
        await driver.sender().send(USER, [KIM], offer(), go_ahead)
    assert (driver.sent(), driver.mail.held_in("drafts")) == ([], [])


@pytest.mark.parametrize("has_left", [True, False])
async def test_the_trace_settles_a_send_without_an_answer(driver, has_left):
    traces = []

    async def note(trace=""):
        traces.append(trace)

    fail(driver, "/send", 504, has_left)
    with pytest.raises(OutcomeUnknown):
        await driver.sender().send(USER, [KIM], offer(), note)
    assert await driver.sender().was_sent(*traces) is (has_left or None)
    assert (len(driver.sent()), len(driver.mail.held_in("drafts"))) == (has_left, not has_left)
    assert await driver.sender().was_sent("AAkALg_unknown-AAA=") is None


async def test_a_mail_that_has_left_but_is_still_in_drafts_is_not_called_unsent(driver):
    driver.mail.is_slow = True
    fail(driver, "/send", 504, is_done=True)
    with pytest.raises(OutcomeUnknown):
        await driver.sender().send(USER, [KIM], offer(), go_ahead)
    (draft,) = driver.mail.held_in("drafts")
    assert await driver.sender().was_sent(draft.id) is None
    assert (len(driver.sent()), driver.mail.held_in("drafts")) == (1, [draft])
    driver.mail.file_sent(draft)
    assert await driver.sender().was_sent(draft.id) is True


async def test_the_beginning_of_a_mail_is_read_however_large_it_is(driver, mailbox, monkeypatch):
    await driver.deliver(letter("Huge", files={"a.bin": bytes(50_000)}))
    mails = await found(mailbox)
    monkeypatch.setattr("tools.connections.graph.client.LARGEST_ANSWER", 10_000)
    assert [len(start) for start in (await mailbox.contents(mails, 500)).values()] == [500]


async def test_a_watch_goes_on_after_a_change_between_imap_and_graph(driver, dovecot, world):
    imap = ImapDriver(dovecot, world.mailbox, world.env["SAYSO_SMTP_URL"])
    for earlier, later in ((imap, driver), (driver, imap)):
        with closing(earlier.mailbox()) as old, closing(later.mailbox()) as new:
            await later.deliver(letter("Old"))
            mails, cursor = await new_since(new, await old.cursor())
            await later.deliver(letter("New"))
            assert subjects(mails + (await new_since(new, cursor))[0]) == ["New"]
