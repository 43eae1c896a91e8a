"""Runs one call, at most once. This is the only place where a tool is started."""

import asyncio
import logging
from dataclasses import dataclass

from bot import metrics
from bot.agent import outcomes
from bot.agent.policy import Policy
from bot.agent.presence import Presence
from bot.agent.roles import ADMITTED, role_of
from storage import Db, Store, calls, conversations, marks, people, requests, turns
from storage.calls import UNDER_WAY, Call, State
from storage.conversations import Address
from tools import Context, OutcomeUnknown, Requester, Result, Tool, ToolError
from tools.secrets import redact, scrub
from tools.words import _, speaking

log = logging.getLogger(__name__)

LONGEST_RESULT = 20_000  # Characters.
LARGEST_FILE = 50_000_000  # All that Telegram takes.
MOST_RUNS = 5  # Of a read-only call, which may be what keeps killing the process.


@dataclass(frozen=True)
class Runner:
    store: Store
    policy: Policy
    presence: Presence

    async def run(self, call_id: int) -> None:
        if not (started := await self.store.write(self._start, call_id)):
            return
        call, tool, context, address = started
        with speaking(context.requester.language):
            status = _(tool.status) or _("Running {tool}…", tool=tool.name)
            with self.presence.working(address, status), metrics.timed("tool"):
                state, result = await _attempt(tool, context, call)
        await self.store.write(outcomes.finish, call, state, _fit(result), tool)

    def _start(self, db: Db, call_id: int) -> tuple[Call, Tool, Context, Address] | None:
        """`running` is on disk before the tool starts, so finding it here means an interruption."""
        call = calls.get(db, call_id)
        if call is None or call.state not in UNDER_WAY:
            return None
        address = conversations.get(db, call.conversation_id).address
        if address.platform != self.presence.platform:
            return None
        tool, person = self.policy.tools.get(call.tool), people.get(db, call.requester)
        role = role_of(db, person, address)
        acts = tool is None or tool.acts
        absence = None if tool else self.policy.toolbox.awaits(call.plugin)
        if absence and _can_wait(db, call, absence):
            return None  # The clock brings it up again.
        if call.state == State.RUNNING and acts:
            outcomes.finish(db, call, State.UNKNOWN, Result("Sayso stopped while it ran."), tool)
        elif absence:
            outcomes.finish(db, call, State.FAILED, Result("Its plugin is not reachable."), tool)
        elif tool is None or tool.fingerprint != call.fingerprint:
            outcomes.finish(db, call, State.WITHDRAWN, Result("The tool has changed."), tool)
        elif acts and marks.get(db, marks.PAUSED):
            outcomes.finish(db, call, State.WITHDRAWN, Result("An admin has paused Sayso."), tool)
        elif role not in ADMITTED:
            outcomes.finish(db, call, State.WITHDRAWN, Result("The requester is shut out."), tool)
        elif tool.read_only and call.runs >= MOST_RUNS:
            outcomes.finish(db, call, State.FAILED, Result("It was interrupted too often."), tool)
        elif running := calls.move(db, call, State.RUNNING, runs=call.runs + 1):
            requester = Requester(person.id, person.name, role, person.language)
            asked_at = turns.get(db, call.turn_id).at
            context = Context(requester, call.conversation_id, self.store, asked_at)
            return running, tool, context, address
        return None


def _can_wait(db: Db, call: Call, plugin_state: str) -> bool:
    """A yes lasts as long as its request would have. A turn waits only for a plugin's start."""
    request = requests.get(db, call.request_id) if call.request_id else None
    if request is None:
        return plugin_state == "starting"
    return call.state == State.APPROVED and db.now < request.expires_at


async def _attempt(tool: Tool, context: Context, call: Call) -> tuple[State, Result]:
    in_doubt = State.UNKNOWN if tool.acts else State.FAILED
    try:
        async with asyncio.timeout(tool.timeout):
            return State.DONE, await tool.run(context, call.arguments)
    except ToolError as error:
        return State.FAILED, Result(redact(str(error)))
    except OutcomeUnknown as error:
        return in_doubt, Result(redact(str(error)))
    except TimeoutError:
        return in_doubt, Result(f"{tool.name} did not finish in time.")
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # Sayso is stopping. Any other cancellation is the tool's own.
        log.exception("The tool %s failed.", tool.name)
        cut_off = isinstance(error, ConnectionResetError | BrokenPipeError)
        said = Result(redact(f"{tool.name} raised {type(error).__name__}: {error}"))
        return in_doubt if cut_off else State.FAILED, said


def _fit(result: Result) -> Result:
    text = scrub(result.text)
    if len(text) > LONGEST_RESULT:
        text = f"{text[:LONGEST_RESULT]}\n(Cut: {len(text) - LONGEST_RESULT} more characters.)"
    files = [file for file in result.files if 0 < len(file.content) <= LARGEST_FILE]
    if len(files) < len(result.files):
        text += "\n(A file was empty or over 50 MB, and could not be sent.)"
    shown = {"receipt": scrub(result.receipt), "display": scrub(result.display)}
    return Result(text, files, result.sources, links=result.links, commit=result.commit, **shown)
