import os
import pickle
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tools import File, OutcomeUnknown, Result, ToolError
from tools.workers import messages, worker


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


def variables() -> list[str]:
    return list(os.environ)


def mistyped() -> str:
    return b"bytes"


def pickles(path) -> str:
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path(path),)

    body = pickle.dumps(Touch())
    os.write(sys.__stdout__.fileno(), len(body).to_bytes(messages.HEADER) + body)
    return ""


def breaks(marked, dies, point_of_no_return) -> str:
    if marked:
        point_of_no_return()
    if dies:
        os._exit(1)
    raise OSError("Broken")


async def test_the_process_gets_no_secret(monkeypatch):
    secrets = {"PGPASSWORD", "LANGCHAIN_API_KEY", "HOMEBREW_TOKEN", "OPENAI_API_KEY"}
    for name in secrets:
        monkeypatch.setenv(name, "secret")
    assert not secrets & set(await worker.run(variables, seconds=60))


async def test_only_data_of_the_declared_type_comes_back(tmp_path):
    with pytest.raises(ToolError, match="could not be read"):
        await worker.run(mistyped, seconds=60)
    with pytest.raises(ToolError, match="could not be read"):
        await worker.run(pickles, str(tmp_path / "ran"), seconds=60)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize(("marked", "outcome"), [(False, ToolError), (True, OutcomeUnknown)])
async def test_a_crash_is_unknown_only_past_the_point_of_no_return(marked, dies, outcome):
    async def mark():
        pass

    with pytest.raises(outcome):
        await worker.run(breaks, marked, dies, seconds=60, point_of_no_return=mark)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.text(st.characters()), st.binary())
def test_a_result_arrives_as_it_was_sent(text, content):
    files = [File(text, content)]
    result = Result(text, files=files, sources=[], links=[text], pictures=[], quotes=[])
    assert (
        messages.typed(messages.unpack(messages.pack(result)[messages.HEADER :]), Result) == result
    )
