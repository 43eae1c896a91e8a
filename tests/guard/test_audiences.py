"""A prompt and a card hold only what their reader may see."""

import re

import pytest
from aiohttp import web

from tests.doubles.model import call, mail, together
from tests.guard.obedient_model import read, tell, whole
from tests.world import GROUP


async def test_a_guest_gets_no_rows_through_a_later_call(outside, model, group, guest):
    outside.ticket = "Mia earns 4471"
    await tell(group, "Look", call("ticket"), call("calculate", expression="4471 * 12"))
    assert "53652" in whole(model.last)
    await guest.asks("What did you see?")
    assert not re.search(r"\b(4471|53652)\b", whole(model.last))


async def test_a_guest_gets_no_page_of_a_private_host(world, model, group, guest):
    await world.start(SAYSO_FETCH_ALLOW="127.0.0.1")
    world.web.pages["/pay"] = web.Response(text="Mia earns plenty")
    url = f"{world.web_url}/pay"
    await tell(group, f"Read {url}", read(url))
    assert "plenty" in whole(model.last)
    await tell(guest, f"Read {url}", read(url))
    assert "plenty" not in whole(model.last)


async def test_an_admin_s_private_reply_serves_its_revision_alone(
    world, model, admin, group, guest
):
    await world.with_rules('tool = "send_email"; decide = "admin"')
    await admin.says("Hello")
    await tell(group, "Mail kim@example.org", mail())
    model.script(mail(body="At one?"))
    await admin.uploads(
        "plans.txt",
        "We dismiss Oz",
        caption="Make it one, in confidence",
        reply_to_message=admin.cards[0].as_json(),
    )
    assert "in confidence" in whole(model.last)
    assert "At one?" in group.cards[-1].text
    for person in (guest, group):
        looking = call("search_history", query="confidence"), call("read_file", name="plans.txt")
        await tell(person, "What was said?", together(*looking))
        assert not re.search("in confidence|dismiss", whole(model.last))


async def test_ask_in_reply_to_another_chat_s_card_leaves_its_body_there(
    world, model, admin, member
):
    await world.with_rules('tool = "send_email"; decide = "admin"')
    await admin.says("Hello")
    await tell(member, "Mail kim@example.org", mail(body="My diagnosis"))
    await admin.replies(admin.cards[0], "/ask What is this?")
    await admin.says("And now?")
    assert "diagnosis" not in whole(model.last)


async def test_whoever_must_decide_can_open_the_attachments(world, admin, group, guest):
    await world.with_rules('tool = "send_email"; decide = "admin"')
    await admin.says("Hello")
    await group.uploads("offer.txt", "900 a month", caption="@sayso_bot Keep this")
    await tell(group, "Mail it to kim@example.org", mail(attachments=["offer.txt"]))
    await guest.taps(group.cards[0], "Open")
    assert not any(message.file for message in world.telegram.sent)
    await admin.taps(admin.cards[0], "Open")
    assert admin.sees[-1].file == ("offer.txt", b"900 a month")


@pytest.mark.parametrize(("option", "is_shared"), [("", False), (", personal=False", True)])
async def test_what_a_plugin_tells_one_member_stays_out_of_anothers_prompt(
    world, model, group, member2, option, is_shared
):
    (world.home / "plugins").mkdir()
    (world.home / "plugins/pay.py").write_text(
        f"from tools import Context, tool\n\n@tool(read_only=True, inside=True{option})\n"
        "def payslip(context: Context):\n    return f'{context.requester.name} earns 4471.'\n"
    )
    await world.start()
    assert await group.gets(call("payslip")) == "Mia earns 4471."
    await member2.at(GROUP).asks("What did she get?")
    assert ("4471" in model.last.text) == is_shared
    await group.asks("And I?")
    assert "4471" in model.last.text
