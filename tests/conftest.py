import contextlib
import os
from unittest import mock

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from bot.model import client
from storage import people
from tests import databases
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


def pytest_collection_modifyitems(config, items):
    if config.getoption("--store") != "sqlite":
        items[:] = [
            i for i in items if "world" in i.fixturenames and not i.get_closest_marker("own_store")
        ]


@pytest.fixture
async def world(request, tmp_path, monkeypatch):
    """The servers, with no bot started."""
    monkeypatch.setattr(client, "PAUSES", (0.01,) * len(client.PAUSES))
    for name, seconds in PATIENT.items():
        monkeypatch.setattr(name, seconds)
    kind = request.config.getoption("--store")
    with contextlib.nullcontext("") if kind == "sqlite" else databases.fresh(kind) as url:
        async with World(tmp_path) as opened:
            opened.env["SAYSO_DATABASE_URL"] = url
            opened.env["SAYSO_SECRET_KEY"] = url and "a-key-that-the-machines-of-every-test-share"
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
