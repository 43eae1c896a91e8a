"""Keeps the record of which platforms are out of service, and tells the admins on the others."""

import asyncio
import contextlib

from bot.chat.outgoing import alert_admins
from bot.runtime.intake import Intake
from storage import Db, Store, outages
from tools.i18n import N_

EVERY = 5  # Seconds.
REFUSED = N_("{platform} refuses my login. Run sayso doctor, mend it, and restart me.")
SILENT = N_("{platform} is not answering. I keep trying, and what is to be sent there waits.")


async def watch(intake: Intake, store: Store) -> None:
    link, told = intake.link, ""
    while told != REFUSED:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(link.refused.wait(), EVERY)
        words = REFUSED if link.refused.is_set() else SILENT if intake.is_stuck() else ""
        if words != told:
            await store.write(_record, link.platform.name, link.platform.title, words)
            told = words


def _record(db: Db, name: str, title: str, words: str) -> None:
    outages.note(db, name, bool(words))
    if words:
        subject = f"{name} {'refused' if words == REFUSED else 'silent'}"
        alert_admins(db, subject, words, platform=title)
