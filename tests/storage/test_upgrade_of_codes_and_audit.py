"""Format 2's invitations, link codes and English audit details get their tables and columns."""

import pytest

from storage import Store, audit, invitations, link_codes
from storage.ids import External
from storage.values import DetailKind
from tests.storage.old_store import dump, fill

pytestmark = pytest.mark.own_store

ADA, MIA, MAX = (External("telegram", id) for id in ("1", "11", "12"))


def mark(old, name):
    return next(row["value"] for row in old["tables"]["marks"] if row["name"] == name)


def add_to_audit(old, event, detail, at):
    rows = old["tables"]["audit"]
    rows.append(rows[-1] | {"id": rows[-1]["id"] + 1, "event": event, "detail": detail, "at": at})
    old["sequences"]["audit"] = rows[-1]["id"]


async def after_upgrade(url, old, work):
    """Upgrade the store, and run `work` at the moment when the old one was saved."""

    def back_then(db):
        db.now = old["now"]
        return work(db)

    fill(url, old, 2)
    async with Store.open(url) as store:
        return await store.write(back_then)


async def test_an_open_invitation_stays_open(url):
    old = dump(2)
    ((number, code_hash, left, ends, _maker),) = mark(old, "invitations")[1]
    found = await after_upgrade(url, old, invitations.still_open)
    assert found == [invitations.Invitation(number, code_hash, left, ends, "telegram", "1")]


async def test_no_invitation_s_number_is_given_out_again(url):
    old = dump(2)
    mark(old, "invitations")[0] = 7
    assert await after_upgrade(url, old, lambda db: invitations.add(db, "hash", ADA, 1, 0)) == 8


async def test_only_people_taken_out_since_an_invitation_was_made_are_barred(url):
    old = dump(2)
    add_to_audit(old, "demoted", "11 Mia", old["now"] - 86400)
    add_to_audit(old, "demoted", "12 Max", old["now"])

    def barred(db):
        return [account for account in (ADA, MIA, MAX) if invitations.is_barred(db, 1, account)]

    assert await after_upgrade(url, old, barred) == [MAX]


async def test_a_link_code_still_works(url):
    old = dump(2)
    (code_hash,) = mark(old, "link codes")
    assert await after_upgrade(url, old, lambda db: link_codes.maker_of(db, code_hash)) == MIA


async def test_details_get_their_kind_and_values(url):
    old = dump(2)
    add_to_audit(old, "done", "3 of 4", old["now"])
    rows = await after_upgrade(url, old, lambda db: audit.rows(db, range(100)))
    found = {row.detail: (row.detail_kind, row.detail_values) for row in rows}
    assert found["1, for task 1"] == (DetailKind.STANDING_YES_FOR_TASK, [1, 1])
    assert found["21 Ivy, by invitation 1"] == (DetailKind.BY_INVITATION, ["21 Ivy", 1])
    assert found["The reason: Not today"] == (DetailKind.REASON, ["Not today"])
    assert found["3 of 4"] == (None, None)  # It is a tool's result.
    for row in rows:
        if row.detail_kind:
            assert str(audit.Detail(row.detail_kind, tuple(row.detail_values))) == row.detail
