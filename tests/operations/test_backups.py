"""A bot carries on from its backup, and from a store that was moved to PostgreSQL."""

import shutil

import pytest

from tests import databases
from tests.doubles.model import call, mail


async def live_a_little(bot, model, member):
    await member.uploads("a.csv", "n\n1\n2", caption="My locker is 4471")
    await member.gets(call("set_reminder", text="Ficus", at="2099-01-01T08:00Z"))
    model.script(mail())
    return await member.says("Mail Kim")


async def goes_on(bot, model, member, card, mails):
    await member.taps(card, "Approve")
    assert len(mails) == 1 and "4471" in model.last.text
    assert "Ficus" in (await member.says("/reminders")).text
    assert "[3]" in await member.gets(call("query_files", sql="select sum(n) from a"))
    model.script(mail(subject="Two"))
    assert "Request 2, asked by Mia." in (await member.says("Another")).text


async def test_a_backup_of_a_running_bot_is_restored(bot, model, member, mails, tmp_path):
    await live_a_little(bot, model, member)
    code, output = await bot.command("backup", str(tmp_path / "copy.db"))
    assert code == 0, output
    assert "exists already" in (await bot.command("backup", str(tmp_path / "copy.db")))[1]
    (home := tmp_path / "new home").mkdir()
    shutil.copy(tmp_path / "copy.db", home / "sayso.db")
    await bot.start(SAYSO_HOME=str(home), SAYSO_DATABASE_URL="")
    await bot.settled()
    await goes_on(bot, model, member, member.cards[-1], mails)


@pytest.mark.own_store
async def test_a_store_moves_to_postgresql(bot, model, member, mails):
    with databases.fresh("postgresql") as url:
        card = await live_a_little(bot, model, member)
        await bot.kill()
        code, output = await bot.command("move", url)
        assert code == 0 and "1 reminders" in output, output
        code, output = await bot.command("move", url)
        assert code != 0
        assert "already" in output
        assert "Traceback" not in output
        await bot.start(SAYSO_DATABASE_URL=url)
        await goes_on(bot, model, member, card, mails)
        await bot.kill()
