"""/why, which shows what the last turn sent, called and cost."""

import itertools
from collections.abc import Iterator

from bot.approval import card_text
from bot.chat.messages import Message, Span
from bot.commands.context import CommandContext, Heading, command
from bot.services import traces
from bot.services.traces import Decision, ShownCall, Trace
from storage.traces import Exchange, Ground, Ruling
from storage.values import CallState, Decide, TurnState
from tools.i18n import N_, _
from tools.i18n.punctuation import bracketed, labelled, listed
from tools.support import times

MOST_ARGUMENTS = 3  # Of one call.
LONGEST_ARGUMENT = 200

VERDICTS = {
    Decide.NONE: N_("It needed no yes, because {reason}."),
    Decide.REQUESTER: N_("It needed a yes, because {reason}."),
    Decide.ADMIN: N_("It needed an admin's yes, because {reason}."),
    Decide.NEVER: N_("It was refused, because {reason}."),
}
GROUNDS = {
    Ground.READS: N_("it only reads"),
    Ground.LOCAL: N_("it changes only my own records"),
    Ground.RULE: N_("rule {number} in sayso.toml says so"),
    Ground.ACTS: N_("it acts outside this chat"),
    Ground.GUEST: N_("a guest asked for it"),
    Ground.NEEDS_ADMIN: N_("this tool always does"),
    Ground.LACKS_MAIN: N_("it uses the main mailbox, which the asker was not given"),
    Ground.NOT_GIVEN: N_("no rule gives the asker this use of the tool"),
    Ground.MADE_UP_URL: N_("the model made the address up"),
    Ground.COULD_LEAK: N_("it could carry private words out"),
    Ground.UNTRUSTED: N_("the model wrote it after reading other people's words"),
    Ground.SHARES_WORDS: N_("others will read words that the asker did not type"),
    Ground.REVISION: N_("it revises a request"),
    Ground.MAY_REPEAT: N_("an earlier try may have worked already"),
}
ENDINGS = {
    TurnState.OPEN: N_("It is still under way."),
    TurnState.FAILED: N_("It ended without an answer."),
    TurnState.STOPPED: N_("It was stopped."),
    TurnState.REFUSED: N_("The model's server refused it."),
}


@command(N_("What the last turn sent, called and cost"), Heading.CONVERSATION)
def why(context: CommandContext) -> None:
    trace = traces.last(context.db, context.bot.policy, context.conversation, context.seat)
    if not trace:
        context.reply(_("There is no turn to explain yet."))
        return
    blocks = [_summary(trace, context.person.zone, context.bot.model_url), *_rounds(trace)]
    if trace.exchanges:
        blocks.append(_tools(trace))
    spans = [span for block in blocks for span in (Span("\n\n"), *block)]
    context.reply(Message(spans[1:]))


def _block(heading: str, *lines: str) -> list[Span]:
    return [Span(heading, "bold"), *(Span(f"\n{line}") for line in lines if line)]


def _summary(trace: Trace, zone: str, url: str) -> list[Span]:
    lines = [times.moment(trace.at, zone)]
    if trace.state in ENDINGS:
        lines.append(_(ENDINGS[trace.state]))
    if trace.seconds is not None:
        model = _duration(sum(one.milliseconds for one in trace.exchanges) / 1000)
        lines.append(
            _("{all} in all, {model} of it the model's", all=_duration(trace.seconds), model=model)
        )
    if (cost := traces.cost(trace.exchanges, url)) is not None:
        money = f"${cost:.4f}"
        lines.append(_("About {money} at list prices", money=money))
    return _block(_("The last turn"), *lines)


def _rounds(trace: Trace) -> Iterator[list[Span]]:
    numbers = itertools.count(1)
    for one in trace.rounds:
        for exchange in one.exchanges:
            yield _exchange(next(numbers), exchange)
        yield from map(_call, one.calls)
        if one.withheld:
            yield [Span(_("Calls that you may not see: {count}", count=one.withheld), "italic")]


def _exchange(number: int, exchange: Exchange) -> list[Span]:
    name = exchange.model or _("The model")
    heading = f"{number}. {name} · {_duration(exchange.milliseconds / 1000)}"
    lines = [_("A safety check asked again, with less in view.") if exchange.is_guards else ""]
    if not exchange.is_answered:
        return _block(heading, *lines, _("The model's server refused it."))
    counts = exchange.input, exchange.cached, exchange.cache_written, exchange.output
    sent, cached, written, received = (f"{count:,}" for count in counts)
    lines.append(_("Tokens sent: {sent} ({cached} cached)", sent=sent, cached=cached))
    if exchange.cache_written:
        lines.append(_("Written to the cache: {count}", count=written))
    return _block(heading, *lines, _("Tokens received: {count}", count=received))


def _call(call: ShownCall) -> list[Span]:
    spans = [Span("🔧 " + (call.tool or _("a tool that I lack")), "bold")]
    for name, value in itertools.islice(call.arguments.items(), MOST_ARGUMENTS):
        shown = value if len(value) <= LONGEST_ARGUMENT else f"{value[:LONGEST_ARGUMENT]}…"
        spans += [Span("\n"), Span(f"{name}: {shown}", "code")]  # Nothing in code can be tapped.
    if call.state == CallState.INVALID:
        return [*spans, Span("\n" + _("The call could not be made as it was, so nothing ran."))]
    lines = verdict_in_words(call.ruling) if call.ruling else []
    if call.decision:
        lines.append(_decision(call.decision))
    outcome = _(card_text.OUTCOMES.get(call.state, card_text.OUTCOMES[CallState.PENDING]))
    lines.append(outcome + ("" if call.seconds is None else bracketed(_duration(call.seconds))))
    return [*spans, *(Span(f"\n{line}") for line in lines)]


def verdict_in_words(ruling: Ruling) -> list[str]:
    """Say whose yes a call needed, and why."""
    if ruling.ground == Ground.JOINED:
        return [_("The same request had been made already.")]
    reason = _(GROUNDS[ruling.ground]).format(number=ruling.rule)
    lines = [_(VERDICTS[ruling.decide], reason=reason)]
    if ruling.approvals > 1:
        lines.append(_("People who must say yes: {count}", count=ruling.approvals))
    return lines


def _decision(decision: Decision) -> str:
    request = _("Request {number}", number=decision.number)
    if decision.standing is not None:
        return labelled(request, _("approved by standing yes {number}", number=decision.standing))
    if not decision.by:
        return request
    waited = "" if decision.waited is None else bracketed(_duration(decision.waited))
    return labelled(request, _("decided by {names}", names=decision.by) + waited)


def _tools(trace: Trace) -> list[Span]:
    heading = _("Tools offered: {count}", count=len(trace.tools) + trace.other_tools)
    others = _("Of these, you lack {count} here.", count=trace.other_tools)
    return _block(heading, listed(trace.tools), others if trace.other_tools else "")


def _duration(seconds: float) -> str:
    if seconds >= 120:
        return _("{number} min", number=round(seconds / 60))
    number = f"{seconds:.1f}" if seconds >= 1 else f"{seconds:.2f}"
    return _("{number} s", number=number)
