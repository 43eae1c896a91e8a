"""What every back end of `Mailbox` and `MailSender` must do. See `mail_drivers.py`."""

import asyncio
import contextlib
import datetime
import json

import pytest

from tests.connections.mail_drivers import *  # noqa: F403 (The drivers are fixtures.)
from tests.connections.mail_drivers import DRIVERS
from tests.servers.dovecot import letter
from tools import ToolError
from tools.connections.mail_folders import INBOX, FolderUse
from tools.connections.mailbox import (
    LoginRefused,
    MailboxUnavailable,
    MailFlag,
    MailRef,
    NoSuchMail,
    Query,
    SearchUnsupported,
)
from tools.documents.mail import Mail

DAYS = [datetime.datetime(2020, 1, day, 12, tzinfo=datetime.UTC) for day in range(1, 6)]


class Withdrawn(Exception):
    """The point of no return refuses to be passed."""


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def mailbox(driver):
    with contextlib.closing(driver.mailbox()) as mailbox:
        yield mailbox


def subjects(mails):
    return [mail.headers.subject for mail in mails]


async def found(mailbox, folder=INBOX, **conditions):
    return (await mailbox.search(Query(folder, **conditions), 50)).mails


@pytest.mark.parametrize("wanted", ["Taxes", "Счета & 发票", "Clients/Müller A/2031"])
async def test_a_folder_is_made_once_and_takes_mail(driver, mailbox, wanted):
    await driver.deliver(letter("Bill"))
    name = await mailbox.create_folder((await mailbox.folders()).find_or_name(wanted))
    await mailbox.move(await found(mailbox), name)
    assert subjects(await found(mailbox, name)) == ["Bill"]
    folders = await mailbox.folders()
    assert folders.find(wanted.upper()) == name
    assert await mailbox.create_folder(wanted.upper()) == name
    assert (await mailbox.folders()).names == folders.names
    assert await mailbox.create_folder(f"{wanted.upper()}/Old") == f"{name}{folders.separator}Old"


@pytest.mark.parametrize("name", ["a//b", "../up", "a\r\nb", "a*", "~root", "x" * 201])
async def test_a_folder_with_an_impossible_name_is_not_made(mailbox, name):
    with pytest.raises(ToolError, match="A folder's name"):
        await mailbox.create_folder(name)


async def folder_for(mailbox, use):
    return (await mailbox.folders()).used_for(use)


async def new_since(mailbox, cursor):
    pages = [page async for page in mailbox.changes(cursor)]
    return [mail for page in pages for mail in page.mails], pages[-1].cursor


async def go_ahead(trace=""):
    pass


async def withdraw(trace=""):
    raise Withdrawn


async def test_folders_are_listed_with_their_uses(driver, mailbox):
    await driver.deliver(letter("Filed"), "项目")
    folders = await mailbox.folders()
    uses = [FolderUse.SENT, FolderUse.DRAFTS, FolderUse.ARCHIVE, FolderUse.TRASH]
    assert {INBOX, "项目", *map(folders.used_for, uses)} <= set(folders.names)
    assert folders.is_trash(folders.find("trash"))
    assert subjects(await found(mailbox, "项目")) == ["Filed"]


async def test_a_summary_describes_its_mail_and_reading_leaves_it_unread(driver, mailbox):
    raw = letter("Счёт", files={"a.bin": bytes(3000)}, Message_ID="<1@x>", Reply_To="r@example.org")
    await driver.deliver(raw, at=DAYS[0])
    (mail,) = await found(mailbox)
    assert (mail.folder, mail.arrived) == (INBOX, DAYS[0].timestamp())
    assert mail.size >= 3000
    assert (mail.headers.subject, mail.headers.message_id) == ("Счёт", "<1@x>")
    assert mail.headers.other_reply_address == "r@example.org"
    whole = (await mailbox.contents([mail]))[mail.id]
    assert Mail(whole).attachments[0].content == bytes(3000)
    assert await mailbox.contents([mail], 100) == {mail.id: whole[:100]}
    (again,) = await driver.mailbox().summaries([mail.id])
    assert (again.id, again.flags) == (mail.id, set())


async def test_each_condition_narrows_a_search(driver, mailbox):
    await driver.deliver(letter("Old", "The boiler leaks."), at=DAYS[0])
    await driver.deliver(letter("Boiler", sender="Lee <lee@example.net>"), at=DAYS[1])
    new, old = await found(mailbox)
    await mailbox.mark([new], MailFlag.READ, True)
    assert subjects(await found(mailbox, text="boiler")) == ["Boiler", "Old"]
    assert subjects(await found(mailbox, text="leaks boiler")) == ["Old"]
    assert subjects(await found(mailbox, sender="lee@example.net")) == ["Boiler"]
    assert subjects(await found(mailbox, since=old.arrived + 1)) == ["Boiler"]
    assert subjects(await found(mailbox, unread=True)) == ["Old"]


async def test_pages_hold_every_mail_once(driver, mailbox):
    for number, day in enumerate(DAYS):
        await driver.deliver(letter(str(number)), at=day)
    pages = [await mailbox.search(Query(), 2, skip) for skip in (0, 2, 4)]
    assert [subjects(page.mails) for page in pages] == [["4", "3"], ["2", "1"], ["0"]]
    assert [page.has_more for page in pages] == [True, True, False]


async def test_a_term_is_never_a_command(driver, mailbox):
    terms = ["(urgent)", "{3}", 'a"b\\', "发票", "счёт", "*", "x\r\nA1 CREATE planted"]
    for number, term in enumerate(terms):
        await driver.deliver(letter(f"Note {number}", f"See {term} here"))
    mails = await found(mailbox)
    for number, term in enumerate(terms):
        with contextlib.suppress(SearchUnsupported):
            assert subjects(await found(mailbox, text=term)) == [f"Note {number}"], term
            assert await found(mailbox, sender=term) == [], term
        with contextlib.suppress(SearchUnsupported):
            assert subjects(await mailbox.containing(mails, term)) == [f"Note {number}"], term
    assert "planted" not in (await mailbox.folders()).names


async def test_mails_are_looked_up_in_order_or_not_at_all(driver, mailbox):
    await driver.deliver(letter("Here"))
    await driver.deliver(letter("There"), "Other")
    ids = [mail.id for mail in await found(mailbox, "Other") + await found(mailbox)]
    assert subjects(await mailbox.summaries(ids)) == ["There", "Here"]
    for wrong in ("", "1:*", "../inbox", ids[0] + "0"):
        with pytest.raises(NoSuchMail):
            await mailbox.summaries([ids[0], wrong])


async def test_a_thread_is_found_across_folders(driver, mailbox):
    archive = await folder_for(mailbox, FolderUse.ARCHIVE)
    sent = await folder_for(mailbox, FolderUse.SENT)
    await driver.deliver(letter("A", Message_ID="<1@x>"), archive, DAYS[0])
    await driver.deliver(letter("Re: A", Message_ID="<2@x>", In_Reply_To="<1@x>"), at=DAYS[1])
    await driver.deliver(letter("Re: A", Message_ID="<3@x>", In_Reply_To="<2@x>"), sent, DAYS[2])
    await driver.deliver(letter("Other", Message_ID="<11@x>"), archive)
    (middle,) = await found(mailbox)
    assert [mail.folder for mail in await mailbox.thread(middle)] == [archive, INBOX, sent]


async def test_a_flag_is_set_and_cleared_alone(driver, mailbox):
    for subject, day in zip(("Other", "Marked"), DAYS, strict=False):
        await driver.deliver(letter(subject), at=day)
    marked, _other = await found(mailbox)
    for flag, is_set, expected in (
        (MailFlag.READ, True, {MailFlag.READ}),
        (MailFlag.FLAGGED, True, {MailFlag.READ, MailFlag.FLAGGED}),
        (MailFlag.READ, False, {MailFlag.FLAGGED}),
    ):
        await mailbox.mark([marked], flag, is_set)
        assert [mail.flags for mail in await found(mailbox)] == [expected, set()]


async def test_a_moved_mail_is_found_by_its_old_id_and_by_a_stored_ref(driver, mailbox):
    await driver.deliver(letter("Stays"), at=DAYS[0])
    await driver.deliver(letter("Goes"), at=DAYS[1])
    mail, _stays = await found(mailbox)
    stored = json.dumps(MailRef.of(mail))
    archive = await folder_for(mailbox, FolderUse.ARCHIVE)
    await mailbox.move([mail], archive)
    assert subjects(await found(mailbox)) == ["Stays"]
    (by_old_id,) = await mailbox.summaries([mail.id])
    (after_a_restart,) = await driver.mailbox().locate([MailRef(*json.loads(stored))])
    assert (by_old_id.folder, by_old_id.headers.subject) == (archive, "Goes")
    assert after_a_restart.id == by_old_id.id


async def test_a_move_that_may_be_a_repeat_moves_the_mail(driver, mailbox):
    await driver.deliver(letter("Goes"))
    (mail,) = await found(mailbox)
    archive = await folder_for(mailbox, FolderUse.ARCHIVE)
    await mailbox.move([mail], archive, may_be_repeat=True)
    assert [one.folder for one in await mailbox.summaries([mail.id])] == [archive]


async def test_a_move_to_a_missing_folder_fails_and_loses_nothing(driver, mailbox):
    await driver.deliver(letter("Stays"))
    with pytest.raises(ToolError):
        await mailbox.move(await found(mailbox), "Nowhere")
    assert subjects(await found(mailbox)) == ["Stays"]


async def test_a_draft_is_saved_only_past_the_point_of_no_return(driver, mailbox):
    with pytest.raises(Withdrawn):
        await mailbox.save_draft(letter("Withdrawn"), withdraw)
    folder = await mailbox.save_draft(letter("Saved"), go_ahead)
    assert folder == await folder_for(mailbox, FolderUse.DRAFTS)
    assert subjects(await found(mailbox, folder)) == ["Saved"]
    assert not driver.sent()


async def test_changes_give_each_new_mail_once_across_restarts(driver, mailbox):
    await driver.deliver(letter("Old"))
    start = await mailbox.cursor()
    assert (await new_since(mailbox, start))[0] == []
    await driver.deliver(letter("Elsewhere"), "Other")
    for number in range(5):
        await driver.deliver(letter(str(number), List_Id="<news.example.org>"))
    mails, cursor = await new_since(driver.mailbox(), start)
    assert subjects(mails) == list("01234")
    assert mails[0].headers.header("List-Id") == "<news.example.org>"
    assert subjects((await new_since(mailbox, start))[0]) == list("01234")
    await driver.deliver(letter("Last"))
    assert subjects((await new_since(driver.mailbox(), cursor))[0]) == ["Last"]


async def test_no_pages_cursor_skips_the_later_pages(driver, mailbox):
    start = await mailbox.cursor()
    for number in range(5):
        await driver.deliver(letter(str(number)))
    seen = set()
    async for page in mailbox.changes(start):
        seen.update(subjects(page.mails))
        rest, _cursor = await new_since(mailbox, page.cursor)
        assert seen.union(subjects(rest)) == set("01234")


async def test_mail_that_is_marked_or_moved_back_is_not_new(driver, mailbox):
    await driver.deliver(letter("Before"))
    start = await mailbox.cursor()
    await driver.deliver(letter("After"))
    _mails, cursor = await new_since(mailbox, start)
    archive = await folder_for(mailbox, FolderUse.ARCHIVE)
    await mailbox.mark(await found(mailbox), MailFlag.READ, True)
    await mailbox.move(await found(mailbox), archive)
    await mailbox.move(await found(mailbox, archive), INBOX)
    assert (await new_since(mailbox, cursor))[0] == []


async def test_waiting_ends_with_a_mail_a_stop_or_the_time(driver, mailbox):
    state, stop = await mailbox.inbox_state(), asyncio.Event()

    async def next_state():
        while (new := await mailbox.wait_for_mail(state, 1, stop)) == state:
            pass
        return new

    async with asyncio.timeout(60):
        assert await mailbox.wait_for_mail(state, 0.05, stop) == state
        waiting = asyncio.create_task(next_state())
        assert await found(mailbox) == []  # The mailbox serves others while it waits.
        await driver.deliver(letter("New"))
        new = await waiting
        assert new == await mailbox.inbox_state()
        assert await mailbox.wait_for_mail(state, 3600, stop) == new
        stop.set()
        assert await mailbox.wait_for_mail(new, 3600, stop) == new


async def test_a_closed_mailbox_connects_again(mailbox):
    await mailbox.folders()
    mailbox.close()
    assert INBOX in (await mailbox.folders()).names


async def test_a_refused_login_and_an_outage_are_told_apart(driver, mailbox):
    refused = driver.mailbox(wrong_password=True)
    assert refused.identity == mailbox.identity
    with pytest.raises(LoginRefused):
        await refused.folders()
    await mailbox.folders()
    await driver.stop()
    with pytest.raises(MailboxUnavailable) as outage:
        await mailbox.folders()
    assert not isinstance(outage.value, LoginRefused)


async def test_a_mail_leaves_once_and_only_its_copy_names_the_blind_recipient(driver, mailbox):
    recipients, steps = ["kim@example.org", "boss@example.net"], []

    async def point_of_no_return(trace=""):
        steps.append(("point of no return", len(driver.sent())))

    async def on_sent(refused):
        steps.append(("sent", len(driver.sent())))

    raw = letter("Offer", sender="office@example.com", To="kim@example.org")
    refused = await driver.sender().send(
        "office@example.com", recipients, raw, point_of_no_return, on_sent, keep_copy=True
    )
    assert refused == {}
    assert steps == [("point of no return", 0), ("sent", 1)]
    (left,) = driver.sent()
    assert (left.recipients, left["Subject"], left["Bcc"]) == (recipients, "Offer", None)
    async with asyncio.timeout(60):
        while not (copies := await found(mailbox, await folder_for(mailbox, FolderUse.SENT))):
            await asyncio.sleep(0.02)
    (copy,) = (await mailbox.contents(copies)).values()
    assert Mail(copy).header("Bcc") == "boss@example.net"


async def test_nothing_leaves_before_the_point_of_no_return(driver, mailbox):
    with pytest.raises(Withdrawn):
        await driver.sender().send(
            "office@example.com", ["office@example.com"], letter("No"), withdraw, keep_copy=True
        )
    assert not driver.sent()
    assert await found(mailbox, await folder_for(mailbox, FolderUse.SENT)) == []
