"""Kills the real process at random, under chats, approvals, mails and reminders, and under faults
from Telegram, the model and SMTP. Then holds what the chats and the mailbox saw against what was
asked. The seed fixes the choices; the moments at which they land are the machine's.
"""

import argparse
import asyncio
import datetime
import math
import multiprocessing
import os
import random
import re
import sys
import time
from collections import Counter, defaultdict

from aiohttp import web

import tests.world
from benchmarks import common
from bot.cli.main import main
from tests.doubles.model import Fail, Raw, call, chunk, mail, say
from tests.world import Person, until

FAULTS = 0.04
MOST_WAITING = 20  # Lives are short. Without a limit, the bot would only ever work off a backlog.

# Each life is forked from an interpreter that has done the imports, which are most of a start.
forks = multiprocessing.get_context("forkserver")
PRELOADED = ["benchmarks.common", "bot.cli.main", "bot.runtime.process", "bot.runtime.service"]
forks.set_forkserver_preload(PRELOADED)


def sayso_run(env):
    os.environ.update(env)
    sys.argv = ["sayso", "run"]
    main()


class Torture:
    longest_life = 0.6  # Seconds.

    def __init__(self, world, seed):
        self.world, self.random, self.faults = world, random.Random(seed), FAULTS
        self.people = {id: Person(world, id, f"P{id}") for id in range(100, 112)}
        self.asked = defaultdict(list)  # By chat, in order: n1 is talk, s2 a mail, r3 a reminder.
        self.cards, self.undecided, self.decided = defaultdict(list), [], {}
        self.count, self.waiting = 0, set()
        self.most_a_life, self.allowance = math.inf, 0  # Of messages.
        world.env["SAYSO_MEMBERS"] = ",".join(map(str, self.people))
        world.model.otherwise, world.telegram.on_sent = self.model, self.notice
        world.telegram.around = self.telegram
        world.mailbox.judge, world.mailbox.pause = self.smtp, 0.02

    def unlucky(self, times=1):
        return self.random.random() < self.faults * times

    async def model(self, request):
        self.world.model.requests.clear()
        await asyncio.sleep(self.random.uniform(0, 0.03))
        if self.unlucky():
            return self.random.choice(
                [Fail(500), Fail(429), Raw([chunk(content="Half")], done=False)]
            )
        orders = re.findall(r"^do (\w+)$", request.asked, re.MULTILINE)
        if not request.tools or not orders or request.messages[-1]["role"] == "tool":
            return say("Noted.")
        return self.obey(orders[-1])

    def soon(self):
        wait = datetime.timedelta(seconds=self.random.uniform(0, 4))
        return (datetime.datetime.now(datetime.UTC) + wait).isoformat()

    def obey(self, order):
        if order[0] == "r":
            return call("set_reminder", text=order, at=self.soon())
        return mail(subject=order) if order[0] == "s" else say(f"Answer {order}")

    async def telegram(self, method, serve):
        if method in ("sendMessage", "editMessageText", "getUpdates") and self.unlucky():
            if self.random.random() < 0.3:
                await serve()  # Done, but the bot never learns of it.
            flood = {
                "ok": False,
                "description": "Too Many Requests",
                "parameters": {"retry_after": 1},
            }
            return (
                web.json_response(flood, status=429)
                if self.random.random() < 0.2
                else web.Response(status=502, text="{}")
            )
        answer = await serve()
        await asyncio.sleep(self.random.uniform(0, 0.005))
        return answer

    async def smtp(self):
        await asyncio.sleep(self.random.uniform(0, 0.02))
        return self.random.choice(["451 Later", ""]) if self.unlucky(2) else "250 OK"

    def notice(self, message):
        self.waiting -= set(re.findall(r"\b[nsr]\d+\b", message.text))
        if message.buttons and (found := re.search(r"Subject: (s\d+)", message.text)):
            self.cards[found[1]].append(message)
            if len(self.cards[found[1]]) == 1:
                self.undecided.append(found[1])

    def act(self):
        if self.undecided and self.random.random() < 0.35:
            order = self.undecided.pop(self.random.randrange(len(self.undecided)))
            card = self.random.choice(self.cards[order])
            self.decided[order] = word = self.random.choices(["Approve", "Deny", None], [8, 1, 1])[
                0
            ]
            for _ in range(self.random.choice([1, 1, 2]) if word else 0):
                self.people[card.chat].presses(card, word)
            return
        if len(self.waiting) >= MOST_WAITING or self.count >= self.allowance:
            return
        self.count += 1
        person = self.random.choice(list(self.people.values()))
        order = self.random.choices("nsr", [5, 3, 1])[0] + str(self.count)
        self.asked[person.id].append(order)
        self.waiting.add(order)
        person.sends(f"do {order}")

    async def live_and_die(self):
        process = forks.Process(target=sayso_run, args=[self.world.env], daemon=True)
        process.start()
        if self.random.random() < 0.05:
            await asyncio.sleep(self.random.uniform(0, 0.2))  # Perhaps while it starts.
        else:
            await until(lambda: self.world.telegram.called("getMe") or not process.is_alive(), 120)
            deadline = time.monotonic() + self.random.uniform(0, self.longest_life)
            while (left := deadline - time.monotonic()) > 0:
                self.act()
                await asyncio.sleep(min(left, self.random.expovariate(1 / 0.04)))
        assert process.is_alive(), "it ended by itself"
        process.kill()
        await until(lambda: not process.is_alive() and not self.world.telegram.polls)
        process.close()
        self.world.telegram.calls.clear()
        self.act()

    async def run(self, kills):
        for _ in range(kills):
            self.allowance += self.most_a_life
            await self.live_and_die()
        self.faults = 0
        await self.wind_down()
        return self.judge()

    async def wind_down(self):
        await self.world.start()
        await self.world.settled()
        self.world.later = 10
        await asyncio.sleep(2.5)  # For the last reminders.
        await self.world.settled()

    def judge(self):
        figures, broken = Counter(), []
        arrived = Counter(sent["Subject"] for sent in self.world.mailbox.mails)
        broken += [
            f"{order} was mailed {times} times" for order, times in arrived.items() if times > 1
        ]
        broken += [
            f"{order} was mailed without a yes"
            for order in arrived
            if self.decided.get(order) != "Approve"
        ]
        for chat, orders in self.asked.items():
            text = self.people[chat].reads
            answers = re.findall(r"(?:Answer |Subject: |UTC\n)([nsr]\d+)", text)
            fired = Counter(re.findall(r"⏰ (r\d+)", text))
            if list(dict.fromkeys(answers)) != orders:
                broken.append(
                    f"in chat {chat}, lost or out of order: {set(orders) - set(answers) or 'the order'}"
                )
            broken += [
                f"{order} never came" for order in orders if order[0] == "r" and not fired[order]
            ]
            set_up = Counter(
                order for _number, order in set(re.findall(r"Reminder (\d+): .*\n(r\d+)", text))
            )
            broken += [f"{order} was set twice" for order, times in set_up.items() if times > 1]
            figures.update(
                messages=len(orders),
                reminders=len(fired),
                repeated=len(answers) - len(set(answers)) + fired.total() - len(fired),
            )
        for order, cards in self.cards.items():
            shown = " ".join(card.text for card in cards)
            outcome = next(
                (word for word in ("Done", "unknown", "Failed", "Denied") if word in shown),
                "pending",
            )
            allowed = {
                "Approve": ("Done", "unknown", "Failed"),
                "Deny": ("Denied",),
                None: ("pending",),
            }
            untrue = outcome != "unknown" and (outcome == "Done") != (order in arrived)
            if untrue or outcome not in allowed[self.decided.get(order)]:
                broken.append(
                    f"{order} reads {outcome}, after {self.decided.get(order)} and {arrived[order]} mails"
                )
            figures[outcome.lower()] += 1
            figures["unknown, and had gone"] += outcome == "unknown" and order in arrived
        return figures, broken


async def torture(kills, seed, kind=Torture, messages=math.inf):
    async with common.world(SAYSO_DAILY_TOKENS="1000000000") as world:
        trial = kind(world, seed)
        trial.most_a_life = messages / kills
        return await trial.run(kills)


def command(kind, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    # People write again once they have their answers, so a faster Sayso is given more to do.
    parser.add_argument("--messages", type=float, default=math.inf, help="at most so many in all")
    options = parser.parse_args()
    tests.world.PATIENCE = 600  # For the last work to be finished.
    figures, broken = asyncio.run(torture(options.kills, options.seed, kind, options.messages))
    print(
        f"{options.kills} kills:", ", ".join(f"{count} {name}" for name, count in figures.items())
    )
    print(*broken or ["No promise was broken."], sep="\n")
    sys.exit(bool(broken))


if __name__ == "__main__":
    command(Torture, __doc__)
