import pytest

from bot.approval.policy import Policy
from bot.approval.roles import Seat
from bot.approval.rules import Rule
from bot.settings import SettingsError
from storage.values import Role
from tests.doubles.model import mail
from tools import tool
from tools.plugins.toolbox import Toolbox

send = tool(name="send", guests=True, destinations=["to"])(lambda to: None)
look = tool(name="look", read_only=True, guests=True)(lambda: None)
query = tool(name="query", read_only=True)(lambda: None)
OURS = {"tool": "se*", "destinations": "*@example.com, example.com", "decide": "none"}


@pytest.mark.parametrize(
    ("rules", "used", "to", "member", "guest"),
    [
        ([], send, [], "requester", "admin"),
        ([], look, [], "none", "none"),
        ([], query, [], "none", "never"),
        ([OURS], send, ["A@Example.com", "b@example.com"], "none", "admin"),
        ([OURS], send, ["a@example.com", "b@example.org"], "requester", "admin"),
        ([OURS], send, "spy@example.net, a@example.com", "requester", "admin"),
        ([OURS], send, ["a@example.com.evil.test"], "requester", "admin"),
        ([OURS], send, "spy@example.net a@example.com", "requester", "admin"),
        ([OURS], send, "+4930123456; Kim <a@example.com>", "requester", "admin"),
        ([OURS], send, "Kim Lee <a@example.com>", "none", "admin"),
        ([OURS], send, [], "requester", "admin"),
        ([OURS], send, "https://example.com/a", "none", "admin"),
        ([OURS], send, "https://evil.test/?a@example.com", "requester", "admin"),
        ([OURS], send, "https://example.com@evil.test/", "requester", "admin"),
        ([OURS | {"guests": True}], send, ["a@example.com"], "none", "none"),
        ([OURS, {"tool": "*", "decide": "Never"}], send, ["a@example.com"], "none", "never"),
        ([{"tool": "*", "decide": "admin"}], look, [], "admin", "admin"),
        ([{"tool": "*", "decide": "admin"}], query, [], "admin", "never"),
        ([{"tool": "query", "decide": "admin", "guests": True}], query, [], "admin", "admin"),
    ],
)
def test_the_first_rule_that_matches_applies(rules, used, to, member, guest):
    policy = Policy(Toolbox([used]), [Rule(**rule) for rule in rules])
    verdicts = [
        policy.judge(used, Seat(1, role), {"to": to}).decide for role in (Role.MEMBER, Role.GUEST)
    ]
    assert verdicts == [member, guest]
    assert policy.judge(used, Seat(1, Role.STRANGER), {"to": to}).decide == "never"


@pytest.mark.parametrize(
    ("rule", "named"),
    [
        (
            'tool = "*"; decide = "admin"; aprovals = 2',
            "rule 1: unknown key aprovals. Did you mean approvals",
        ),
        ('tool = "*"; decide = "boss"', "decide = 'boss'"),
        ('tool = "*"', "decide is missing"),
        ('tool = "*"; decide = "admin"; approvals = 0', "approvals = 0"),
        ('tool = "*"; decide = "none"; approvals = 2', "approvals means nothing"),
        ('tool = "*"; decide = "never"; destinations = "@example.com"', "not @example.com"),
        ('tool = "send_mail"; decide = "never"', "send_mail. Did you mean send_email"),
    ],
)
async def test_a_wrong_rule_stops_the_start(world, rule, named):
    with pytest.raises(SettingsError, match=named):
        await world.with_rules(rule)


async def test_rules_let_through_and_forbid(world, model, member, mails):
    await world.with_rules(
        'tool = "send_email"; destinations = "*@example.org"; decide = "none"',
        'tool = "send_email"; decide = "never"',
    )
    assert (
        "send_email (is not allowed; *@example.org: runs at once)"
        in (await member.says("/tools")).text
    )
    model.script(mail(), mail(cc=["spy@example.net"]))
    await member.says("Mail Kim")
    assert len(mails) == 1 and not member.cards and "A rule forbids" in model.last.results[1]
    assert [entry.event for entry in await world.audited()] == ["allowed", "done", "refused"]


async def test_repeating_an_unknown_call_needs_a_yes_whatever_the_rules(
    world, model, member, mails
):
    await world.with_rules('tool = "send_email"; decide = "none"')
    world.mailbox.verdict = ""
    model.script(mail(), mail())
    await member.says("Mail Kim")
    assert len(mails) == 1 and "unknown" in member.sees[0].text and member.cards
