"""The words and buttons of a card. They come from the stored arguments, never from the model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.approval import corrections
from bot.approval.card_content import literal
from bot.chat.messages import SEAL, Button, Message, Span, Verb
from storage import Db, conversations, people, requests
from storage.cards import Card
from storage.requests import Request
from storage.values import CallState, Decide, Field, Novelty, Origin, OriginKind
from tools.i18n import N_, _, calendar_words, ngettext
from tools.i18n.punctuation import labelled, listed, sentence
from tools.support.times import moment

LONGEST_REASON = 200
# A summary of a request has at most so many of its card's lines, each cut to so many characters.
SUMMARY_FIELDS, SUMMARY_VALUE = 5, 60
# A request never leaves these states. One whose outcome is unknown keeps its details, to check.
FINISHED = (
    CallState.DONE,
    CallState.FAILED,
    CallState.DENIED,
    CallState.EXPIRED,
    CallState.WITHDRAWN,
)
OUTCOMES = {
    CallState.PENDING: N_("Waiting"),
    CallState.SCHEDULED: N_("🕘 Approved for later"),
    CallState.APPROVED: N_("⏳ Running"),
    CallState.STARTED: N_("⏳ Running"),
    CallState.RUNNING: N_("⏳ Running"),
    CallState.DONE: N_("✅ Done"),
    CallState.FAILED: N_("❌ Failed"),
    CallState.UNKNOWN: N_(
        "❓ Outcome unknown: it may or may not have happened. Check before asking again"
    ),
    CallState.DENIED: N_("🚫 Denied"),
    CallState.EXPIRED: N_("⌛ Expired, and nothing was done"),
    CallState.WITHDRAWN: N_("↩️ Withdrawn, and nothing was done"),
}
ORIGINS = {
    OriginKind.TYPED: N_("typed by {source}"),
    OriginKind.APPROVED: N_("approved here before by {source}"),
    OriginKind.DIRECTORY: N_("listed in {source}"),
    OriginKind.NOTE: N_("from a note"),
    OriginKind.SENDER: N_("the sender of the mail that this answers"),
    OriginKind.ANSWERED: N_("from the mail that this answers"),
    OriginKind.PERSONA: N_("from my persona"),
    OriginKind.OWN: N_("the asker's own"),
    OriginKind.SENT: N_("written to before from this mailbox"),
    OriginKind.ATTENDEE: N_("already an attendee of this event"),
    OriginKind.LOOK_ALIKE: N_("looks like {source}, but is another domain"),
    OriginKind.FORGED: N_("the mail may not be from {source}: it failed the server's DMARC check"),
    OriginKind.GUEST: N_("from {source}, who is no member or admin"),
    OriginKind.SCRIPT: N_("from a script, which may pass on anybody's words"),
    OriginKind.PASTE: N_("from a long message, perhaps pasted"),
    OriginKind.QUOTATION: N_("from a quoted or forwarded message"),
    OriginKind.FILE: N_("from the file {source}"),
    OriginKind.MAIL: N_("from the mail “{subject}” by {source}"),
    OriginKind.WRITER: N_("the sender of the mail “{subject}”"),
    OriginKind.CALENDAR: N_("from an event in the calendar"),
    OriginKind.CONTACT: N_("from a contact's details"),
    OriginKind.DATABASE: N_("from the database"),
    OriginKind.WEB: N_("from the web"),
    OriginKind.PLUGIN: N_("from the plugin {source}"),
    OriginKind.RESULT: N_("from something that I looked up"),
    OriginKind.WATCH: N_("from a mail that a watch found"),
    OriginKind.HOOK: N_("from what was sent to the hook {source}"),
    OriginKind.INSTRUCTION: N_("in the instruction of the hook {source}"),
    OriginKind.NOWHERE: N_("no member or admin typed this here"),
    OriginKind.PRIVATE_NUMBER: N_("a number from private data ({origin})"),
    OriginKind.UPLOAD: N_("sent here by {source}"),
    OriginKind.TOOL: N_("from {source}"),
    OriginKind.ATTACHMENT: N_("attached to a mail from {source}"),
    OriginKind.NAMESAKE: N_("from {source}, and not the file of that name that was sent here"),
}
# These stand in where the source is not known, or where the card's readers may not learn it.
UNNAMED_ORIGINS = {
    OriginKind.MAIL: N_("from a mail that I read"),
    OriginKind.FILE: N_("from a file"),
    OriginKind.NAMESAKE: N_("not the file of that name that was sent here"),
}
NOVELTIES: dict[str, str] = {
    Novelty.FIRST: N_("{origin}. First mail to this address."),
    Novelty.UNCHECKED: N_("{origin}. I could not check for earlier mail to this address."),
}
DECIDED_LINE = N_("Decided by {name}, {when}.")
STANDING_LINE = N_("By the standing yes of {name}, {when}.")
ALWAYS_MEANS = N_("Always also lets this task do the same in each run, for 90 days.")
ALWAYS_FOR_HOOK = N_("Always also lets this hook do the same for each delivery, for 90 days.")
REQUESTS_LINE = N_("Requests {number}, asked by {name}.")
REQUEST_LINE = N_("Request {number}, asked by {name}.")


class Note(NamedTuple):
    """What a card says below the call: where some of its values came from, or another doubt."""

    words: str
    warns: bool
    quote: str = ""  # The words around the value, where it was found.


def message(db: Db, shown: Sequence[Request], card: Card, zone: str, beside: int = 0) -> Message:
    """The card for one request or a whole step. `beside` is how many "Approve all" would cover."""
    first = shown[0]
    asker = people.get(db, first.call.requester)
    home = conversations.get(db, first.call.conversation_id).chat
    # Away from the conversation a name alone proves little: anybody can take any name.
    name = asker.label if card.chat == home.id else f"{asker.label} ({asker.handle})"
    numbers = f"{first.id}–{shown[-1].id}" if card.step_id else first.id
    lines = [_(REQUESTS_LINE if card.step_id else REQUEST_LINE, number=numbers, name=name)]
    lines += _hook(first)
    if home.is_group and card.chat != home.id:
        lines.append(_("In the group {name}.", name=home.label))
    among_guests = home.is_group and card.chat == home.id
    body: list[Span] = []
    # Nobody has read what ran under a standing yes or a rule, so its receipt stays whole.
    shrinks = all(r.call.state in FINISHED and not r.call.unasked for r in shown)
    if card.step_id and shrinks:
        body = [Span("\n".join(map(one_line, shown)))]
        lines += _states(db, shown, zone, among_guests)
        buttons: list[list[Button]] = []
    elif card.step_id:
        for request in shown:
            body += [Span("\n\n")] if body else []
            body += [Span(f"#{request.id} "), *_body(request, zone, "\n")]
        lines += _states(db, shown, zone, among_guests)
        buttons = _buttons_for_many(shown)
    else:
        body = _short_body(first) if shrinks else _body(first, zone, "\n\n")
        buttons = _buttons(first, beside)
        waits = first.call.state == CallState.PENDING
        lines += _who_is_needed(db, first) if waits else _receipt(first, zone, among_guests)
    lines[1:1] = [*_editors(shown), *_likenesses(db, shown)]
    return Message(body, [Span("\n\n"), SEAL, Span("\n".join(lines))], buttons)


def who_decides(db: Db, request: Request) -> str:
    asker, count = people.get(db, request.call.requester).label, request.needed
    if request.decide == Decide.ADMIN:
        if count == 1:
            return _("An admin must decide.")
        return ngettext("{count} admin must approve.", "{count} admins must approve.", count)
    if count == 1 and request.call.is_confidential:
        return _("{name} decides.", name=asker)
    if count == 1:
        return _("{name} or an admin may decide.", name=asker)
    return _("{count} of {name} and the admins must approve.", count=count, name=asker)


def action(request: Request) -> str:
    """The card's heading without its question, such as "Move this mail"."""
    return question(request).lstrip("¿").rstrip("?？吗嗎")


def one_line(request: Request) -> str:
    """A request on one line. It leaves much out, so nobody may approve on the strength of it."""
    values = " · ".join(value for _label, value in summary(request))
    return f"#{request.id} " + (labelled(action(request), values) if values else action(request))


def question(request: Request) -> str:
    title = request.content.title if request.call.plugin else _(request.content.title)
    return literal(title or _("Run {tool}?", tool=request.call.tool))


def summary(request: Request) -> list[tuple[str, str]]:
    """A card's first labels and values, cut short. Passages count only if there is little else."""
    translated = str if request.call.plugin else _
    fields = request.content.fields
    short = [field for field in fields if field.label and not field.block]
    lines = []
    for label, value, _block, format in (short if len(short) > 1 else fields)[:SUMMARY_FIELDS]:
        text = " ".join(calendar_words.worded(value, format).split())
        text = text if len(text) <= SUMMARY_VALUE else f"{text[:SUMMARY_VALUE]}…"
        lines.append((literal(translated(label)), literal(text)))
    return lines


def _short_body(request: Request) -> list[Span]:
    lines = (labelled(label, value) if label else value for label, value in summary(request))
    return [Span(action(request), "bold"), *(Span(f"\n{one}") for one in lines)]


def fields(request: Request) -> list[Field]:
    """A card's lines in the current language, whole, and with nothing hidden in them."""
    translated = str if request.call.plugin else _
    lines = []
    for label, value, block, format in request.content.fields:
        worded = calendar_words.worded(value, format) if format else value
        lines.append(Field(label and literal(translated(label)), literal(worded, block), block))
    return lines


def notes(request: Request, zone: str) -> list[Note]:
    """All that a card says of its call's origins and risks, the warnings last."""
    return [*_origins(request.content.origins), *_risks(request, zone)]


def warns(request: Request) -> bool:
    content = request.content
    is_risky = content.leaks or content.restored is not None
    return is_risky or any(origin.warns for origin in content.origins)


def remarks(db: Db, request: Request) -> list[str]:
    """What a waiting request's card says at its foot, to a reader who may see it."""
    lines = [*_hook(request), *_editors([request]), *_likenesses(db, [request])]
    if request.call.state != CallState.PENDING:
        return lines
    who, *rest = _who_is_needed(db, request)
    # Unless admins are asked, whoever may see a request may decide it too.
    return [*lines, who, *rest] if request.asks_admins else [*lines, *rest]


def _body(request: Request, zone: str, gap: str) -> list[Span]:
    title = question(request) if request.call.state == CallState.PENDING else action(request)
    spans = [Span(title, "bold"), Span(gap[1:])]
    for label, value, block, _format in fields(request):
        spans.append(Span("\n"))
        if label:
            heading = labelled(label, "")  # It ends in a space, but not in Chinese.
            bare = heading.rstrip()
            spans += [Span(bare, "bold"), Span("\n" if block else heading[len(bare) :])]
        spans.append(Span(value, "quote" if block else ""))
    for place, note in enumerate(_origins(request.content.origins)):
        spans.append(Span("\n" if place else gap))
        spans.append(Span(f"⚠ {note.words}", "bold") if note.warns else Span(note.words))
        spans += [Span(" "), Span(note.quote, "code")] if note.quote else []
    return spans + [Span(f"{gap}⚠ {note.words}", "bold") for note in _risks(request, zone)]


def _risks(request: Request, zone: str) -> Iterator[Note]:
    warnings = []
    if request.content.leaks:
        warnings.append(
            _("⚠ This goes outside, and I have read both private and untrusted content.")
        )
    if request.content.restored is not None:
        words = _(
            "⚠ This comes from a backup of {time}. It may have been decided and run since then."
        )
        warnings.append(words.format(time=moment(request.content.restored, zone)))
    return (Note(warning.removeprefix("⚠").lstrip(), warns=True) for warning in warnings)


def _origins(origins: Sequence[Origin]) -> Iterator[Note]:
    """A line for each origin, the warnings last."""
    alike: dict[Origin, list[str]] = {}
    for origin in sorted(origins, key=lambda origin: origin.warns):
        alike.setdefault(origin._replace(value="", is_target=True), []).append(origin.value)
    for origin, values in alike.items():
        words = _whence(origin)
        if origin.novelty:
            words = _(NOVELTIES[origin.novelty], origin=words)
        yield Note(literal(labelled(listed(values), words)), origin.warns, literal(origin.quote))


def _whence(origin: Origin) -> str:
    """Where a value came from, in words."""
    if origin.kind == OriginKind.PRIVATE_NUMBER:
        record = origin._replace(kind=OriginKind(origin.found_in or OriginKind.RESULT))
        return _(ORIGINS[origin.kind], origin=_whence(record))
    if not origin.source and origin.kind in UNNAMED_ORIGINS:
        return _(UNNAMED_ORIGINS[origin.kind])
    source = _(origin.source) if origin.kind == OriginKind.DIRECTORY else origin.source
    return _(ORIGINS[origin.kind], source=source, subject=origin.subject)


def _hook(request: Request) -> list[str]:
    name = request.content.hook
    return [_("It comes from the hook {name}.", name=name)] if name else []


def _editors(shown: Sequence[Request]) -> list[str]:
    editors = filter(None, (request.content.edited_by for request in shown))
    return [_("Its text was edited by {name}.", name=name) for name in editors]


def _likenesses(db: Db, shown: Sequence[Request]) -> Iterator[str]:
    for request in shown:
        waits = request.call.state == CallState.PENDING
        if waits and (others := corrections.still_waiting(db, request)):
            yield _(
                "Request {number} is much like request {other}. Approving one withdraws the other.",
                number=request.id,
                other=listed(other.id for other in others),
            )


def _who_is_needed(db: Db, request: Request) -> list[str]:
    """Who may decide a request that waits, and who has said yes."""
    lines = [who_decides(db, request)]
    if request.decided_by:
        words = _("Approved so far: {count} of {needed} ({names}).")
        count = len(requests.approvers(db, request.id))
        lines.append(words.format(count=count, needed=request.needed, names=request.decided_by))
    if offers_always(request):
        lines.append(_(ALWAYS_FOR_HOOK if request.content.hook else ALWAYS_MEANS))
    return lines


def offers_always(request: Request) -> bool:
    return request.content.may_last and request.needed == 1 and request.content.restored is None


def _receipt(request: Request, zone: str, among_guests: bool) -> list[str]:
    lines = [sentence(_(OUTCOMES[request.call.state])) + failure(request, among_guests)]
    when = moment(request.decided_at or 0, zone)
    if not request.decided_by:
        return [*lines, when]
    line = STANDING_LINE if request.call.unasked else DECIDED_LINE
    return [*lines, _(line, name=request.decided_by, when=when)]


def failure(request: Request, among_guests: bool) -> str:
    """Why the call failed, unless others would read an error that may quote private data."""
    call = request.call
    has_other_readers = among_guests or (call.is_confidential and request.asks_admins)
    if call.state != CallState.FAILED or (has_other_readers and call.resources):
        return ""
    return " " + literal(" ".join(call.result.split())[:LONGEST_REASON])


def _states(db: Db, shown: Sequence[Request], zone: str, among_guests: bool) -> list[str]:
    """A line for each state that some of the requests are in."""
    by_words: dict[str, list[Request]] = {}
    for request in shown:
        waits = request.call.state == CallState.PENDING
        words = (
            _who_is_needed(db, request)[:2]
            if waits
            else [sentence(_(OUTCOMES[request.call.state]))]
        )
        by_words.setdefault(" ".join(words), []).append(request)
    lines = []
    for words_, alike in by_words.items():
        line, numbers = words_ + failure(alike[0], among_guests), listed(r.id for r in alike)
        lines.append(line if len(alike) == len(shown) else labelled(f"#{numbers}", line))
    if decided := [r for r in shown if r.decided_by and r.call.state != CallState.PENDING]:
        names = listed(dict.fromkeys(str(request.decided_by) for request in decided))
        when = moment(max(request.decided_at or 0 for request in decided), zone)
        lines.append(
            _(STANDING_LINE if decided[0].call.unasked else DECIDED_LINE, name=names, when=when)
        )
    return lines


def _buttons(request: Request, beside: int) -> list[list[Button]]:
    token, number = request.token, request.id
    if request.call.state == CallState.SCHEDULED:
        return [[Button.of(_("🚫 Cancel"), Verb.DENY, token, f"/deny {number}")]]
    if request.call.state != CallState.PENDING:
        return []
    rows = [
        [
            Button.of(_("✅ Approve"), Verb.APPROVE, token, f"/approve {number}"),
            Button.of(_("🚫 Deny"), Verb.DENY, token, f"/deny {number}"),
            Button.of(_("✏️ Edit"), Verb.EDIT, token, f"/edit {number}"),
        ]
    ]
    if offers_always(request):
        rows.append([Button.of(_("🔁 Always"), Verb.ALWAYS, token, f"/approve always {number}")])
    if request.content.files or request.content.has_planned_files:
        rows.append([Button.of(_("📎 Open the attachments"), Verb.OPEN, token, f"/open {number}")])
    return [*rows, [_approve_all(request, beside)]] if beside > 1 else rows


def _approve_all(request: Request, count: int) -> Button:
    label = _("✅ Approve all {count}", count=count)
    return Button.of(label, Verb.APPROVE_ALL, request.token, f"/approve all {request.id}")


def _buttons_for_many(shown: Sequence[Request]) -> list[list[Button]]:
    pending = [request for request in shown if request.call.state == CallState.PENDING]
    if not (waiting := pending or [r for r in shown if r.call.state == CallState.SCHEDULED]):
        return []
    token, number = waiting[0].token, waiting[0].id
    first = [_approve_all(waiting[0], len(pending))] if pending else []
    label = _("🚫 Deny all") if pending else _("🚫 Cancel")
    first.append(Button.of(label, Verb.DENY_ALL, token, f"/deny all {number}"))
    second = [Button.of(_("One by one"), Verb.ONE_BY_ONE, token, f"/pending {number}")]
    if pending and all(map(offers_always, pending)):
        second.append(
            Button.of(_("🔁 Always"), Verb.ALWAYS, token, f"/approve always all {number}")
        )
    return [first, second]
