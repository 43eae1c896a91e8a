"""The accounts through which the web chat and the API speak for a person."""

from storage import Db, Store, account_links, chats, made_accounts, people
from storage.ids import API, WEB, External
from storage.people import Person

TELEGRAM = External("telegram", "7", is_bare=True)
SLACK = External("slack", "U7")


def writes_on(db: Db, account: External) -> Person:
    person = people.meet(db, account)
    chats.change(db, chats.meet(db, account, person.id).id, reachable=True)
    return person


async def test_a_made_account_is_the_persons_but_not_one_of_their_ids(url):
    def check(db: Db) -> None:
        ana = writes_on(db, TELEGRAM)
        chat = made_accounts.chat_of(db, ana, WEB)
        assert chat.handle == "web:7"
        assert made_accounts.chat_of(db, ana, WEB) == chat
        assert people.find(db, chat.external) == ana
        assert people.accounts(db, ana.id) == {"telegram": "7"}

    async with Store.open(url) as store:
        await store.write(check)


async def test_notices_go_to_the_web_chat_only_for_want_of_another_and_never_to_the_api(url):
    def check(db: Db) -> None:
        db.platforms = ["telegram", WEB, API]
        ana = writes_on(db, TELEGRAM)
        for platform in (WEB, API):
            chats.change(db, made_accounts.chat_of(db, ana, platform).id, reachable=True)
        assert chats.private(db, ana.id).platform == "telegram"
        assert chats.private(db, ana.id, API).platform == "telegram"
        assert chats.private(db, ana.id, WEB).platform == WEB
        assert [chat.platform for chat in chats.reachable(db, ana.id)] == ["telegram"]

        db.platforms = [WEB, API]
        assert chats.private(db, ana.id).platform == WEB
        owner = people.meet(db, made_accounts.OWNER)
        made_accounts.chat_of(db, owner, API)
        assert chats.private(db, owner.id).handle == "web:owner"

    async with Store.open(url) as store:
        await store.write(check)


async def test_each_account_takes_its_web_chat_along_when_they_are_separated(url):
    def check(db: Db) -> None:
        first, other = writes_on(db, SLACK), writes_on(db, TELEGRAM)
        ours, theirs = (made_accounts.chat_of(db, one, WEB).id for one in (first, other))
        joined = account_links.join(db, first, other)
        assert made_accounts.chat_of(db, joined, WEB).id == ours

        stays, left = account_links.part(db, joined.id, TELEGRAM)
        assert made_accounts.chat_of(db, people.get(db, stays), WEB).id == ours
        assert made_accounts.chat_of(db, people.get(db, left), WEB).id == theirs
        assert people.find(db, External(WEB, "7")) == people.get(db, left)

    async with Store.open(url) as store:
        await store.write(check)
