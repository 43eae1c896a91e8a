"""Who takes part. The watchers come last, since they move the clock on when they finish."""

from benchmarks.torture.browser import Browser
from benchmarks.torture.chats import Batcher, Lister, MatrixTalker, Talker, Tasker
from benchmarks.torture.mailboxes import AdminWatcher, GraphOwner, ImapOwner, Watcher
from benchmarks.torture.programs import Script, Shop

EVERYBODY = [
    *[Talker] * 4,
    MatrixTalker,
    Batcher,
    Tasker,
    Lister,
    *[ImapOwner] * 3,
    GraphOwner,
    Shop,
    Script,
    *[Browser] * 2,
    Watcher,
    AdminWatcher,
]
