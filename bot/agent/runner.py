"""Runs one call, whose effect happens at most once. This is the only place that starts a tool."""

import asyncio
import contextlib
import dataclasses
import logging
from dataclasses import dataclass, field

from bot import metrics
from bot.agent.in_flight import InFlight
from bot.agent.presence import Presence
from bot.approval import connection_choice, decisions, fingerprints, outcomes
from bot.approval.policy import NEVER, Policy
from bot.approval.roles import seat_of
from bot.guard import recognition
from storage import (
    Db,
    NoRoom,
    Store,
    blobs,
    calls,
    connection_uses,
    conversations,
    files,
    flags,
    outbox,
    people,
    pictures,
    planned_files,
    requests,
    turns,
)
from storage.calls import UNDER_WAY, Call
from storage.conversations import Conversation
from storage.files import Ready
from storage.flags import Flag
from storage.ids import CallId
from storage.values import CallState, Decide, TurnState
from tools import Context, File, OutcomeUnknown, Result, Source, Tool, ToolError
from tools.i18n import _, speaking
from tools.interface import LARGEST_PICTURE
from tools.resources import quotable
from tools.support import long_results
from tools.support.redaction import redact, scrub, using_connection
from tools.workers import worker

log = logging.getLogger(__name__)

LARGEST_FILE = 50_000_000  # Bytes.
# A call that is interrupted again and again may be what crashes the process, so it is given up.
MOST_RUNS = 50
MOST_READS = 5  # The same limit, for a call that only reads.
ORDER_SECONDS = 60  # How long a file waits for the files of earlier calls.
SETTLE_SECONDS = 60.0  # How long a tool may take to find out what came of a call in doubt.
# Writes are done in turn, so another chat would wait behind all the calls that were starting.
MOST_STARTING = 8
INTERRUPTED = "Sayso stopped while it ran."


@dataclass
class _Attempt:
    call: Call  # As its row now stands.
    tool: Tool
    context: Context
    conversation: Conversation
    is_scheduled: bool  # Nobody is waiting for it, so its messages get low priority.
    planned_files: list[Ready]
    busy: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)  # The chat's status.
    is_recorded: bool = False
    was_interrupted: bool = False  # It was found past its point of no return, so it must not run.


@dataclass(frozen=True)
class Runner:
    store: Store
    policy: Policy
    presence: Presence
    in_flight: InFlight
    _starting: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MOST_STARTING))

    async def run(self, call_id: CallId) -> None:
        async with contextlib.AsyncExitStack() as held:
            await held.enter_async_context(self.in_flight.hold())
            async with self._starting:
                attempt = await self.store.write(self._start, call_id)
            if not attempt:
                return
            if attempt.call.state == CallState.STARTED:
                await held.aclose()  # It can safely run again, so a shutdown need not wait for it.
            worker.chat.set(attempt.conversation.id)
            tool = attempt.tool
            with (
                speaking(attempt.context.requester.language),
                using_connection(attempt.call.connection_id),
                attempt.busy as busy,
            ):
                status = _(tool.status) or _("Running {tool}…", tool=tool.name)
                busy.enter_context(self.presence.working(attempt.conversation, status))
                busy.enter_context(metrics.timed("tool"))
                if attempt.was_interrupted:
                    state, result = CallState.UNKNOWN, Result(INTERRUPTED)
                else:
                    state, result = await self._attempt(attempt, held)
                if state == CallState.UNKNOWN and attempt.call.trace and not attempt.is_recorded:
                    # The next start can ask again, so a shutdown need not wait.
                    await held.aclose()
                    state, result = await _settle(attempt) or (state, result)
            if not attempt.is_recorded:
                if result.files and attempt.tool.read_only:
                    await self._wait_for_earlier_reads(attempt.call)
                await self._record(attempt, state, result)

    async def _wait_for_earlier_reads(self, call: Call) -> None:
        """Reads run side by side, but their files are to arrive in the order of the calls."""

        def any_is_running(db: Db) -> bool:
            earlier = (c for c in calls.of_step(db, call.step_id) if c.id < call.id)
            tools = (self.policy.tools.get(c.tool) for c in earlier if c.state in UNDER_WAY)
            return any(tool and tool.read_only for tool in tools)

        for _attempt in range(ORDER_SECONDS * 10):
            if not await self.store.read(any_is_running):
                return
            await asyncio.sleep(0.1)

    def _start(self, db: Db, call_id: CallId) -> _Attempt | None:
        """The state is on disk before the tool starts, so finding it here means an interruption."""
        call = calls.get(db, call_id)
        if call is None or call.state not in UNDER_WAY:
            return None
        conversation = conversations.get(db, call.conversation_id)
        if conversation.chat.platform not in db.platforms:
            return None
        tool = self.policy.tools.get(call.tool)
        absence = None if tool else self.policy.toolbox.awaits(call.plugin)
        if absence and _can_wait(db, call, absence):
            return None  # The clock will try it again.
        if call.state == CallState.RUNNING and (tool is None or tool.acts):
            if (
                tool
                and _can_settle(call, tool)
                and (found := self._take(db, call, tool, call.state))
            ):
                return dataclasses.replace(found, was_interrupted=True)
            outcomes.finish(db, self.policy, call, CallState.UNKNOWN, Result(INTERRUPTED))
        elif absence:
            outcomes.finish(
                db, self.policy, call, CallState.FAILED, Result("Its plugin is not reachable.")
            )
        elif tool is None or not fingerprints.holds(call, tool):
            outcomes.finish(
                db, self.policy, call, CallState.WITHDRAWN, Result("The tool has changed.")
            )
        elif call.runs >= (MOST_READS if tool.read_only else MOST_RUNS):
            outcomes.finish(
                db, self.policy, call, CallState.FAILED, Result("It was interrupted too often.")
            )
        elif not (tool.acts and self._follows_another(db, call)) and self._may_run(db, call, tool):
            at_once = tool.acts and not tool.marks_point_of_no_return
            return self._take(db, call, tool, CallState.RUNNING if at_once else CallState.STARTED)
        return None

    def _take(self, db: Db, call: Call, tool: Tool, state: CallState) -> _Attempt | None:
        """Make a call this job's own. None if it has changed, or its connection is out of reach."""
        conversation = conversations.get(db, call.conversation_id)
        person, turn = people.get(db, call.requester), turns.get(db, call.turn_id)
        seat = seat_of(db, person, conversation.chat).using(call.connection_id)
        if not seat or not (taken := calls.move(db, call, state, runs=call.runs + 1)):
            return None
        context = self.policy.context(self.store, person, seat, conversation.id, turn.at)
        context.trusted, context.approved = not call.untrusted, call.was_asked
        if call.was_asked and call.request_id and (request := requests.get(db, call.request_id)):
            context.vouches = recognition.lets_vouch(request.content.origins)
        context.planned = call.planned
        if call.untrusted:  # Otherwise the words are the person's own, or nothing was read.
            context.quotes = quotable(connection_uses.prompt_resources(db, call))
        by_time = call.not_before is not None or (turn.unattended and not call.was_asked)
        added = planned_files.of(db, call.id) if tool.plan else []
        return _Attempt(taken, tool, context, conversation, by_time, added)

    def _follows_another(self, db: Db, call: Call) -> bool:
        """Whether it must wait, since the calls of one answer act in the order of their cards."""
        earlier = (c for c in calls.of_step(db, call.step_id) if c.id < call.id)
        tools = (self.policy.tools.get(c.tool) for c in earlier if c.state in UNDER_WAY)
        return any(tool and tool.acts for tool in tools)

    def _follows_a_mishap(self, db: Db, call: Call) -> bool:
        earlier = (c for c in calls.of_step(db, call.step_id) if c.id < call.id)
        gone_wrong = (c for c in earlier if c.state in (CallState.FAILED, CallState.UNKNOWN))
        return any(
            tool and tool.acts for tool in (self.policy.tools.get(c.tool) for c in gone_wrong)
        )

    def _may_run(self, db: Db, call: Call, tool: Tool) -> bool:
        """Judges a call by the present rights and rules. If they stop it, records that."""
        chat = conversations.get(db, call.conversation_id).chat
        seat = seat_of(db, people.get(db, call.requester), chat)
        verdict = self.policy.judge_stored(tool, seat, call)
        if tool.acts and flags.get(db, Flag.PAUSED):
            objection = "An admin has paused Sayso."
        elif verdict == NEVER:
            objection = "The requester may no longer do this."
        elif (
            tool.acts
            and not call.was_asked
            and call.not_before is None
            and turns.get(db, call.turn_id).state == TurnState.STOPPED
        ):
            objection = "The user stopped the turn."
        elif request := call.request_id and requests.get(db, call.request_id):
            return not decisions.reopen_if_short(db, self.policy, request, verdict)
        elif verdict.decide != Decide.NONE:
            objection = "It needs a yes now. Call it again if it is still wanted."
        elif tool.acts and self._follows_a_mishap(db, call):
            objection = "An earlier call of the same answer did not succeed."
        else:
            return True
        outcomes.finish(db, self.policy, call, CallState.WITHDRAWN, Result(objection))
        return False

    def _pass_point_of_no_return(self, db: Db, call: Call, tool: Tool, trace: str) -> Call | None:
        ours = calls.get(db, call.id) == call  # Another process may have taken it over.
        return (
            calls.move(db, call, CallState.RUNNING, trace=trace)
            if ours and self._may_run(db, call, tool)
            else None
        )

    async def _attempt(
        self, attempt: _Attempt, held: contextlib.AsyncExitStack
    ) -> tuple[CallState, Result]:
        tool, limit = attempt.tool, asyncio.timeout(attempt.tool.timeout)

        async def point_of_no_return(trace: str) -> None:
            if not tool.acts or attempt.call.state == CallState.RUNNING:
                return
            await held.enter_async_context(self.in_flight.hold())
            limit.reschedule(None)  # No timeout may come between the commit and the tool.
            passed = await self.store.write(
                self._pass_point_of_no_return, attempt.call, tool, trace
            )
            limit.reschedule(asyncio.get_running_loop().time() + tool.timeout)
            if not passed:
                raise ToolError("The call was called off before it acted.")
            attempt.call = passed

        async def done(result: Result) -> None:
            attempt.busy.close()
            await self._record(attempt, CallState.DONE, _fit(result))
            attempt.is_recorded = True

        attempt.context.on_point_of_no_return, attempt.context.on_done = point_of_no_return, done
        try:
            attempt.context.planned_files = [
                File(file.name, await blobs.read(self.store, file.content))
                for file in attempt.planned_files
            ]
            async with limit:
                arguments = connection_choice.for_tool(tool, attempt.call.arguments)
                return CallState.DONE, _fit(await tool.run(attempt.context, arguments))
        except ToolError as error:
            return CallState.FAILED, _fit(Result(redact(str(error))))
        except OutcomeUnknown as error:
            said = str(error)
        except TimeoutError:
            said = f"{tool.name} did not finish in time."
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise  # Sayso is stopping. Any other cancellation is the tool's own.
            log.exception("The tool %s failed.", tool.name)
            said = f"{tool.name} raised {type(error).__name__}: {error}"
        in_doubt = attempt.call.state == CallState.RUNNING
        return CallState.UNKNOWN if in_doubt else CallState.FAILED, _fit(Result(redact(said)))

    async def _record(self, attempt: _Attempt, state: CallState, result: Result) -> None:
        """Store a call's outcome. If its result cannot be stored, end the call without it."""
        call, tool = attempt.call, attempt.tool
        quotes = sorted(attempt.context.behind_files.union(result.quotes))
        result = dataclasses.replace(result, quotes=quotes)
        try:
            async with blobs.writing(self.store, call.conversation_id) as writer:
                sent = [await files.prepare(writer, f.name, f.content) for f in result.files]
                kept = [await files.prepare(writer, f.name, f.content, r) for f, r in result.kept]

                def finish(db: Db) -> None:
                    with outbox.unhurried(db, attempt.is_scheduled):
                        outcomes.finish(db, self.policy, call, state, result, sent, kept)

                await self.store.write(finish)
        except Exception as error:
            log.exception("The result of %s cannot be stored.", tool.name)
            why = "the disk is full" if isinstance(error, NoRoom) else type(error).__name__
            state = state if tool.acts and not result.commit else CallState.FAILED
            bare = Result(f"Its result could not be stored ({why}).")
            await self.store.write(outcomes.finish, self.policy, call, state, bare)


def _can_settle(call: Call, tool: Tool) -> bool:
    """Whether to ask a tool about an interrupted call. Another server would not know its trace."""
    has_means = bool(call.trace and tool.internal.settle)
    return has_means and call.runs < MOST_RUNS and fingerprints.holds(call, tool)


async def _settle(attempt: _Attempt) -> tuple[CallState, Result] | None:
    """Ask the tool what came of a call in doubt. None if that cannot be told."""
    call, tool = attempt.call, attempt.tool
    if not tool.internal.settle:
        return None
    arguments = connection_choice.for_tool(tool, call.arguments)
    try:
        async with asyncio.timeout(SETTLE_SECONDS):
            found = await tool.internal.settle(attempt.context, arguments, call.trace)
    except (ToolError, OutcomeUnknown, TimeoutError) as error:
        log.warning("What came of call %d cannot be told (%s).", call.id, type(error).__name__)
        return None
    except Exception:
        log.exception("The tool %s failed to settle call %d.", tool.name, call.id)
        return None
    if found is False:
        return CallState.FAILED, Result("It was cut off. A check showed that it had no effect.")
    return None if found is None else (CallState.DONE, _fit(found))


def _can_wait(db: Db, call: Call, plugin_state: str) -> bool:
    """Whether a call waits for its plugin to come back.

    An approved call waits until its request would have expired. Any other holds up a turn, so it
    waits only for a plugin that is starting.
    """
    request = requests.get(db, call.request_id) if call.request_id else None
    if request is None:
        return plugin_state == "starting"
    return call.state != CallState.RUNNING and db.now < request.expires_at


def _fit(result: Result) -> Result:
    """The result within its limits of size, and with no secret of the operator's in it."""
    text = long_results.cut(scrub(result.text), long_results.LONGEST_RESULT + result.extra_room)
    files = [
        File(scrub(f.name), f.content) for f in result.files if 0 < len(f.content) <= LARGEST_FILE
    ]
    if len(files) < len(result.files):
        text += "\n(A file was empty or over 50 MB, and could not be sent.)"
    return dataclasses.replace(
        result,
        text=text,
        files=files,
        sources=[Source(scrub(title), scrub(url)) for title, url in result.sources],
        links=[scrub(link) for link in result.links],
        receipt=scrub(result.receipt),
        display=scrub(result.display),
        pictures=[one for one in result.pictures if len(one) <= LARGEST_PICTURE][: pictures.KEPT],
    )
