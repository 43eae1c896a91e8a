"""Every turn pays for the instructions and the tools' descriptions, so they have a budget."""


async def test_a_greeting_is_small(bot, model, member):
    await member.says("Hello")
    assert len(str(model.last.body)) <= 6500


async def test_with_every_account_an_admins_greeting_is_still_small(world, model, admin):
    nowhere = "user:password@127.0.0.1:1"  # No account is opened before a tool needs it.
    dav = {f"SAYSO_{kind}_URL": f"http://{nowhere}" for kind in ("CALDAV", "CARDDAV")}
    await world.start(SAYSO_IMAP_URL=f"imap://{nowhere}", **dav)
    await admin.says("Hello")
    assert {"search_mail", "list_events", "add_contact"} <= set(model.last.tools)
    assert len(str(model.last.body)) <= 11_000
