"""Whole conversations on Slack, with the real library against a stand-in."""

import pytest

from bot.agent.wording import quoted
from tests.doubles.model import mail, say
from tests.doubles.slack import APP_TOKEN, BOT_TOKEN, ME, Slack, buttons, elements, shown
from tests.world import until


@pytest.fixture
async def slack(world):
    """The stand-in, with no bot started."""
    server = Slack()
    world.env |= {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN}
    world.env["SLACK_API_URL"] = await world.serve(server.app) + "/api"
    world.env["SAYSO_ADMINS"] += ",slack:UANN"
    world.env["SAYSO_MEMBERS"] += ",slack:UBOB"
    world.env["SAYSO_GROUPS"] += ",slack:CTEAM"
    yield server
    assert (server.refused, server.alerted, server.unfurled) == ([], [], [])


async def start(world, slack):
    await stop(world, slack)
    await world.start()
    await until(lambda: slack.socket)


async def stop(world, slack):
    await world.kill()
    await until(lambda: not slack.socket)


async def seen(slack, channel, words):
    return (await until(lambda: [m for m in slack.sent(channel) if words in shown(m)]))[-1]


async def card_for(slack, model, channel="DBOB", thread=None, **draft):
    model.script(mail(**draft), say("It went."))
    slack.say("UBOB", f"<@{ME}> Mail <mailto:kim@example.org|kim@example.org>", channel, thread)
    return (await until(lambda: [m for m in slack.sent(channel) if buttons(m)]))[-1]


async def test_a_card_is_exact_and_its_button_outlives_a_restart(world, slack, model, mails):
    await start(world, slack)
    body = "2*3*4 _a_ ~b~ `c` &amp; <!channel> :smile: https://example.org/a"
    card = await card_for(slack, model, body=body)
    assert body in shown(card)
    await world.settled()
    await start(world, slack)
    for _ in range(2):
        slack.press("UBOB", card, "Approve")
    await seen(slack, "DBOB", "It went.")
    await until(lambda: "✅ Done" in shown(card) and len(slack.whispers) == 2)
    assert len(mails) == 1
    assert "Subject: Lunch" in shown(card)
    assert not buttons(card)


async def test_a_yes_in_a_card_s_thread_counts_though_sayso_was_down(world, slack, model, mails):
    await start(world, slack)
    card = await card_for(slack, model, "CTEAM")
    await world.settled()
    await stop(world, slack)
    slack.say("UBOB", "!approve", "CTEAM", card["ts"], live=False)
    await start(world, slack)
    await seen(slack, "CTEAM", "It went.")
    assert len(mails) == 1


async def test_only_what_came_while_down_is_caught_up_and_once(world, slack, model):
    slack.say("UBOB", "ancient")
    await start(world, slack)
    slack.say("UBOB", "first")
    await seen(slack, "DBOB", "OK.")
    await stop(world, slack)
    slack.say("UBOB", "second", live=False)
    slack.say("UBOB", "third")  # It is both in history and sent again.
    await start(world, slack)
    await until(lambda: len(slack.sent("DBOB")) == 3)
    await world.settled()
    await start(world, slack)
    slack.event(slack.channels["DBOB"][1] | {"type": "app_mention"}, attempt=3)
    slack.say("UBOB", "fourth")
    await until(lambda: len(slack.sent("DBOB")) == 4)
    asked = [request.words[-1].split()[0] for request in model.requests]
    assert asked == ["first", "second", "third", "fourth"]


async def test_a_thread_is_a_conversation_with_its_own_cards(world, slack, model, mails):
    await start(world, slack)
    root = slack.say("UANN", "Lunch is at the harbour", "CTEAM")
    card = await card_for(slack, model, "CTEAM", root["ts"])
    assert "Lunch is at the harbour" in model.last.text
    model.script(mail(subject="Dinner"), say("It went."))
    slack.press("UBOB", card, "Edit")
    [form] = await until(lambda: slack.forms)
    slack.submit("UBOB", form, "Make it dinner")
    await seen(slack, "CTEAM", "Dinner")
    assert "Make it dinner" in model.last.text
    await world.settled()  # A typed yes counts only for a card that is known to have been sent.
    slack.say("UBOB", "!approve", "CTEAM", root["ts"])
    await seen(slack, "CTEAM", "It went.")
    assert len(mails) == 1
    assert {message["thread_ts"] for message in slack.sent("CTEAM")} == {root["ts"]}


async def test_a_file_is_read_and_a_voice_clip_is_heard(world, slack, model):
    await start(world, slack)
    file = slack.keep("notes.txt", b"The gate code is on the fridge.", mimetype="text/plain")
    slack.say("UBOB", "Read this", subtype="file_share", files=[file])
    await seen(slack, "DBOB", "OK.")
    assert "The gate code is on the fridge." in model.last.text
    model.transcript = "What time is it?"
    clip = slack.keep("a.m4a", b"sound", mimetype="audio/mp4", subtype="slack_audio", user="UBOB")
    slack.say("UBOB", "", subtype="file_share", files=[clip])
    await until(lambda: len(model.requests) == 2)
    assert model.heard == b"sound"
    assert "What time is it?" in model.last.text


async def test_a_model_s_words_alert_nobody_and_link_only_to_what_was_typed(world, slack, model):
    await start(world, slack)
    words = (
        "<!channel> <@UANN> @here [a](https://evil.example/><!everyone>) <https://evil.example|b>"
    )
    model.script(say(f"{words} See https://example.org/a?b=1&c=2."))
    slack.say("UBOB", f"<@{ME}> Is <https://example.org/a?b=1&amp;c=2> good?", "CTEAM")
    answer = await seen(slack, "CTEAM", "<!channel> <@UANN> @here")
    urls = [one["url"] for one in elements(answer) if one["type"] == "link"]
    assert urls == ["https://example.org/a?b=1&c=2"]
    assert slack.alerted == []


async def test_an_admin_s_invitation_allows_a_channel_and_the_slash_command_works(world, slack):
    await start(world, slack)
    slack.event(
        {"type": "member_joined_channel", "user": ME, "channel": "COTHER", "inviter": "UANN"}
    )
    await seen(slack, "COTHER", "This group is allowed.")
    slack.slash("UBOB", "DWITHEVE", "whoami")
    await seen(slack, "DBOB", "slack:UBOB")


async def test_a_mention_in_the_slash_command_names_the_person(world, slack):
    await start(world, slack)
    slack.slash("UANN", "DANN", "allow @Eve")
    await until(lambda: slack.sent("DANN"))
    slack.say("UEVE", "Hello")
    await seen(slack, "DEVE", "OK.")


async def test_an_alert_is_quoted_to_the_model_when_somebody_asks_in_its_thread(
    world, slack, model
):
    await start(world, slack)
    alert = slack.alert("CTEAM", attachments=[{"title": "Disk full", "text": "db-1 is at 97%"}])
    slack.say("UBOB", f"<@{ME}> What is this?", "CTEAM", alert["ts"])
    await seen(slack, "CTEAM", "OK.")
    assert quoted("In reply to Monitor", "Disk full\ndb-1 is at 97%") in model.last.words[-1]


async def test_a_forwarded_file_is_read(world, slack, model):
    await start(world, slack)
    file = slack.keep("notes.txt", b"The gate code is on the fridge.", mimetype="text/plain")
    slack.say("UBOB", "Read this", attachments=[{"is_share": True, "files": [file]}])
    await seen(slack, "DBOB", "OK.")
    assert "The gate code is on the fridge." in model.last.text
