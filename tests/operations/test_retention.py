"""Old rows are deleted, and those that are still needed are kept."""

from storage import retention, seen_events, tables
from tests.doubles.model import mail


async def test_old_rows_are_pruned(bot, model, member):
    await member.uploads("a.txt", "Old file", caption="Old words")
    await bot.start(SAYSO_REQUEST_HOURS="9999")
    model.script(mail(subject="Two"))
    await member.says("Pending for long")
    bot.later, store = 31 * 86400, bot.app.store
    await member.says("New words")
    await store.write(seen_events.prune)
    await retention.prune(store, 30)
    assert (
        b"Old " not in bot.stored() and b"New words" in bot.stored() and b"for long" in bot.stored()
    )
    assert len(await store.read(lambda db: db.run(tables.inbox.select()))) == 1
    assert not await store.read(lambda db: db.run(tables.outbox.select()))
