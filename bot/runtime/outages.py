"""Records which platforms are out of service, and tells the admins on the other platforms."""

from bot.chat.outgoing import alert_admins
from bot.runtime.intake import Intake
from storage import Db, Store, outages
from tools.i18n import N_
from tools.support.pauses import pause

EVERY = 5  # Seconds between checks.
REFUSED = N_("{platform} refuses my login. Run sayso doctor, mend it, and restart me.")
SILENT = N_("{platform} is not answering. I keep trying, and what is to be sent there waits.")


async def watch(intake: Intake, store: Store) -> None:
    """Record each change in a platform's health, until the platform is refused for good."""
    channel = intake.channel
    told = ""
    while told != REFUSED:
        await pause(EVERY, channel.refused)
        if channel.refused.is_set():
            words = REFUSED
        elif intake.is_stuck():
            words = SILENT
        else:
            words = ""
        if words != told:
            await store.write(_record, channel.platform.name, channel.platform.title, words)
            told = words


def _record(db: Db, name: str, title: str, words: str) -> None:
    outages.note(db, name, bool(words))
    if words:
        subject = f"{name} {'refused' if words == REFUSED else 'silent'}"
        alert_admins(db, subject, words, platform=title)
