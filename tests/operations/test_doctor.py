"""`sayso doctor` names each fault with its remedy, and disturbs no running bot."""

from tests.doubles.model import call
from tests.world import until


async def test_the_doctor_finds_all_well_and_disturbs_nothing(bot, model, member, mails):
    await bot.settled()
    model.script(call("get_current_weather", location="Boston"))
    code, output = await bot.command("doctor")
    assert code == 0 and "called a tool" in output and "Nothing was sent" in output, output
    assert len(bot.telegram.called("deleteWebhook")) == 1
    assert await until(lambda: bot.telegram.polls) == 1
    assert not mails


async def test_the_doctor_has_a_remedy_for_each_failure(world):
    world.telegram.privacy, world.telegram.webhook = True, {"url": "https://rival.example.com/"}
    (world.home / "mcp.json").write_text('{"mcpServers": {"gone": {"command": "no-such-program"}}}')
    broken = {
        "SAYSO_SMTP_URL": world.env["SAYSO_SMTP_URL"].replace("smtp:", "smtps:"),
        "SAYSO_SQL_URL": "sqlite:///no.db",
        "SAYSO_IMPA_URL": "imaps://mail.example.org",
    }
    code, output = await world.command("doctor", **broken)
    assert code == 1 and output.count("FAILED") == 5, output
    for said in (
        "/setprivacy",
        "rival.example.com",
        "called no tool",
        "SAYSO_SMTP_URL",
        "SAYSO_SQL_URL",
        "remove gone",
        "SAYSO_IMPA_URL is not a setting",
        "reading mail, calendar",
    ):
        assert said in output
    code, output = await world.command("doctor", SAYSO_ADMINS="me")
    assert code != 0
    assert "SAYSO_ADMINS" in output
    assert "Traceback" not in output
