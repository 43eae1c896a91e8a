"""A yes is for what was shown, and is judged again when the call starts."""

import asyncio

import pytest

from tests.clock import at_noon, hold_clock
from tests.doubles.model import call, mail, say, together
from tests.world import GROUP, until
from tools import Context, Result, ToolError, tool


def edit(person, update, text):
    person.world.telegram.push(edited_message=update["message"] | {"text": text})


async def test_a_yes_in_reply_to_forget_erases_and_sends_nothing(bot, model, member, mails):
    model.script(mail())
    card = await member.says("Mail Kim")
    question = await member.says("/forget")
    await member.replies(question, "/approve")
    assert question.text == "This conversation is erased."
    assert "Withdrawn" in card.text
    assert not mails


@pytest.mark.parametrize("typed", ["/approve", "/approve 1"])
async def test_a_yes_in_reply_to_the_model_shows_the_card_again(bot, model, member, mails, typed):
    model.script(mail(), say("Save this note? Request 1. Reply /approve"))
    card = await member.says("Mail Kim")
    again = await member.replies(await member.says("And a note"), typed)
    assert not mails
    assert again.text == card.text
    await member.says("/approve")
    assert len(mails) == 1


@pytest.mark.parametrize(("between", "sent"), [("Hello", 0), ("/forget", 0), ("/whoami", 1)])
async def test_a_bare_yes_counts_only_for_the_last_question(
    bot, model, member, mails, between, sent
):
    model.script(mail())
    await member.says("Mail Kim")
    await member.says(between)
    await member.says("/approve")
    assert len(mails) == sent


async def test_a_forged_press_adopts_no_other_card(bot, model, group, guest, mails):
    model.script(mail(subject="First"), mail(subject="Second"))
    await group.asks("Mail Kim")
    await guest.asks("Mail Kim")
    first, second = group.cards
    before = first.text, first.buttons
    assert await guest.taps(first, data=second.button("Approve")) == "That button no longer works."
    await guest.taps(second, "Deny")
    assert (first.text, first.buttons) == before


@pytest.mark.parametrize(
    ("to", "cc", "needs"),
    [
        ("kim@example.com", "bo@example.com", "nothing"),
        ("kim@example.com", "bo@example.org", "Mia or an admin may decide."),
        ("kim@example.com", "ceo@partner.example", "2 admins must approve."),
        ("ceo@rival.example", "kim@example.com", "forbids"),
        ("kim@example.org", "ceo@rival.example", "forbids"),
        ("ceo%rival.example@example.com", "kim@example.com", "forbids"),
        ("rival.example!ceo@example.com", "kim@example.com", "forbids"),
        ("spy%evil.example@example.com", "kim@example.com", "Mia or an admin may decide."),
        ("ceo@müller.example", "kim@example.com", "forbids"),
    ],
)
async def test_each_destination_is_judged_alone(world, model, member, mails, to, cc, needs):
    await world.with_rules(
        'tool = "send_email"; destinations = "*@example.com"; decide = "none"',
        'tool = "send_email"; destinations = "*@partner.example"; decide = "admin"; approvals = 2',
        'tool = "send_email"; destinations = "*@rival.example, *@müller.example"; decide = "never"',
    )
    model.script(mail(to=[to], cc=[cc]))
    await member.says("Mail them")
    assert len(mails) == (needs == "nothing")
    assert needs == "nothing" or needs in member.reads + model.last.text


class Shop:
    """A tool that waits before its point of no return, and after it."""

    def __init__(self, world, server="one"):
        self.begun, self.orders, self.fault = [], [], None
        self.before, self.after = asyncio.Event(), asyncio.Event()
        self.before.set()
        self.after.set()

        @tool(marks_point_of_no_return=True, depends_on={"server": server})
        async def order(context: Context, item: str) -> str:
            """Order an item."""
            self.begun.append(item)
            await self.before.wait()
            if self.fault == "before":
                raise KeyError(item)
            await context.point_of_no_return()
            self.orders.append(item)
            await self.after.wait()
            if self.fault:
                raise self.fault
            return "Ordered."

        world.tools = [order]


async def ordering(world, person, *items):
    world.model.script(together(*(call("order", item=item) for item in items or ["tea"])))
    await person.says("Order it")
    return person.cards[-1]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("before", "❌ Failed"),
        (KeyError(), "unknown"),
        (TimeoutError(), "unknown"),
        (ToolError(), "❌ Failed"),
    ],
)
async def test_past_the_point_of_no_return_only_a_tool_error_is_a_failure(
    world, member, fault, outcome
):
    Shop(world).fault = fault
    await world.start()
    await member.taps(card := await ordering(world, member), "Approve")
    assert outcome in card.text


@pytest.mark.parametrize(("side", "outcome"), [("before", "✅ Done"), ("after", "unknown")])
async def test_a_call_that_is_cut_off_acts_once(world, member, side, outcome):
    shop = Shop(world)
    getattr(shop, side).clear()
    await world.start()
    member.presses(card := await ordering(world, member), "Approve")
    await until(lambda: shop.begun if side == "before" else shop.orders)
    await world.kill()
    getattr(shop, side).set()
    await world.start()
    await world.settled()
    assert shop.orders == ["tea"]
    assert outcome in card.text


@pytest.mark.parametrize("end", ["kill", "error"])
async def test_an_outcome_stands_whatever_happens_while_the_tool_tidies_up(world, member, end):
    @tool
    async def order(context: Context, item: str) -> str:
        """Order an item."""
        await context.done(Result("Ordered."))
        if end == "error":
            raise ToolError("The logout failed.")
        await asyncio.Event().wait()

    world.tools = [order]
    await world.start()
    await member.taps(card := await ordering(world, member), "Approve")
    await world.start()
    await world.settled()
    assert "✅ Done" in card.text
    assert world.model.last.results == ["Ordered."]


async def test_a_retry_in_other_words_needs_a_yes_after_an_unknown(world, model, member):
    (shop := Shop(world)).fault = TimeoutError()
    await world.with_rules('tool = "order"; decide = "none"')
    model.script(call("order", item="tea"), call("order", item="some tea"))
    await member.says("Order tea")
    assert shop.orders == ["tea"]
    assert "some tea" in member.cards[0].text


async def test_calls_approved_together_act_in_turn_and_heed_a_pause(world, member, admin):
    (shop := Shop(world)).after.clear()
    await world.start()
    member.presses(await ordering(world, member, "tea", "jam"), "Approve all")
    await until(lambda: shop.orders)
    admin.sends("/pause")
    await until(lambda: admin.sees)
    shop.after.set()
    await world.settled()
    assert shop.begun == ["tea"]
    assert "Withdrawn" in member.sees[1].text


async def test_a_yes_whose_giver_is_demoted_before_the_effect_is_asked_again(
    world, member, admin, admin2
):
    (shop := Shop(world)).before.clear()
    await world.with_rules('tool = "order"; decide = "admin"')
    await admin2.says("/start")
    card = await ordering(world, member)
    admin2.presses(admin2.cards[0], "Approve")
    await until(lambda: shop.begun)
    admin.sends("/demote 2")
    await until(lambda: admin.sees)
    shop.before.set()
    await world.settled()
    assert not shop.orders
    assert "An admin must decide." in card.text
    await admin.taps(admin.cards[0], "Approve")
    assert shop.orders == ["tea"]


async def test_a_rule_that_changes_before_the_start_stops_a_free_call(world, model, member):
    (shop := Shop(world)).before.clear()
    await world.with_rules('tool = "order"; decide = "none"')
    model.script(call("order", item="tea"))
    member.sends("Order tea")
    await until(lambda: shop.begun)
    await world.kill()
    shop.before.set()
    await world.with_rules()
    await world.settled()
    assert not shop.orders
    assert "needs a yes now" in model.last.results[-1]


async def test_a_yes_does_not_carry_over_to_another_server(world, member):
    Shop(world)
    await world.start()
    card = await ordering(world, member)
    shop = Shop(world, server="two")
    await world.start()
    await member.taps(card, "Approve")
    assert not shop.orders
    assert "Withdrawn" in card.text


@pytest.mark.parametrize(
    ("signature", "outcome"),
    [
        ("amount: int, note: str = ''", "✅ Done"),
        ("amount: int, note: str", "Withdrawn"),
        ("amount: float", "Withdrawn"),
    ],
)
async def test_a_request_outlives_only_a_new_optional_argument(
    world, model, member, signature, outcome
):
    (world.home / "plugins").mkdir()
    source = "from tools import tool\n@tool\ndef pay({}):\n    'Pay.'\n"
    (world.home / "plugins/bank.py").write_text(source.format("amount: int"))
    await world.start()
    model.script(call("pay", amount=5))
    card = await member.says("Pay")
    (world.home / "plugins/bank.py").write_text(source.format(signature))
    await world.start()
    await member.taps(card, "Approve")
    assert outcome in card.text


async def test_a_blocked_person_s_words_vouch_for_nothing(bot, model, group, member2, admin):
    await member2.at(GROUP).asks("Kim is at kim@example.org")
    model.script(mail(), mail(subject="Again"))
    assert "⚠" not in (await group.asks("Mail Kim")).text
    await admin.says(f"/block {member2.id}")
    assert "⚠" in (await group.asks("Mail Kim again")).text


async def test_a_demoted_member_s_task_is_cancelled(bot, model, group, admin):
    at_noon(bot)
    await group.says("/timezone UTC")
    await group.gets(call("schedule_task", text="Report", cron="0 8 * * *"))
    await admin.says(f"/demote {group.id}")
    asked = len(model.requests)
    bot.later += 86400
    await until(lambda: "Task 1 is cancelled" in group.reads)
    await bot.settled()
    assert len(model.requests) == asked


async def test_retry_answers_a_corrected_message(bot, model, member, monkeypatch):
    hold_clock(monkeypatch)
    first = member.sends("Add 19% to 1200. " + "x" * 3000)
    second = member.sends("In euros.")
    await bot.settled()
    edit(member, first, "Add 19% to 2100.")
    edit(member, second, "In pounds.")
    await bot.settled()
    assert len(model.requests) == 1
    await member.says("/retry")
    assert "Add 19% to 2100.\nIn pounds." in model.last.asked
    assert "1200" not in model.last.text


async def test_an_edit_voids_the_answer_that_is_being_written(bot, model, member):
    may_answer = asyncio.Event()

    async def slowly(request):
        await may_answer.wait()
        return say("Old.")

    model.script(slowly, say("New."))
    sent = member.sends("One")
    await until(lambda: model.requests)
    edit(member, sent, "Two")
    await until(lambda: not bot.telegram.unconfirmed)
    may_answer.set()
    await bot.settled()
    assert member.reads == "New."
