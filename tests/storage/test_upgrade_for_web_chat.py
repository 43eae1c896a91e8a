"""A store of format 2 can hold a web chat after its upgrade."""

from storage import Db, Store, made_accounts, people, web_messages
from storage.ids import WEB, Place
from tests.storage.old_store import dump, fill


async def test_an_upgraded_store_keeps_and_erases_web_messages(url):
    def check(db: Db) -> None:
        place = Place(made_accounts.chat_of(db, people.admins(db)[0], WEB).id, "trip")
        row = web_messages.add(db, place, "key", {}, is_own=True, title="A trip")
        web_messages.attach(db, row.id, "plan.txt", b"Go")
        (file,) = web_messages.files_of(db, [row])
        assert [one.title for one in web_messages.topics(db, place.chat, 5)] == ["A trip"]
        assert web_messages.content_of(db, file.id) == b"Go"
        web_messages.erase(db, place)
        assert web_messages.content_of(db, file.id) is None

    fill(url, dump(2), 2)
    async with Store.open(url) as store:
        await store.write(check)
