"""An approved call is judged again when it starts, runs at most once, and is reported truly."""

import asyncio

import pytest

from tests.clock import at_noon
from tests.doubles.model import call, mail, never, together
from tests.world import until
from tools import Context, Result, ToolError, tool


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


async def test_a_yes_runs_that_call_alone(bot, model, member, mails):
    weather = call("get_current_weather", location="Boston")
    model.script(together(weather, mail(subject="One"), mail(subject="Two")))
    await member.says("Go")
    hits = len(bot.web.hits)
    assert "Which one" in (await member.says("/approve")).text
    await member.says("/approve 2")
    assert [sent["Subject"] for sent in mails] == ["Two"] and len(bot.web.hits) == hits


async def test_an_old_request_is_in_the_prompt_that_reports_on_it(world, model, member):
    await world.start(SAYSO_HISTORY_TOKENS="100")
    model.script(mail())
    card = await member.says("Mail Kim")
    for _ in range(3):
        await member.says("Filler " * 40)
    assert not [request for request in model.requests if request.tools][-1].results
    await member.taps(card, "Approve")
    report = [request for request in model.requests if request.tools][-1]
    assert report.results == ["The mail was sent to kim@example.org."]


async def test_a_side_effect_that_times_out_is_unknown(world, model, member):
    @tool(timeout=0.05)
    async def pay() -> None:
        await never()

    world.tools = [pay]
    await world.start()
    model.script(call("pay"))
    card = await member.says("Pay")
    await member.taps(card, "Approve")
    assert "unknown" in card.text and "may or may not" in model.last.results[0]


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


async def test_requests_and_outcomes_survive_a_real_kill(world, model, member, mails):
    model.script(mail())
    member.sends("Mail Kim")
    await world.spawn()
    await until(lambda: member.cards)
    member.sends("Hello")
    await until(lambda: "OK." in member.reads)
    await world.kill()

    world.mailbox.answering.clear()
    member.presses(card := member.cards[0], "Approve")
    await world.spawn()
    await until(lambda: mails)
    await world.kill()

    world.mailbox.answering.set()
    await world.start()
    await world.settled()
    assert len(mails) == 1 and "unknown" in card.text and not card.buttons
    assert [entry.event for entry in await world.audited()] == ["requested", "approved", "unknown"]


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
