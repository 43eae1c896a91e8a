"""The Usage page."""

from storage import people, usage

MILLION = 1_000_000


def spend(db, person, model, days_ago=0, **counts):
    now = db.now
    db.now -= days_ago * usage.DAY
    usage.add(db, person, model, **{"cached": 0, "output": 0} | counts)
    db.now = now


async def test_members_see_their_own_usage_and_admins_everybody_s(console, world, admin, member):
    ada, mia = await console.sign_in(admin), await console.sign_in(member)
    assert "No tokens used yet" in (await mia.get("/usage")).text

    def fill(db):
        people.change(db, 12, name="Max")
        spend(db, member.id, "gpt-4o", input=2 * MILLION, cached=MILLION)
        spend(db, member.id, "gpt-4o", days_ago=3, input=MILLION)
        spend(db, member.id, "gpt-4o", days_ago=40, input=MILLION)
        spend(db, 12, "home-made", input=4 * MILLION)
        for person in range(100, 110):
            spend(db, person, "home-made", input=10)

    await world.app.store.write(fill)
    own = await mia.get("/usage")
    assert own.words("//*[@id='by-model']//tbody") == "gpt-4o 2 3,000,000 33% $6.25"
    assert "Saved by caching $1.25" in own.text
    assert "3,000,000 tokens, about $6.25" in (await member.says("/usage")).text
    assert own.find("//*[@class='chart']//rect/@height") == ["50.0%", "100.0%"]
    assert len(own.find("//*[@id='by-day']//tbody/tr")) == 2
    for hidden in ("Max", "home-made", "/usage/everyone", world.env["OPENAI_BASE_URL"]):
        assert hidden not in own.html
    assert (await mia.get("/usage/everyone")).status == 403

    everybodys, names = await ada.get("/usage/everyone"), "//*[@id='by-person']//bdi/text()"
    assert "Cost $6.25+ Some prices are unknown." in everybodys.text
    assert everybodys.find(names)[:2] == ["Max (12)", "Mia (11)"]
    rest = await ada.get(everybodys.find("//a[@rel='next']/@href")[0])
    assert rest.find(names) == ["108", "109"]
