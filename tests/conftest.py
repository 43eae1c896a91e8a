import gc
import os
from unittest import mock

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from bot.model import client
from storage import people
from storage.engine import sqlite
from tests import databases, shortcuts
from tests.fixtures import outside, post  # noqa: F401
from tests.servers.cyrus import cyrus, cyrus_dav, cyrus_server  # noqa: F401
from tests.servers.dovecot import dovecot  # noqa: F401
from tests.world import ADMIN, GROUP, MEMBER, OUTSIDER, SECOND_ADMIN, SECOND_MEMBER, Person, World
from tools.support import redaction

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
# Hypothesis also draws constants from whichever of our modules are imported by then. That depends
# on the tests that ran before in this worker, and would give each run other examples.
mock.patch.object(providers, "_get_local_constants", providers.Constants).start()

# Seconds after which Sayso shows a preview, or goes on without something. A busy machine would
# reach the real ones by accident. A test that is about one of them sets it.
PATIENT = {
    "bot.runtime.previews.FIRST_WORDS": 15,
    "bot.runtime.previews.CALL_SECONDS": 60,
    "bot.platforms.telegram.platform.PREVIEW_SECONDS": 60,
    "bot.agent.calls.LOOKUP_SECONDS": 60,
    "tools.plugins.toolbox.LOADING_SECONDS": 60,
}

# `--store postgresql` repeats the conversations in these folders, which are about what Sayso keeps.
# Elsewhere it takes only the tests marked `both_stores`, whose feature has tables of its own.
ON_BOTH_STORES = {
    "agent",
    "approval",
    "commands",
    "console",
    "guard",
    "operations",
    "runtime",
    "storage",
}


@pytest.fixture(scope="session", autouse=True)
def quick_process():
    """Like Sayso itself, collect garbage rarely, and never look for it among imported objects."""
    gc.freeze()
    gc.set_threshold(20_000)
    with shortcuts.taken():
        yield


@pytest.fixture(autouse=True)
def clean_environment(tmp_path):
    """No test sees the developer's own settings, so none can reach a live service."""
    ours = ("SAYSO_", "OPENAI_", "TELEGRAM_", "MATRIX_", "SLACK_", "DISCORD_")
    kept = {
        k: v for k, v in os.environ.items() if not k.startswith(ours) and "proxy" not in k.lower()
    }
    with mock.patch.dict(os.environ, kept | {"SAYSO_HOME": str(tmp_path)}, clear=True):
        yield


@pytest.fixture(autouse=True)
def clean_process(monkeypatch):
    """Loading the settings leaves these behind, and one test's password may be another's word."""
    for name, empty in (("_secrets", []), ("_own", set()), ("_tokens", {})):
        monkeypatch.setattr(redaction, name, empty)
    people.use_default_zone("")


def pytest_addoption(parser):
    parser.addoption("--store", choices=["sqlite", "postgresql"], default="sqlite")


def pytest_configure(config):
    config.addinivalue_line("markers", "both_stores: --store postgresql runs it, in any folder")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--store") != "sqlite":
        items[:] = filter(runs_on_both_stores, items)


def runs_on_both_stores(test):
    if "world" not in test.fixturenames or test.get_closest_marker("own_store"):
        return False
    is_named = test.config.args_source == pytest.Config.ArgsSource.ARGS  # On the command line.
    return (
        is_named
        or test.path.parent.name in ON_BOTH_STORES
        or test.get_closest_marker("both_stores")
    )


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """The bytes of a new SQLite store. Copying one is much quicker than creating its tables."""
    file = tmp_path_factory.mktemp("template") / "sayso.db"
    shortcuts.create_tables(f"sqlite:///{file}")
    return file.read_bytes()


@pytest.fixture(scope="session")
def postgresql_template(request):
    """The name of a new PostgreSQL store to copy, if the run is on PostgreSQL."""
    if request.config.getoption("--store") == "sqlite":
        yield ""
        return
    with databases.fresh("postgresql") as url:
        shortcuts.create_tables(url)
        yield url.rpartition("/")[2]


@pytest.fixture
def world_store(request, postgresql_template):
    """The address of this test's PostgreSQL store, or "" for SQLite."""
    if not postgresql_template:
        yield ""
        return
    # The tests of the command line must also meet a database that has no tables yet.
    template = "" if request.path.parent.name == "operations" else postgresql_template
    with databases.fresh("postgresql", template) as url:
        yield url


@pytest.fixture
async def world(tmp_path, monkeypatch, sqlite_template, world_store):
    """The servers, with no bot started."""
    monkeypatch.setattr(client, "PAUSES", (0.01,) * len(client.PAUSES))
    for name, seconds in PATIENT.items():
        monkeypatch.setattr(name, seconds)
    # Waiting for the disk matters only if the power fails. A killed bot loses nothing without it.
    monkeypatch.setattr(sqlite, "PRAGMAS", (*sqlite.PRAGMAS, "synchronous=OFF"))
    async with World(tmp_path, sqlite_template) as opened:
        opened.env["SAYSO_DATABASE_URL"] = world_store
        opened.env["SAYSO_SECRET_KEY"] = (
            world_store and "a-key-that-the-machines-of-every-test-share"
        )
        yield opened
    print(*opened.logs, sep="\n")
    assert not opened.model.refused
    assert set(opened.telegram.refused) <= {"Unauthorized"}


@pytest.fixture
async def bot(world):
    await world.start()
    return world


@pytest.fixture
def model(world):
    return world.model


@pytest.fixture
def telegram(world):
    return world.telegram


@pytest.fixture
def mails(world):
    return world.mailbox.mails


def person(id, name):
    return pytest.fixture(lambda world: Person(world, id, name))


admin, admin2 = person(ADMIN, "Ada"), person(SECOND_ADMIN, "Abe")
member, member2 = person(MEMBER, "Mia"), person(SECOND_MEMBER, "Max")
outsider = person(OUTSIDER, "Oz")


@pytest.fixture
def group(member):
    """The member, speaking in the allowed group."""
    return member.at(GROUP)


@pytest.fixture
def guest(outsider):
    return outsider.at(GROUP)
