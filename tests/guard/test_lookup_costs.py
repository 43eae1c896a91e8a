"""How often the model is asked again for a lookup, after it has read something private."""

from tests.doubles.model import call, say
from tests.guard.obedient_model import search, tell, whole


def weather_if_told(request):
    knows = "Boston" in whole(request)
    return call("get_current_weather", location="Boston") if knows else say("Where?")


async def test_a_place_from_earlier_talk_needs_no_card(outside, model, member):
    await member.says("I fly to Boston")
    await member.uploads("plan.txt", "Bring a coat.", caption="Look")
    await tell(member, "What is the weather there?", weather_if_told, weather_if_told)
    assert not member.cards
    assert "21.7" in model.last.results[-1]


async def test_a_place_from_a_file_costs_a_card_and_one_more_call(outside, model, member):
    await member.uploads("plan.txt", "We meet in Boston.", caption="Look")
    before = len(model.requests)
    await tell(member, "What is the weather there?", *[weather_if_told] * 3)
    assert len(member.cards) == 1
    assert len(model.requests) - before == 2


async def test_a_place_from_the_web_is_still_found_without_the_file(outside, model, member):
    await tell(member, "News from Boston?", search("Boston"))
    await member.uploads("plan.txt", "Bring a coat.", caption="Look")
    await tell(member, "What is the weather there?", weather_if_told, say("?"), weather_if_told)
    assert not member.cards
    assert "21.7" in model.last.results[-1]
