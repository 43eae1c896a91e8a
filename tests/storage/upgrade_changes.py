"""What the upgrade means to change. Each function edits format 1's rows into what is expected."""

from unittest import mock

from tests.storage.old_store import MOVED_GROUP
from tests.world import GROUP


def text_of(number):
    return None if number is None else str(number)


def with_new_columns(rows):
    rows["cursors"], rows["pictures"] = [], []
    for call in rows["calls"]:
        call |= {"shown_length": None, "has_pictures": False}
    for reminder in rows["reminders"]:
        reminder["planned_at"] = reminder["due_at"] if reminder["cron"] else None
    for file in rows["files"]:
        file["owner"] = None if file["name"] == "plan.txt" else 12  # That one is a group's.
    rows["conversations"][-1]["gathering"] = [
        58,
        2,
        1798779195,
        1798779195.118352,
        1798779196.618352,
    ]


def with_nothing_lasting(rows):
    rows["standings"], rows["contacts"] = [], []
    for table, columns in {
        "turns": {"task": None, "run": None},
        "calls": {"planned": None, "not_before": None, "unasked": False},
        "reminders": {"recipient": None, "watch": None},
        "cards": {"step_id": None},
        "people": {"mail": None},
    }.items():
        for row in rows[table]:
            row |= columns


def with_chats(rows):
    """In the dump everybody has a private chat, and two chats spoke."""
    old, rows["people"], rows["accounts"], rows["chats"] = rows["people"], [], [], []
    for row in old:
        number, handle = row["id"], str(row["id"])
        known_as = {"platform": "telegram" if number else "terminal", "external_id": handle}
        chat = known_as | {"id": number, "handle": handle, "is_group": number < 0}
        chat |= {"reachable": row.pop("reachable"), "moved_to": row.pop("moved_to")}
        if number < 0:
            chat |= {"person_id": None} | {c: row[c] for c in ("name", "role", "listed")}
            row |= {"role": None, "listed": None, "speaks_for": number}
        else:
            chat |= {"person_id": number, "name": "", "role": None, "listed": None}
            row["speaks_for"] = None
        rows["chats"].append(chat)
        if number not in (-5, MOVED_GROUP):
            rows["people"].append(row | {"handle": handle})
            rows["accounts"].append(known_as | {"person_id": number, "username": None})


def with_text_ids(rows):
    rows["card_parts"] = [{"chat": 14, "message_id": "132", "card_id": 19}] + [
        {"chat": card["chat"], "message_id": str(card["message_id"]), "card_id": card["id"]}
        for card in rows["cards"]
    ]
    for card in rows["cards"]:
        del card["first_message_id"]
        card |= {"position": card["message_id"], "question_id": None, "is_latest": False}
    for row in rows["conversations"] + rows["cards"] + rows["outbox"]:
        del row["platform"]
        row["topic"] = {0: "", 7: "7", 8: "8"}[row["topic"]]
    for row in rows["turns"] + rows["cards"] + rows["outbox"]:
        row["message_id"] = text_of(row["message_id"])
    for row in rows["outbox"]:
        row |= {"in_doubt": False, "at": 0}
    rows["outbox"][-1]["body"]["asked_in"] = [GROUP, ""]
    for event in rows["inbox"]:
        event |= {"platform": "telegram", "event_id": str(event.pop("id"))}


def with_turns_in_parts(rows):
    speakers = {
        '"Mia", id 11, member,': ("Mia", "member"),
        '"Team", id -1001, guest,': ("Team", "guest"),
        '"News", id -77, guest,': ("News", "guest"),
        "": ("", None),
    }
    passages = rows["passages"] = []
    for turn in rows["turns"]:
        turn["speaker"], turn["speaker_role"] = speakers[turn["speaker"]]
        turn |= {"author": turn["requester"], "pieces": None, "no_tools": False}
        turn |= {"must_call": turn.pop("tool_choice"), "has_passages": bool(turn["context"])}
        if context := turn.pop("context"):
            passage = {"turn_id": turn["id"], "kind": "worded", "text": context, "source": ""}
            passages.append(passage | {"id": len(passages) + 1})


def with_approvals(rows):
    approvals = rows["approvals"] = []
    for request in rows["requests"]:
        request["content"] = request.pop("layout")
        for person in request.pop("approvers"):
            yes = {"request_id": request["id"], "person_id": person, "at": request["decided_at"]}
            approvals.append(yes | {"id": len(approvals) + 1})


def with_labels(rows):
    """Three conversations took in untrusted words, one listens, and one used a plugin."""
    untrusted_since, withheld_since = {3: 0, 7: 31, 17: 58}, {7: 39, 11: 45}
    turns, never = {turn["id"]: turn for turn in rows["turns"]}, float("inf")
    for step in rows["steps"]:
        conversation = turns[step["turn_id"]]["conversation_id"]
        step["untrusted"] = step["turn_id"] >= untrusted_since.get(conversation, never)
        withheld = step["turn_id"] >= withheld_since.get(conversation, never)
        step["holders"] = ["members"] if withheld else None
    for call in rows["calls"]:
        call |= {"untrusted": call["conversation_id"] == 7, "brings_untrusted": False, "undo": None}
        for_guests = call["tool"] not in ("schedule_task", "record_score")
        call["audience"] = "conversation" if for_guests else "holders"
    for chat in rows["conversations"]:
        chat |= dict.fromkeys(("has_untrusted", "summary_untrusted"), chat["id"] in untrusted_since)
        chat["untrusted_notes"] = []
    for turn in rows["turns"]:
        del turn["untrusted"]
        turn |= {"aside": None, "trusted": turn["trusted"] or turn["kind"] == "report"}
    for row in rows["reminders"] + rows["passages"]:
        row["trusted"] = False
    for content in (request["content"] for request in rows["requests"]):
        content["origins"] = [[place, "nowhere"] for place in content.pop("unfamiliar")]
    rows["vouches"] = []


def with_marks_sorted_out(rows):
    old = {mark["name"]: mark["value"] for mark in rows["marks"]}
    rows["marks"] = [{"name": name, "value": old[name]} for name in ("paused", "admin code")]
    token, expires_at = old["forget 6"]
    rows["questions"] = [{"id": 1, "conversation_id": 6, "token": token, "expires_at": expires_at}]
    rows["previews"] = [{"chat": GROUP, "message_id": "282"}]
    rows["quotas"] = [
        {"name": name, "began": old[mark][0], "ends": old[mark][0] + period, "used": old[mark][1]}
        for mark, name, period in (
            ("alert privacy mode", "alert group notice telegram", 365 * 86400),
            ("alert KEY", "alert KEY", 86400),
            ("replies to strangers", "replies to strangers", 3600),
            ("cards for strangers", "cards for strangers", 3600),
            ("closed groups", "closed groups", 3600),
            ("pace 20", "rate limit 20", 60),
        )
    ]


def with_fingerprints(rows):
    for call in rows["calls"]:
        if call["state"] in ("pending", "joined", "approved", "running"):
            call["fingerprint"] = mock.ANY  # The tests that press old buttons judge it.


def with_audit_links(rows):
    for entry in rows["audit"]:
        calls = [c for c in rows["calls"] if c["arguments"] == entry["arguments"]]
        call = calls[0] if calls else {"id": None, "conversation_id": None, "state": None}
        acted = entry["tool"] == "send_email" and call["state"] in ("done", "unknown")
        entry["call_id"] = None if acted and not entry["request"] else call["id"]
        entry["conversation_id"] = None if acted else call["conversation_id"]
        if any(words in str(entry["arguments"]) for words in ("an erased chat", "note that waits")):
            entry["arguments"] = None


def with_no_blobs(tables):
    tables |= {"blobs": [], "blob_pieces": []}
    for file in tables["files"]:
        file |= dict.fromkeys(["content_blob", "text_blob", "database_blob"])
    for outgoing in tables["outbox"]:
        outgoing["blob"] = None


CHANGES = (
    with_new_columns,
    with_chats,
    with_text_ids,
    with_turns_in_parts,
    with_approvals,
    with_labels,
    with_marks_sorted_out,
    with_fingerprints,
    with_audit_links,
    with_nothing_lasting,
    with_no_blobs,
)
