"""A tool that acts, now or later, and a repeating task to use it in."""

import datetime
import time

from bot.agent import tasks
from bot.approval import decisions, outcomes
from storage import reminders
from tests.doubles.model import call, together
from tools import Context, OutcomeUnknown, Plan, ToolError
from tools.declare import tool

HOUR, DAY = 3600, 86400
KIM, LEE = "kim@example.org", "lee@example.org"


def parcel(item, to=KIM, at=None, tool="post"):
    return call(tool, to=to, item=item, **({"at": at} if at else {}))


class Post:
    """An item whose name ends in "bad" is refused, and one in "lost" has an unknown outcome."""

    def __init__(self, world):
        self.world, self.sent, self.refused = world, [], []
        world.tools = [self.declared("post"), self.declared("courier")]
        world.env["SAYSO_MESSAGES_PER_MINUTE"] = "1000"

    def declared(self, name, **options):
        async def plan(context, arguments):
            return Plan(not_before=arguments.get("at"))

        options = {"destinations": ["to"], "free_text": ["item", "at"]} | options

        @tool(name=name, plan=plan, marks_point_of_no_return=True, **options)
        async def post(context: Context, to: str, item: str, at: int | None = None):
            if item.endswith("bad"):
                self.refused.append(item)
                raise ToolError("It is too heavy.")
            await context.point_of_no_return()
            if item.endswith("lost"):
                raise OutcomeUnknown("The line went dead.")
            self.sent.append(item)
            return "Posted."

        return post

    @property
    def now(self):
        return int(time.time() + self.world.later)

    async def wait(self, seconds):
        """Time passes, and the clock makes its round."""
        world = self.world
        world.later += seconds
        while await world.app.store.write(outcomes.expire):
            pass
        await world.app.store.write(decisions.start_due, world.app.policy)
        await world.settled()

    async def add_task(self, person):
        """It is not due for months, so it runs only when a test says so."""
        month = datetime.datetime.fromtimestamp(self.now + 180 * DAY, datetime.UTC).month
        await person.says("/timezone utc")
        text = f"Post the report to {KIM} and {LEE}"
        await person.gets(call("schedule_task", text=text, cron=f"0 9 1 {month} *"), saying=text)

    async def run_task(self, *replies, task=1):
        """The model makes these calls in one answer."""
        world = self.world
        world.model.script(together(*replies))
        await self.fire(task)
        world.model.script()

    async def fire(self, task=1):
        def fire(db):
            reminders.move(db, reminders.get(db, task), db.now - 1)
            tasks.fire(db, self.world.app.policy)

        await self.world.app.store.write(fire)
        await self.world.settled()
